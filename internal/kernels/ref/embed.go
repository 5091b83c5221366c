package ref

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/tensor"
)

// Embed implements [kernels.Operations].
func (*Backend) Embed(b *kernels.Batch, x kernels.Buffer, table kernels.Matrix) {
	t := table.(tensor.Tensor)
	for i, r := range b.Rows {
		t.Type.Decode(row(x, i), t.Row(int(r.Token)))
	}
}
