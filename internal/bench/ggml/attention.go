package ggml

import (
	"fmt"
	"math"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// RopeBase is that of every rotation.
const RopeBase = 10000

// Attention is RoPE, the store to the cache, and flash attention. The cache is laid out and padded as llama.cpp's is,
// but holds nothing from before the window.
type Attention struct {
	kernels.Attention
	KVHeads, HeadDim int
	KVType           kernels.KVType
	Rotary           int // the dimensions of a head that rotate
	Sequences, Keys  int // a sequence's rows are at its last positions

	Q, K, V      []float32 // only Q if the keys are shared
	PastK, PastV []float32 // rows that the cache holds over and over, from position 0 on
}

// Prepare implements [Operation].
func (a Attention) Prepare(d *Device, passes, calls int) (Runner, error) {
	const (
		padding     = 256
		f32Accuracy = 10 // GGML_PREC_F32
	)
	stored := tensor.F16
	if a.KVType == kernels.KVQ8_0 {
		stored = tensor.Q8_0
	}
	if a.HeadDim%stored.BlockLen() != 0 {
		return nil, fmt.Errorf("ggml has no %s cache for heads of size %d", stored, a.HeadDim)
	}
	rows, width := len(a.Q)/(a.Heads*a.HeadDim), a.KVHeads*a.HeadDim
	each := rows / a.Sequences
	first := a.FirstVisible(kernels.Row{Pos: int32(a.Keys - each)}) // the position in cell 0
	cells := (a.Keys - first + padding - 1) / padding * padding

	positions, stores, hidden := make([]int32, rows), make([]int64, rows), make([]float32, rows*cells)
	for row := range rows {
		pos := a.Keys - each + row%each
		positions[row], stores[row] = int32(pos), int64(row/each*cells+pos-first)
		for cell := range cells {
			if first+cell > pos || first+cell < a.FirstVisible(kernels.Row{Pos: int32(pos)}) {
				hidden[row*cells+cell] = float32(math.Inf(-1))
			}
		}
	}
	cache := func(past []float32) tensor.Tensor {
		values := make([]float32, 0, a.Sequences*cells*width)
		for i := range a.Sequences * cells {
			values = append(values, past[(first+i%cells)*width%len(past):][:width]...)
		}
		return encoded(stored, values, width, cells*a.Sequences)
	}

	return d.build(rows, passes, calls, func(g *graphs, copies int) call {
		q, k, v := g.floats(a.Q, a.HeadDim, a.Heads, rows), g.floats(a.K, a.HeadDim, a.KVHeads, rows), g.floats(a.V, width, rows)
		keys, values := g.plain(cache(a.PastK), copies), g.plain(cache(a.PastV), copies)
		positions, stores := indices(g, positions), indices(g, stores)
		mask := g.plain(encoded(tensor.F16, hidden, cells, each, 1, a.Sequences), 1)[0]
		return func(c context, which int) []node {
			rotate := func(x node) node {
				if a.Rotary == 0 {
					return x
				}
				return g.rope(c, x, positions, 0, int32(a.Rotary), 0, 0, RopeBase, 1, 0, 1, 32, 1)
			}
			byHead := func(x node, heads, n int) node {
				return g.permute(c, g.reshape(c, x, a.HeadDim, heads, n, a.Sequences), 0, 2, 1, 3)
			}
			nodes := []node{rotate(q)}
			if !a.Shared {
				nodes = append(nodes, g.setRows(c, keys[which], g.columns(c, rotate(k), width, 0, width, rows), stores),
					g.setRows(c, values[which], v, stores))
			}
			out := g.flashAttention(c, byHead(nodes[0], a.Heads, each), byHead(keys[which], a.KVHeads, cells),
				byHead(values[which], a.KVHeads, cells), mask, a.Scale, 0, 0)
			g.setAttentionAccuracy(out, f32Accuracy)
			return append(nodes, g.output(out, a.Heads*a.HeadDim))
		}
	})
}
