package ref

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

func constant(cols int, values []float32) kernels.Buffer {
	be := &backend{}
	b, _ := be.NewBuffer(len(values)/cols, cols) // ref cannot fail
	copy(b.(*buffer).values, values)
	return b
}

// lastRow returns the output for the last of some rows of queries, a key and a value. Nothing rotates.
func lastRow(t *testing.T, rows [][]float32, layout kernels.KVLayout, a *kernels.Attention) []float32 {
	be, b, n := &backend{}, &kernels.Batch{Pages: [][]int32{{4, 2, 0, 1, 3}}}, len(rows)
	for pos := range n {
		b.Rows = append(b.Rows, kernels.Row{Pos: int32(pos)})
	}
	kv, err := be.NewKV(layout, kernels.Pages(300))
	require.NoError(t, err)
	width := a.Heads * layout.HeadDim
	out, still := constant(width, make([]float32, n*width)), constant(layout.HeadDim, slices.Repeat([]float32{1, 0}, n*layout.HeadDim/2))
	be.Attend(b, out, constant(len(rows[0]), slices.Concat(rows...)), still, kv, a)
	return row(out, n-1)
}

// textbook is the same for one head, in float64: sum(exp(score) * value) / (exp(sink) + sum(exp(score))).
func textbook(rows [][]float32, head, heads, dim int, scale, sink float64) []float64 {
	out, sum := make([]float64, dim), math.Exp(sink)
	for _, x := range rows {
		score := 0.0
		for d := range dim {
			score += float64(rows[len(rows)-1][head*dim+d]) * float64(x[heads*dim+d])
		}
		weight := math.Exp(score * scale)
		sum += weight
		for d := range dim {
			out[d] += weight * float64(x[(heads+1)*dim+d])
		}
	}
	for d := range out {
		out[d] /= sum
	}
	return out
}

func TestSinksAgreeWithFloat64(t *testing.T) {
	const dim, scale = 8, 0.25
	sinks := []float32{-1, 2.5, 7, 200, float32(math.Inf(-1))}
	rng, rows := rand.New(rand.NewPCG(4, 4)), make([][]float32, 300)
	for i := range rows {
		for range (len(sinks) + 2) * dim {
			rows[i] = append(rows[i], float32(rng.IntN(129)-64)/32) // exact in F16
		}
	}
	for _, c := range []struct{ rows, window, first int }{{1, 0, 0}, {300, 0, 0}, {70, 9, 61}} {
		a := &kernels.Attention{Heads: len(sinks), Scale: scale, Window: c.window, Sinks: constant(len(sinks), sinks)}
		got := lastRow(t, rows[:c.rows], kernels.KVLayout{Heads: 1, HeadDim: dim}, a)
		for h, sink := range sinks {
			want := textbook(rows[c.first:c.rows], h, len(sinks), dim, scale, float64(sink))
			assert.InDeltaSlice(t, want, got[h*dim:][:dim], 1e-6, "%+v, head %d", c, h)
		}
	}
}

// Package tensor's Q8_0 is held to ggml's. With the keys and values that it gives back, attention is the textbook's.
func TestAQuantizedCacheAgreesWithFloat64(t *testing.T) {
	const heads, scale = 2, 0.125
	for _, dim := range []int{8, 64, 80} {
		rng, rows, rounded := rand.New(rand.NewPCG(5, 5)), make([][]float32, 70), make([][]float32, 70)
		for i := range rows {
			for range (heads + 2) * dim {
				rows[i] = append(rows[i], float32(rng.NormFloat64()))
			}
			rounded[i] = slices.Clone(rows[i])
			for head := range slices.Chunk(rounded[i][heads*dim:], dim) {
				padded := append(slices.Clone(head), make([]float32, 96-dim)...)
				blocks := tensor.Tensor{Type: tensor.Q8_0, Shape: []int{len(padded)}, Data: make([]byte, tensor.Q8_0.Bytes(len(padded)))}
				tensor.Q8_0.Encode(blocks.Data, padded)
				copy(head, blocks.Floats())
			}
		}
		got := lastRow(t, rows, kernels.KVLayout{Heads: 1, HeadDim: dim, Type: kernels.KVQ8_0}, &kernels.Attention{Heads: heads, Scale: scale})
		for h := range heads {
			assert.InDeltaSlice(t, textbook(rounded, h, heads, dim, scale, math.Inf(-1)), got[h*dim:][:dim], 1e-6, dim)
		}
	}
}
