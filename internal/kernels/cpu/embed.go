//go:build amd64 || arm64

package cpu

import "github.com/lockstep/lockstep/internal/kernels"

// Embed implements [kernels.Operations]. It reads the file's rows, which are contiguous where a panel's are not.
func (*Backend) Embed(b *kernels.Batch, x kernels.Buffer, table kernels.Matrix) {
	t := &table.(*matrix).source
	for i, r := range b.Rows {
		t.Type.Decode(row(x, i), t.Row(int(r.Token)))
	}
}
