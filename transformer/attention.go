package transformer

import (
	"slices"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

// attention is multi-head self-attention: grouped-query, and with a sliding window if the layer has one.
type attention struct {
	norm                preNorm
	wqkv                []kernels.Matrix // a list, because V often has another type than Q
	bias, qkNorm, gate  *kernels.RowOp
	temperature, qScale *kernels.RowOp
	rope                kernels.Buffer // [context, headDim]
	kv                  kernels.KV
	params              kernels.Attention
	residual            residual

	qkv kernels.Buffer // [rows, queries, keys, values and any gate]
	out kernels.Buffer // [rows, heads*headDim]
}

func (l layerLoader) attention() *attention {
	queries, shared := l.heads*l.kv.HeadDim, l.source != l.index
	a := &attention{
		norm: l.preNorm(l.name("attn_norm")), out: l.scratch("attention", queries), rope: l.ropeTable(l.rope),
		params: kernels.Attention{Label: l.name("attention"), Heads: l.heads, Scale: l.scale, Window: l.window, Shared: shared},
	}
	if l.attnSinks {
		a.params.Sinks = l.vector(l.name("attn_sinks.weight"), l.heads)
	}
	if !shared {
		l.caches[l.index] = l.cache(l.kv)
	}
	a.kv = l.caches[l.source]

	parts, width := l.attentionParts(shared), 0
	for _, p := range parts {
		width += p.rows
	}
	a.wqkv, a.qkv = l.matrices(l.name("attn_qkv"), parts...), l.scratch("qkv", width)
	if bias := l.biases(parts); bias != nil {
		a.bias = kernels.AddBias(l.name("attn_qkv_bias"), kernels.All(a.qkv), bias)
	}
	if l.qkNorm {
		a.qkNorm = l.normalizeHeads(a.qkv, shared)
	}
	if l.attnTemperature != 0 && l.limits.Context > l.ropes[0].original { // up to there it changes nothing
		a.temperature, a.qScale = l.scaleQueries(kernels.Columns{Buffer: a.qkv, Count: queries})
	}
	if l.attnGate {
		gate := kernels.Columns{Buffer: a.qkv, First: width - queries, Count: queries}
		a.gate = kernels.MulGate(l.name("attn_gate"), kernels.All(a.out), gate, kernels.Sigmoid)
	}
	a.residual = l.residual(l.name("attn_output"), queries, l.name("post_attention_norm"))
	return a
}

// attentionParts finds the rows for the queries, the keys and values unless they are shared, and any gate.
func (l layerLoader) attentionParts(shared bool) []part {
	dim := l.kv.HeadDim
	queries, keys := l.heads*dim, l.kv.Heads*dim
	stored := queries
	if l.attnGate && !l.separateGate {
		stored *= 2
	}
	parts := l.stacked("attn_qkv", []string{"attn_q", "attn_k", "attn_v"}, stored, keys, keys)
	q, k, v := parts[0], parts[1], parts[2]
	if l.kEqualsV && !l.has(v.name+".weight") {
		v = k
	}
	var gate []part
	if l.separateGate {
		gate = []part{whole(l.name("attn_gate"), l.Width, queries)}
	} else if l.attnGate { // each head's query is followed by its gate
		q, gate = q.alternate(dim, 0), []part{q.alternate(dim, 1)}
	}
	if l.ropeNeoX {
		q, k = q.reordered(l.rope.interleave), k.reordered(l.rope.interleave)
	}
	if shared {
		l.ignore(k.name+".weight", v.name+".weight", l.name("attn_k_norm.weight")) // some files have them all the same
		return append([]part{q}, gate...)
	}
	return append([]part{q, k, v}, gate...)
}

// scaleQueries returns Llama 4's attention temperature, q *= 1 + beta * ln(1 + floor(position / original context)), as two
// steps. The first looks up each row's factor, and the second applies it.
func (l layerLoader) scaleQueries(queries kernels.Columns) (lookUp, multiply *kernels.RowOp) {
	rows := l.limits.Rows
	zeros, table := scratchKey{"zeros", 1}, scratchKey{"query factor by position", 1}
	if l.buffers[table] == nil {
		l.buffers[zeros] = l.constant(rows, 1, func() []float32 { return make([]float32, rows) })
		l.buffers[table] = l.byPosition(1, func(positions int) []float32 {
			factors := make([]float32, positions)
			for pos := range factors {
				factors[pos] = float32(1 + float64(l.attnTemperature*exact.Log(float64(1+pos/l.ropes[0].original))))
			}
			return factors
		})
	}
	factor := kernels.All(l.scratch("query factor", 1))
	lookUp = &kernels.RowOp{Label: l.name("attn_temperature"), Y: factor, X: kernels.All(l.buffers[zeros]), Bias: l.buffers[table], ByPosition: true}
	return lookUp, &kernels.RowOp{Label: l.name("attn_q_scale"), Y: queries, X: queries, Gate: factor}
}

// normalizeHeads returns QK-norm. Each head gets its own copy of the weights, so that one operation does them all.
func (l layerLoader) normalizeHeads(qkv kernels.Buffer, shared bool) *kernels.RowOp {
	dim, keyHeads, valueHeads := l.kv.HeadDim, 0, 0
	query, _ := l.find(l.name("attn_q_norm.weight"), dim)
	key := query
	if !shared {
		key, _ = l.find(l.name("attn_k_norm.weight"), dim)
		keyHeads = l.kv.Heads
		if l.vNorm {
			valueHeads = keyHeads
		}
	}
	count := (l.heads + keyHeads + valueHeads) * dim
	weights := l.constant(1, count, func() []float32 {
		rotated := slices.Concat(slices.Repeat(query.Floats(), l.heads), slices.Repeat(key.Floats(), keyHeads))
		weights := slices.Repeat([]float32{1}, count)
		copy(weights, rotated)
		if l.ropeNeoX {
			for i := range rotated {
				weights[i] = rotated[l.rope.interleave(i)]
			}
		}
		return weights
	})
	norm := kernels.Norm{Weight: weights, Epsilon: l.epsilon}
	return kernels.RMSNorm(l.name("qk_norm"), kernels.Columns{Buffer: qkv, Count: count}, norm, dim)
}
