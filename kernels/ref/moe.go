package ref

import (
	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/internal/router"
)

// MoE implements [kernels.Operations].
func (*backend) MoE(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, routerLogits kernels.Buffer, e *kernels.Experts) {
	chosen := make([]router.Choice, e.Used)
	for i := range b.Rows {
		in, out := normalize(row(x, i), norm), row(y, i)
		router.TopK(chosen, row(routerLogits, i)[:e.Count], row(e.Scales, 0))
		clear(out)
		for _, c := range chosen {
			for j, v := range expert(e, c.Expert, in) {
				out[j] = exact.FMA(c.Weight, v, out[j])
			}
		}
	}
}

// expert is the feed-forward network of one of them.
func expert(e *kernels.Experts, which int, x []float32) []float32 {
	linear := func(all kernels.Matrix, bias kernels.Buffer, x []float32) []float32 {
		rows := all.Rows() / e.Count
		y := gemv(weights(all).Slice(which*rows, rows), x)
		if bias != nil {
			for j, v := range row(bias, which) {
				y[j] += v
			}
		}
		return y
	}
	hidden := linear(e.Up, e.UpBias, x)
	for j, gate := range linear(e.Gate, e.GateBias, x) {
		if e.Clamped {
			hidden[j] = exact.ClampedSwiGLU(gate, hidden[j])
		} else {
			hidden[j] *= e.Activation.Apply(gate)
		}
	}
	return linear(e.Down, e.DownBias, hidden)
}
