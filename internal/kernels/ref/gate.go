package ref

import (
	"github.com/lockstep/lockstep/internal/kernels"
)

// Gate implements [kernels.Operations].
func (*Backend) Gate(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, gate, up kernels.Matrix, f kernels.Function) {
	for i := range b.Rows {
		copy(row(y, i), gated(normalize(row(x, i), norm), gate, up, f))
	}
}

func gated(x []float32, gate, up kernels.Matrix, f kernels.Function) []float32 {
	y := product(up, x)
	for j, g := range product(gate, x) {
		y[j] *= f.Of(g)
	}
	return y
}
