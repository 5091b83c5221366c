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
	e.thinking = sync.OnceValue(func() *thought.Markers { return thought.Of(m.Tokenizer, m.File.Metadata) })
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
