package ref

import "github.com/lockstep/lockstep/internal/kernels"

// Project implements [kernels.Operations].
func (*Backend) Project(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, w []kernels.Matrix) {
	for i := range b.Rows {
		in, out := normalize(row(x, i), norm), row(y, i)
		for _, m := range w {
			out = out[copy(out, product(m, in)):]
		}
	}
}

// ProjectAdd implements [kernels.Operations].
func (*Backend) ProjectAdd(b *kernels.Batch, y, x kernels.Buffer, w kernels.Matrix) {
	for i := range b.Rows {
		out := row(y, i)
		for j, v := range product(w, row(x, i)) {
			out[j] += v
		}
	}
}

// Logits implements [kernels.Operations].
func (*Backend) Logits(b *kernels.Batch, logits, x kernels.Buffer, norm kernels.Norm, w kernels.Matrix) {
	for i, r := range b.Outputs {
		copy(row(logits, i), product(w, normalize(row(x, int(r)), norm)))
	}
}
