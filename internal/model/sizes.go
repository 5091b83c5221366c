package model

import (
	"cmp"
	"fmt"

	"github.com/pbnjay/memory"

	"github.com/lockstep/lockstep/internal/model/options"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/transformer"
)

const (
	maxSnapshots = 16
	// leastContext is the shortest default context, however short memory is, unless the model's own is shorter.
	leastContext = 8192
	contextStep  = 1024 // a context that memory has shortened is a multiple of this
	// hostKVBytes bounds the default KV cache in host memory, beyond its first context. Only the pages in use are ever touched.
	hostKVBytes = 8 << 30
)

// totalMemory is the host's. The default context goes by that, and not by what is free, so that it is the same in every run.
var totalMemory = func() int { return int(memory.TotalMemory()) }

// Sizes is how much an instance has room for.
type Sizes struct {
	Limits    kernels.Limits
	Chunk     int
	Snapshots int // of recurrent state; 0 if the model has none
	Pages     int // in the KV cache: enough for at least one whole context
	Drafting

	WindowPages int // in the pool of the sliding-window layers; 0 if they have none of their own
}

// A request is what a model is to be loaded for.
type request struct {
	*Model
	Options
	outputs  int // rows of logits in a step
	drafting Drafting
	slides   bool // the caller has a kvcache.Pool, so sliding-window layers may keep only their window
}

// with returns the model as the options' type of KV cache makes it.
func (m *Model) with(o Options) *Model {
	typed := *m
	typed.Config = m.Config.WithKVType(o.KVType)
	return &typed
}

// sizes returns the request's for a context, and a KV cache of one context or that many tokens.
func (r *request) sizes(context, kvTokens int) Sizes {
	batch := max(r.Batch, 1)
	s := Sizes{Chunk: min(cmp.Or(r.Chunk, options.DefaultChunk), batch*context), Snapshots: r.snapshots(batch), Drafting: r.drafting}
	s.Limits = kernels.Limits{Rows: s.Chunk + batch - 1 + s.DraftRows, Sequences: batch, Context: context}
	s.Limits.Outputs = min(r.outputs, s.Limits.Rows)
	s.Pages = kernels.Pages(max(context, kvTokens))
	if r.slides {
		s.WindowPages = windowPages(r.Config, s.Limits, s.Pages)
	}
	return s
}

func (r *request) loadOn(be kernels.Backend, s Sizes, progress func(done, total int64)) (*transformer.Model, error) {
	return transformer.Load(r.File, be, transformer.Options{
		Pages: s.Pages, WindowPages: s.WindowPages, Snapshots: s.Snapshots + s.Checkpoints, MTP: s.MTP, KVType: r.KVType, Progress: progress,
	})
}

// kvBytes is the size of a KV cache, over all layers.
func (r *request) kvBytes(s Sizes) int {
	sliding := r.Config.WindowPageBytes()
	return s.Pages*(r.Config.PageBytes()-sliding) + cmp.Or(s.WindowPages, s.Pages)*sliding
}

// ContextBytes is the size of the KV cache and the recurrent state for one sequence.
func (m *Model) ContextBytes(o Options, context int) int {
	o.Batch = 1
	r := &request{Model: m.with(o), Options: o, slides: true}
	s := r.sizes(context, 0)
	return r.kvBytes(s) + (1+s.Snapshots)*m.Config.StateBytes()
}

// snapshots is how many copies of recurrent state are kept beside the sequences' own.
func (m *Model) snapshots(sequences int) int {
	if !m.Config.Recurrent() {
		return 0
	}
	return min(sequences+3, maxSnapshots)
}

// contexts returns the range that the context is chosen from, which is one value if the options give it.
func (r *request) contexts() (least, most int) {
	if r.Context != 0 {
		return r.Context, r.Context
	}
	least, most = min(r.Config.Context, leastContext), min(r.Config.Context, options.MaxContext, cmp.Or(r.KVTokens, options.MaxContext))
	// LongRoPE takes other factors for a context longer than the original one. No bit may depend on how much memory there is.
	if _, longRoPE := r.File.Tensor("rope_factors_long.weight"); longRoPE {
		if original := r.File.Metadata.Fields().Int(r.Config.Architecture+".rope.scaling.original_context_length", most); least <= original {
			most = min(most, original)
		}
	}
	return least, max(least, most)
}

func (r *request) check() error {
	if err := r.Check(); err != nil {
		return err
	}
	least, _ := r.contexts()
	if r.KVTokens != 0 && r.KVTokens < least {
		return fmt.Errorf("kv-tokens is %d, too few for one context of %d; raise it or lower ctx", r.KVTokens, least)
	}
	own, half := r.Config.PageBytes(), r.Config.WithKVType(kernels.KVF16).PageBytes()
	if r.KVType == kernels.KVQ8_0 && 100*own > 55*half {
		r.Warnf("q8_0 fills each head up to a multiple of %d, so this model's cache takes %d%% of f16's memory", kernels.KVBlockLen, 100*own/half)
	}
	if least > r.Config.Context {
		r.Warnf("the context is %d tokens, but the model was trained on %d and may ramble past that", least, r.Config.Context)
	}
	return nil
}

// grow gives what memory there is first to the context, from the given one up, and then to the KV cache, until every sequence
// can fill its context. It changes neither if the options give it.
func (r *request) grow(context int, fits func(Sizes) bool) Sizes {
	_, most := r.contexts()
	context = largest(context, most, contextStep, func(n int) bool { return fits(r.sizes(n, r.KVTokens)) })
	if r.KVTokens != 0 {
		return r.sizes(context, r.KVTokens)
	}
	all := max(r.Batch, 1) * kernels.Pages(context) * kernels.PageLen
	return r.sizes(context, largest(context, all, max(contextStep, all/128), func(n int) bool { return fits(r.sizes(context, n)) }))
}

// hostHolds reports whether the host has room for its share of the KV cache: half of the memory that its weights leave.
func (r *request) hostHolds(s Sizes, weights, layers int) bool {
	bytes := r.kvBytes(s) / r.Config.Layers * layers
	return layers == 0 || bytes <= (totalMemory()-weights)/2 && (bytes <= hostKVBytes || s.Pages == kernels.Pages(max(s.Limits.Context, r.KVTokens)))
}

// largest returns the last of least, the multiples of step above it, and most, for which ok holds. If it holds for none, that is least.
func largest(least, most, step int, ok func(int) bool) int {
	if least >= most || ok(most) {
		return max(least, most)
	}
	low, high := least/step, (most+step-1)/step
	for high-low > 1 {
		if middle := (low + high) / 2; ok(middle * step) {
			low = middle
		} else {
			high = middle
		}
	}
	return max(least, low*step)
}
