// Package engine generates text from a GGUF model, on a GPU if there is one and otherwise on the CPU.
//
// [Open] a model, turn text into a prompt with [Engine.Encode] or [Engine.EncodeChat], and call [Engine.Generate]
// or [Engine.Score].
// An Engine is safe for concurrent use: calls that overlap share the same steps (continuous batching), and prompts that start
// alike share their work through the prefix cache.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/grammar"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/internal/thought"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/sampler"
	"github.com/lockstep/lockstep/tokenizer"
	"github.com/lockstep/lockstep/tokenizer/chat"
)

const (
	defaultBatch    = 8
	chatTemplateKey = "tokenizer.chat_template"
)

// ErrClosed is the error of a request that [Engine.Close] ended, or that came after it.
var ErrClosed = errors.New("the engine is closed")

// Options say where and how a model runs. The zero value suits most uses.
type Options struct {
	// Device is "auto" (the default), "cuda", "cuda:N", "cpu", "ref" (the plain reference) or "emu" (the GPU emulator), or a
	// list of GPUs to split the model over, as in "cuda:0,cuda:1". With "auto" it takes as many as it needs.
	Device string
	// Threads is how many the CPU device uses. GOMAXPROCS is the default, and the most.
	Threads int
	// NoGraphs makes a GPU launch kernels one by one, rather than replay them as a CUDA graph.
	NoGraphs bool
	// NoDependentLaunch keeps a Hopper GPU from starting each kernel before the one ahead of it has ended.
	NoDependentLaunch bool
	// Tuning replaces a GPU's launch choices, which [github.com/lockstep/lockstep/kernels/cuda.Tunables] lists. Other devices refuse it.
	Tuning map[string]int
	// NoAutotune keeps Open from timing those choices, which it otherwise does for up to 3 seconds the first time that a GPU meets
	// a model of this shape. Results that are already in the user's cache folder still apply. No choice changes a bit.
	NoAutotune bool

	// GPULayers is how many layers, from the last, run on GPUs beside the LM head and the sampler. The CPU runs the others. By default
	// it is as many as fit, once any experts have made way. A number that does not fit is refused before anything is loaded.
	GPULayers int
	// CPUMoE is how many layers, from the first, keep their experts on the CPU. By default it is as few as let the rest fit.
	CPUMoE int
	// GPUMemory is the most bytes to take of each GPU, besides what its driver takes. By default it is nearly all that are free.
	GPUMemory int64
	// NoOpOffload keeps a prompt from streaming the CPU's weights through a GPU, which it otherwise does wherever that proves faster.
	NoOpOffload bool

	// Context bounds a prompt and its completion together, in tokens. By default it is the model's own, as far as memory
	// allows: [Engine.Info] has the result.
	Context int
	// Chunk is how many prompt tokens go into a step (chunked prefill), 256 by default.
	Chunk int
	// Batch is how many requests run at once, 8 by default. Others wait their turn.
	Batch int
	// KVTokens is the size of the KV cache that they share. By default it is Batch contexts, or fewer if memory is short.
	// When it runs out, the youngest request is preempted.
	KVTokens int
	// KVType is how that cache stores keys and values. [kernels.KVQ8_0] takes 53% of the memory of the default, F16, and gives
	// slightly different logits. A draft model has the same type.
	KVType kernels.KVType

	// Invariant promises that a request's logits and tokens have the same bits whatever else is in the batch, and whatever
	// the options above are, except KVType and Context, which decides where a long answer ends, and for Phi-3 which RoPE factors apply.
	// Without Invariant, a GPU is free to use faster arithmetic that keeps no such promise.
	Invariant bool

	// NoSpeculation turns off speculative decoding, which guesses tokens ahead and verifies several in one step. It changes no
	// token or logit, only the time. Drafts come from the context's n-grams, from text that a grammar forces, and from Draft or
	// else the model's own layer for multi-token prediction.
	NoSpeculation bool
	// Draft names a smaller model with the same vocabulary, as Open takes one.
	Draft string
	// DraftMax bounds a draft, at 15 tokens by default and at most. Below that, its length follows measured costs and acceptance.
	DraftMax int
	// DraftFixed makes drafts this long whatever they cost, for tests.
	DraftFixed int

	// ChatTemplate, if set, is Jinja source that takes the place of the file's own.
	ChatTemplate string

	// Warn, if set, is told of anything that a user should know but that is no error, such as a fall back to the CPU.
	Warn func(message string)
	// Note, if set, is told in one line where the model goes, when it uses a GPU or memory has shortened its context.
	Note func(message string)
	// Progress, if set, is told during Open how many bytes of the weights are on the device.
	Progress func(done, total int64)
}

// Info describes an open engine.
type Info struct {
	Device     string // the one in use, never "auto", or those of a split model, as in "cpu+cuda:0"
	Context    int
	Vocab      int
	Chat       bool // whether the model has a chat template
	Invariant  bool
	KVType     kernels.KVType
	Arithmetic int // the version of the invariant arithmetic: equal versions give equal bits
}

// Engine is a model on a device.
type Engine struct {
	model      *model.Model
	template   func() (*chat.Template, error) // parsed on first use, so that a broken one does not stop raw prompts
	vocabulary func() (*grammar.Vocabulary, error)
	thinking   func() *thought.Markers
	unending   func() []uint32
	defaults   sampler.Config
	info       Info
	warn       func(string)
	scheduler  *scheduler
	close      func() error
}

// Open loads a model: the GGUF file at path, which must not change until Close, or [Demo], or one that an hf: name stands for.
// To watch or cancel the download of that, call [Fetch] first.
func Open(path string, o Options) (*Engine, error) {
	if err := model.Options(o).Check(); err != nil { // before a download
		return nil, err
	}
	path, err := Fetch(context.Background(), path, FetchOptions{})
	if err != nil {
		return nil, err
	}
	if o.Draft != "" {
		if o.Draft, err = Fetch(context.Background(), o.Draft, FetchOptions{}); err != nil {
			return nil, err
		}
	}
	e, err := load(path, o)
	if err != nil {
		return nil, err
	}
	go e.scheduler.run()
	return e, nil
}

// load is Open, short of starting the scheduler.
func load(path string, o Options) (_ *Engine, err error) {
	m, err := model.Open(path)
	if err != nil {
		return nil, err
	}
	defer closeIfFailed(&err, m.File.Close)
	if o.ChatTemplate != "" {
		m.File.Metadata[chatTemplateKey] = o.ChatTemplate
	}
	e := &Engine{model: m, warn: o.Warn}
	if e.warn == nil {
		e.warn = func(string) {}
	}
	e.template = sync.OnceValues(func() (*chat.Template, error) { return chat.New(m.File.Metadata, m.Tokenizer) })
	e.vocabulary = sync.OnceValues(func() (*grammar.Vocabulary, error) { return newVocabulary(m.Tokenizer) })
	e.thinking = sync.OnceValue(func() *thought.Markers {
		return thought.Of(m.Tokenizer, m.File.Metadata.Fields().String(chatTemplateKey, ""))
	})
	e.unending = sync.OnceValue(func() []uint32 { return unending(m.Tokenizer) })
	e.defaults = e.readDefaults(m.File.Metadata)

	o.Batch = cmp.Or(o.Batch, defaultBatch)
	draft, err := openDraftModel(m, o)
	if err != nil {
		return nil, err
	}
	defer closeIfFailed(&err, draft.close)
	in, err := m.LoadForSpeculation(draft.beside(model.Options(o)))
	if err != nil {
		return nil, err
	}
	defer closeIfFailed(&err, in.Backend.Close)
	if e.scheduler, err = newScheduler(in, m); err != nil {
		return nil, err
	}
	if e.scheduler.speculator, err = newSpeculator(in, draft, o); err != nil {
		return nil, err
	}
	e.info = Info{
		Device: in.Backend.Name(), Context: in.Limits.Context, Vocab: m.Config.Vocab,
		Chat: m.File.Metadata.Has(chatTemplateKey), Invariant: o.Invariant, KVType: o.KVType, Arithmetic: kernels.Arithmetic,
	}
	e.close = sync.OnceValue(func() error {
		e.scheduler.stop()
		return errors.Join(in.Backend.Close(), m.File.Close(), draft.close())
	})
	return e, nil
}

func closeIfFailed(err *error, release func() error) {
	if *err != nil {
		_ = release() // the first error is the one that explains
	}
}

// Close ends every request with [ErrClosed], and frees the model. Closing again is harmless.
func (e *Engine) Close() error { return e.close() }

// Info describes the engine.
func (e *Engine) Info() Info { return e.info }

// File returns the model's file, for reading until [Engine.Close], which closes it.
func (e *Engine) File() *gguf.File { return e.model.File }

// Tokenizer returns the model's tokenizer.
func (e *Engine) Tokenizer() *tokenizer.Tokenizer { return e.model.Tokenizer }

// Vocabulary returns the model's tokens as [grammar.Grammar.NewMatcher] takes them. It is the one that requests use, built
// on first use.
func (e *Engine) Vocabulary() (*grammar.Vocabulary, error) { return e.vocabulary() }

// Status is what an engine was doing between its latest two steps.
type Status struct {
	Running, Waiting int   // requests
	KVInUse, KVSize  int   // tokens' worth of pages: those that running requests hold, and all
	Err              error // why the engine takes no more requests, if it does not
}

// Status returns at once, even during a step.
func (e *Engine) Status() Status {
	e.scheduler.mu.Lock()
	defer e.scheduler.mu.Unlock()
	return e.scheduler.status
}

// Defaults returns [sampler.Defaults], with any settings that the model's file recommends in place of its own.
func (e *Engine) Defaults() sampler.Config { return e.defaults }

func (e *Engine) readDefaults(md gguf.Metadata) sampler.Config {
	c, f := sampler.Defaults(), md.Fields()
	for key, setting := range map[string]*float64{
		"temp": &c.Temperature, "top_p": &c.TopP, "min_p": &c.MinP, "penalty_repeat": &c.RepeatPenalty,
	} {
		// The file holds float32, and its 0.9 must mean what a user's 0.9 does.
		shortest := strconv.FormatFloat(f.Float("general.sampling."+key, *setting), 'g', -1, 32)
		*setting, _ = strconv.ParseFloat(shortest, 64) // it parses all that FormatFloat writes
	}
	c.TopK = max(0, f.Int("general.sampling.top_k", c.TopK))
	c.RepeatLastN = f.Int("general.sampling.penalty_last_n", c.RepeatLastN)
	if err := cmp.Or(f.Err(), c.Validate()); err != nil {
		e.warn(fmt.Sprintf("ignoring the sampling settings that the model recommends: %v", err))
		return sampler.Defaults()
	}
	return c
}
