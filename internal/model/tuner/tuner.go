// Package tuner times a GPU's launch choices on a loaded model, and keeps the fastest in the user's cache folder.
//
// It runs the model on made-up batches, so no sequence may be alive meanwhile: the KV cache and the recurrent state are
// afterwards as undefined as they are after loading. All else that it uses belongs to a back end of its own, which it closes.
package tuner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lockstep/lockstep/internal/gpu/tuning"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/model/options"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cuda"
)

// FirstRun is the most time that a first run spends, and Notice is the warning that says so.
const (
	FirstRun = 3 * time.Second
	Notice   = "tuning the GPU for this model, once, for up to 3 s"
)

// Tuner tunes one model on one GPU.
type Tuner struct {
	Clock    tuning.Clock
	Now      func() time.Time // for budgets
	Tunables []cuda.Tunable   // those to try
	Choices  tuning.Choices   // in use

	WindowPages int                       // in the pool of the sliding-window layers, if they have their own
	Prepare     func(positions int) error // readies the model for a batch that deep

	gpu   device.GPU
	calls []trace.Call
	pages int // in the KV cache
}

// New returns the tuner of a model that walk describes, and that has that many pages of KV cache.
func New(gpu device.GPU, walk func(kernels.Operations), pages int) *Tuner {
	return &Tuner{
		Clock: tuning.ClockOf(gpu.Driver()), Now: time.Now, Tunables: cuda.Tunables(),
		Prepare: func(int) error { return nil }, gpu: gpu, calls: trace.Calls(walk), pages: pages,
	}
}

// Start puts the cached choices to use. If the model can meet classes of work that no search has had in view, it first
// searches those, unless the options forbid that or the GPU is emulated. It fails only if the GPU has.
func (t *Tuner) Start(o options.Options) error {
	searches := !o.NoAutotune && !t.Clock.Modelled
	if cacheIsOff() || !searches && cacheIsEmpty() {
		return nil
	}
	began, cache := t.Now(), t.cache()
	e := cache.load()
	fresh := slices.DeleteFunc(t.classes(), func(c tuning.Class) bool { return slices.Contains(e.classes, c) })
	if len(fresh) == 0 || !searches {
		return t.use(e.choices)
	}
	if e.unfinished {
		o.Warnf("an earlier tuning of this model has not finished, so this run does without; `generate tune` tries again")
		return t.use(e.choices)
	}

	// A search that hangs or ruins the process must not be met again at every start. Nor may two disturb each other's timing.
	e.unfinished = true
	_ = cache.store(e) // it is tried again below
	o.Warnf(Notice)
	const reserve = FirstRun / 10 // for storing and using the result
	result, err := t.newSearch(context.Background(), e.choices, began.Add(FirstRun-reserve), nil).run(fresh)
	for _, problem := range result.Problems {
		o.Warnf("%s", problem)
	}
	if failed := t.gpu.Read(nil, t.calls[0].Out, 0); failed != nil {
		return fmt.Errorf("tuning the GPU: %w; --no-autotune avoids that", failed)
	} else if err != nil {
		o.Warnf("the GPU could not be tuned, and runs without: %v", err)
		return t.use(e.choices)
	}
	if err := cache.store(entry{classes: append(e.classes, fresh...), choices: result.Choices}); err != nil {
		o.Warnf("the next run will tune again, because the result cannot be kept: %v", err)
	}
	return t.use(result.Choices)
}

// Search searches every class that the model can meet, starting from the defaults, and puts the result to use. A budget
// of 0 is no limit. It tells report, if that is not nil, of each comparison as it ends.
func (t *Tuner) Search(ctx context.Context, budget time.Duration, report func(Comparison)) (Result, error) {
	var deadline time.Time
	if budget > 0 {
		deadline = t.Now().Add(budget)
	}
	result, err := t.newSearch(ctx, nil, deadline, report).run(t.classes())
	if err != nil {
		return result, err
	}
	return result, t.use(result.Choices)
}

// Keep caches the choices in use, beside any for classes that the model cannot meet now. It returns the file's path.
func (t *Tuner) Keep() (string, error) {
	cache, classes := t.cache(), t.classes()
	old, e := cache.load(), entry{classes: classes, choices: tuning.Choices{}}
	for key, value := range old.choices {
		if !slices.Contains(classes, key.Class) {
			e.choices[key] = value
		}
	}
	maps.Copy(e.choices, t.Choices)
	e.classes = append(slices.DeleteFunc(old.classes, func(c tuning.Class) bool { return slices.Contains(classes, c) }), classes...)
	return cache.path, cache.store(e)
}

func (t *Tuner) use(choices tuning.Choices) error {
	if maps.Equal(choices, t.Choices) {
		return nil
	}
	t.Choices = choices
	return t.gpu.Reconfigure(t.gpu.Options(), choices)
}
