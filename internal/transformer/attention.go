package transformer

import (
	"slices"

	"github.com/lockstep/lockstep/internal/kernels"
)

// An attention block lets each token read the earlier ones.
type attention struct {
	in                    entry
	projections           []kernels.Matrix // a list, because V often has another type than Q
	bias, headNorms, gate *kernels.Adjustment
	kv                    kernels.KV
	settings              kernels.Attention
	out                   exit

	qkv kernels.Buffer // [rows, queries, keys, values and any gate]
	mix kernels.Buffer // [rows, heads*headDim]
}

func (a *attention) forward(ops kernels.Operations, b *kernels.Batch) {
	x, norm := a.in.read(ops, b)
	ops.Project(b, a.qkv, x, norm, a.projections)
	adjust(ops, b, a.bias)
	adjust(ops, b, a.headNorms)
	ops.Attend(b, a.mix, a.qkv, a.kv, &a.settings) // rotate, store, attend
	adjust(ops, b, a.gate)
	a.out.add(ops, b, a.mix)
}

func (l layerLoader) attention() *attention {
	queries := l.heads * l.kv.HeadDim
	a := &attention{
		in: l.entry(l.name("attn_norm")), mix: l.scratch("mix", queries),
		settings: kernels.Attention{Heads: l.heads, Scale: l.scale, Rope: l.table(l.rope), Window: l.window, Shared: l.source != l.index},
	}
	if !a.settings.Shared {
		l.caches[l.index] = l.cache(l.kv)
	}
	a.kv = l.caches[l.source]

	parts, width := l.attentionParts(a.settings.Shared), 0
	for _, p := range parts {
		a.projections, width = append(a.projections, l.matrix(p)), width+p.rows
	}
	a.qkv = l.scratch("qkv", width)
	if bias := l.biases(parts); bias != nil {
		a.bias = inPlace(kernels.All(a.qkv), kernels.Adjustment{Bias: bias})
	}
	if l.headNorms {
		a.headNorms = l.normalizeHeads(a.qkv, a.settings.Shared)
	}
	if l.hybrid {
		gate := kernels.Columns{Buffer: a.qkv, First: width - queries, Count: queries}
		a.gate = inPlace(kernels.All(a.mix), kernels.Adjustment{Gate: gate, Function: kernels.Sigmoid})
	}
	a.out = l.exit(l.name("attn_output"), queries, l.name("post_attention_norm"))
	return a
}

// attentionParts finds the rows for the queries, the keys and values unless they are shared, and any gate.
func (l layerLoader) attentionParts(shared bool) []part {
	dim := l.kv.HeadDim
	queries, keys := l.heads*dim, l.kv.Heads*dim
	stored := queries
	if l.hybrid {
		stored *= 2
	}
	parts := l.stacked("attn_qkv", []string{"attn_q", "attn_k", "attn_v"}, stored, keys, keys)
	q, k, v := parts[0], parts[1], parts[2]
	if l.plainHeads && !l.has(v.name+".weight") {
		v = k
	}
	var gate []part
	if l.hybrid { // each head's query is followed by its gate
		q, gate = q.alternate(dim, 0), []part{q.alternate(dim, 1)}
	}
	if l.halves {
		q, k = q.reordered(l.rope.pairUp), k.reordered(l.rope.pairUp)
	}
	if shared {
		l.ignore(k.name+".weight", v.name+".weight", l.name("attn_k_norm.weight")) // some files have them all the same
		return append([]part{q}, gate...)
	}
	return append([]part{q, k, v}, gate...)
}

// normalizeHeads gives each head its own copy of its norm's weights, so that one adjustment does them all.
func (l layerLoader) normalizeHeads(qkv kernels.Buffer, shared bool) *kernels.Adjustment {
	dim, keyHeads, valueHeads := l.kv.HeadDim, 0, 0
	query, _ := l.find(l.name("attn_q_norm.weight"), dim)
	key := query
	if !shared {
		key, _ = l.find(l.name("attn_k_norm.weight"), dim)
		if keyHeads = l.kv.Heads; l.plainHeads {
			valueHeads = keyHeads
		}
	}
	count := (l.heads + keyHeads + valueHeads) * dim
	weights := l.constant(1, count, func() []float32 {
		turned := slices.Concat(slices.Repeat(query.Floats(), l.heads), slices.Repeat(key.Floats(), keyHeads))
		weights := slices.Repeat([]float32{1}, count)
		for i := range turned {
			weights[i] = turned[l.rope.pairUp(i)]
		}
		return weights
	})
	norm := kernels.Norm{Weight: weights, Epsilon: l.epsilon}
	return inPlace(kernels.Columns{Buffer: qkv, Count: count}, kernels.Adjustment{Norm: norm, Group: dim})
}
