package ref

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/exact"
)

// Gate implements [kernels.Operations].
func (*Backend) Gate(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, gate, up kernels.Matrix) {
	for i := range b.Rows {
		in, out := normalize(row(x, i), norm), row(y, i)
		g, u := product(gate, in), product(up, in)
		for j := range out {
			out[j] = silu(g[j]) * u[j]
		}
	}
}

func silu(x float32) float32 { return x / (1 + exact.Exp(-x)) }
