// Package kernelbench times kernels one at a time, a model's or any that a user describes. Beside each it puts the speeds
// at which the device can read memory and do arithmetic and, if asked, ggml's time for the same work.
package kernelbench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/bench/ggml"
	"github.com/lockstep/lockstep/internal/bench/measure"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/model/options"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/kernels"
)

// Config says what to measure.
type Config struct {
	model.Options                  // the device, the batch and the chunk
	Work          measure.Workload // kernels are timed as in the last step of each test
	Repeats       int
	WorkingSet    int    // MiB that a kernel reads before it meets the same bytes again; 0 is the default
	GGML          string // a folder of ggml's shared libraries, or ""
}

// Defaults and bounds.
const (
	// DefaultWorkingSet is several times the largest caches. The emulator has none, and gets one copy of each kernel.
	DefaultWorkingSet = 512
	MaxWorkingSet     = 64 << 10

	maxCopies = 2048 // so a tiny kernel may stay in a cache
)

type bench struct {
	Config
	report  Report
	options device.Options
	queued  bool // the device works while the host goes on
	ggml    *ggml.Device
}

// Run times some kernels, and gives those of attention any KVType that is not the default. If one fails, it returns the report so far with the error.
func Run(ctx context.Context, all []*Kernel, c Config) (*Report, error) {
	var calls []trace.Call
	for _, k := range all {
		if k.Attention != nil && c.KVType != kernels.KVF16 {
			k.Layout.Type, k.Types = c.KVType, strings.ToUpper(c.KVType.String())
		}
		calls = append(calls, k.Call)
	}
	b := &bench{Config: c, options: device.Options{Options: c.Options, Needs: conformance.NeedsOf(calls)}}
	// Each kernel gets a back end of its own, which frees its copies. This one keeps a GPU's context meanwhile.
	keeper, err := device.Open(c.Device, step{"", 1, 1, 1}.limits(), b.options)
	if err != nil {
		return nil, err
	}
	defer keeper.Close()
	b.settle(keeper)
	if c.GGML != "" {
		if err := b.openGGML(); err != nil {
			return nil, err
		}
		defer b.ggml.Close()
	}
	if err := b.onDevice(step{"", 1, 1, 1}.limits(), func(be kernels.Backend) error {
		return cmp.Or(b.measureBandwidth(ctx, be), b.measureArithmetic(ctx, be))
	}); err != nil {
		return nil, err
	}
	for _, s := range b.steps() {
		for _, k := range all {
			if !k.runs(s) {
				continue
			}
			if err := b.measure(ctx, k, s); err != nil {
				return &b.report, fmt.Errorf("timing %s on %d rows: %w", k, s.rows(), err)
			}
		}
	}
	if b.report.Kernels == nil {
		return nil, errors.New("there is nothing to measure: logits and sampling are timed only in decoding")
	}
	return &b.report, nil
}

// settle fixes what depends on the device that was opened.
func (b *bench) settle(be kernels.Backend) {
	b.Device, b.options.NoSelfCheck, b.options.Warn = be.Name(), true, nil
	if gpu, ok := be.(device.GPU); ok {
		passed := gpu.Options() // its self-check may have turned features off
		b.options.NoGraphs, b.options.NoDependentLaunch = passed.NoGraphs, passed.NoDependentLaunch
		b.options.Invariant, b.queued = !passed.FloatTensorCores, true
	}
	if b.WorkingSet == 0 {
		if b.WorkingSet = DefaultWorkingSet; b.Device == "emu" {
			b.WorkingSet = 1
		}
	}
	b.report = Report{Device: device.Describe(be), WorkingSet: b.WorkingSet}
}

func (b *bench) steps() (steps []step) {
	w := b.Work
	if w.Generate > 0 {
		steps = append(steps, step{"tg", max(b.Batch, 1), 1, w.Depth + w.Generate})
	}
	if w.Prompt > 0 {
		steps = append(steps, step{"pp", 1, min(w.Prompt, cmp.Or(b.Chunk, options.DefaultChunk)), w.Depth + w.Prompt})
	}
	return steps
}

// onDevice runs a function on a fresh back end.
func (b *bench) onDevice(limits kernels.Limits, f func(kernels.Backend) error) error {
	be, err := device.Open(b.Device, limits, b.options)
	if err != nil {
		return err
	}
	return errors.Join(f(be), be.Close())
}

// A ceiling is the best speed, not the median.
func (b *bench) measureBandwidth(ctx context.Context, be kernels.Backend) error {
	reader, ok := be.(interface {
		PlainRead(mebibytes int) (func(times int) error, error)
	})
	if !ok {
		return nil
	}
	read, err := reader.PlainRead(b.WorkingSet)
	if err != nil {
		return err
	}
	times, err := timings(ctx, read, 2*b.Repeats)
	if err == nil {
		b.report.Ceiling = float64(b.WorkingSet<<20) / times[0] / 1e9
	}
	return err
}

func (b *bench) measureArithmetic(ctx context.Context, be kernels.Backend) error {
	multiplier, ok := be.(interface {
		PlainMultiplyAdd(arithmetic string) (func(times int) (int, error), error)
	})
	if !ok || device.Emulator(be) != nil {
		return nil
	}
	b.report.ComputeCeilings = map[string]float64{}
	for _, arithmetic := range []string{int8Arithmetic, f16Arithmetic, f32Arithmetic} {
		multiplyAdd, err := multiplier.PlainMultiplyAdd(arithmetic)
		if err != nil {
			return err
		} else if multiplyAdd == nil {
			continue
		}
		var each int
		times, err := timings(ctx, func(times int) error {
			count, err := multiplyAdd(times)
			each = count / times
			return err
		}, 2*b.Repeats)
		if err != nil {
			return err
		}
		b.report.ComputeCeilings[arithmetic] = 2 * float64(each) / times[0] / 1e9
	}
	return nil
}

func (b *bench) measure(ctx context.Context, k *Kernel, s step) error {
	if err := k.checkSize(s); err != nil {
		return err
	}
	w := k.work(s)
	r := b.rotationFor(w)
	row := Row{
		Test: s.test, Label: k.Label, Kernel: k.String(), Operation: k.Operation, Types: k.Types, Shape: k.Shape,
		Rows: s.rows(), Calls: k.calls, Bytes: w.bytes, Copies: r.passes * r.calls, Ops: k.ops(s),
	}
	if k.Operation == trace.Attend {
		row.Keys = s.keys
	}
	if w.alone {
		row.Copies = 1
	}
	var result []float32
	err := b.onDevice(s.limits(), func(be kernels.Backend) error {
		ours, err := prepare(ctx, be, w, r)
		if err == nil && b.ggml != nil {
			result, err = ours.once()
		}
		if err != nil {
			return err
		}
		if emulator := device.Emulator(be); emulator != nil {
			return row.emulate(emulator, ours.run)
		}
		row.Micros, err = b.microseconds(ctx, ours.run, r)
		return err
	})
	if err == nil && b.ggml != nil {
		err = b.compare(ctx, &row, w, r, result)
	}
	if err != nil {
		return err
	}
	b.report.rate(&row, k)
	b.report.Kernels = append(b.report.Kernels, row)
	return nil
}

// microseconds returns the median time of one call.
func (b *bench) microseconds(ctx context.Context, run func(passes int) error, r rotation) (float64, error) {
	times, err := timings(ctx, run, b.Repeats)
	if err != nil {
		return 0, err
	}
	return (times[len(times)/2] + times[(len(times)-1)/2]) / 2 / float64(r.calls) * 1e6, nil
}

// A rotation is passes that run in turn, each of n calls. Every call has its own copy of the weights.
type rotation struct{ passes, calls int }

func (b *bench) rotationFor(w *work) rotation {
	const manyRows = 8 // from here on, arithmetic sets a CPU's speed
	copies := min(maxCopies, (b.WorkingSet<<20-1)/w.bytes+1)
	switch {
	case w.ours == nil, b.Device == "emu":
		return rotation{1, 1}
	case w.alone:
		return rotation{1, min(copies, 64)}
	case b.queued:
		return rotation{1, copies} // so that launching the graph counts for little
	}
	calls := max(1, copies*manyRows/max(manyRows, w.rows()))
	return rotation{(copies + calls - 1) / calls, calls}
}

// timings warms up, and returns n measurements of the seconds that one pass takes, in ascending order.
// run does some passes and waits for them.
func timings(ctx context.Context, run func(passes int) error, repeats int) (seconds []float64, err error) {
	const (
		least   = 10 * time.Millisecond // in a measurement, so that the wait at its end counts for little
		warmUps = 2                     // ggml captures a CUDA graph on its second run
	)
	for i, passes := 0, 1; len(seconds) < repeats; i++ {
		start := time.Now()
		if err := cmp.Or(run(passes), ctx.Err()); err != nil {
			return nil, err
		}
		switch took := time.Since(start); {
		case i < warmUps:
		case took < least && len(seconds) == 0:
			passes *= min(16, int(least/max(took, time.Microsecond))+1)
		default:
			seconds = append(seconds, took.Seconds()/float64(passes))
		}
	}
	slices.Sort(seconds)
	return seconds, nil
}
