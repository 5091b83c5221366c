package kernelbench

import (
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/bench/ggml"
	"github.com/lockstep/lockstep/kernels"
)

func (w *work) attention(k *Kernel) {
	dim := k.Layout.HeadDim
	queries, keys := k.Attention.Heads*dim, k.Layout.Heads*dim
	op := ggml.Attention{
		Attention: *k.Attention, KVHeads: k.Layout.Heads, HeadDim: dim, KVType: k.Layout.Type, Rotary: k.rotary, Sequences: w.sequences, Keys: w.keys,
		Q: w.noise(w.rows() * queries), PastK: w.noise(kernels.PageLen * keys), PastV: w.noise(kernels.PageLen * keys),
	}
	op.Scale = float32(1 / math.Sqrt(float64(dim)))
	if !op.Shared {
		op.K, op.V = w.noise(w.rows()*keys), w.noise(w.rows()*keys)
	}
	frequencies := make([]float64, dim/2)
	for i := range k.rotary / 2 {
		frequencies[i] = math.Pow(ggml.RopeBase, -float64(2*i)/float64(k.rotary))
	}

	// Pages from before the window take no memory.
	unseen := op.FirstVisible(w.batch.Rows[0]) / kernels.PageLen
	pages := kernels.Pages(w.keys) - unseen
	for seq, table := range w.batch.Pages {
		for i := range table {
			table[i] = int32(seq*pages + max(0, i-unseen))
		}
	}

	w.theirs, w.ours = op, func(u *setup) (kernels.Buffer, func() call) {
		qkv, y := u.input(beside(w.rows(), op.Q, op.K, op.V)), u.output(queries)
		rope := u.constant(dim, kernels.RopeTable(w.limits().Context, frequencies, 1))

		// Each page is filled as if it began a sequence, which takes time in proportion to the depth and not to its square.
		past, ignored := u.constant(3*keys, beside(kernels.PageLen, op.PastK, op.PastK, op.PastV)), u.output(keys)
		still := u.constant(dim, slices.Repeat([]float32{1, 0}, w.limits().Context*dim/2))
		store := &kernels.Attention{Heads: op.KVHeads, Scale: op.Scale}
		u.pages = w.sequences * pages
		settings := op.Attention
		if settings.Sinks != nil { // the model's own are on another back end
			settings.Sinks = u.constant(op.Heads, slices.Repeat([]float32{float32(math.Inf(-1))}, op.Heads)) // no weight, as ggml is given none
		}
		return y, func() call {
			kv := u.cache(k.Layout)
			u.fills = append(u.fills, func(b *kernels.Batch) { u.be.Attend(b, ignored, past, still, kv, store) })
			return func(b *kernels.Batch) { u.be.Attend(b, y, qkv, rope, kv, &settings) }
		}
	}
}
