package ref

import "github.com/lockstep/lockstep/kernels"

// GLU implements [kernels.Operations].
func (*backend) GLU(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, gate, up kernels.Matrix, f kernels.Activation) {
	for i := range b.Rows {
		in := normalize(row(x, i), norm)
		gates := gemv(weights(gate), in)
		for j, v := range gemv(weights(up), in) {
			row(y, i)[j] = f.Apply(gates[j]) * v
		}
	}
}
