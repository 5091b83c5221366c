package ref

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/exact"
	"github.com/lockstep/lockstep/internal/tensor"
)

// Consult implements [kernels.Operations].
func (*Backend) Consult(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, scores kernels.Buffer, e *kernels.Experts) {
	chosen := make([]kernels.Choice, e.Used)
	for i := range b.Rows {
		in, out := normalize(row(x, i), norm), row(y, i)
		kernels.Route(chosen, row(scores, i)[:e.Count], row(e.Factors, 0))
		clear(out)
		for _, c := range chosen {
			own := func(all kernels.Matrix) kernels.Matrix {
				rows := all.Rows() / e.Count
				return all.(tensor.Tensor).Slice(c.Expert*rows, rows)
			}
			for j, v := range product(own(e.Down), gated(in, own(e.Gate), own(e.Up), e.Function)) {
				out[j] = exact.FMA(c.Weight, v, out[j])
			}
		}
	}
}
