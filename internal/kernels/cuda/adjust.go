package cuda

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
)

// columnsArgs mirrors Columns in adjust.cu.
type columnsArgs struct {
	first         driver.Ptr
	stride, count int32
}

func columnsOf(c kernels.Columns) columnsArgs {
	if c.Buffer == nil {
		return columnsArgs{}
	}
	return columnsArgs{address(c.Buffer) + driver.Ptr(4*c.First), int32(c.Buffer.Cols()), int32(c.Count)}
}

// adjustArgs mirrors Adjust in adjust.cu.
type adjustArgs struct {
	batch                     batchArgs
	y, x, gate, addend        columnsArgs
	weight, bias              driver.Ptr
	group, centre, byPosition int32
	function                  kernels.Function
	epsilon, scale, limit     float32
}

// Adjust implements [kernels.Operations].
func (be *Backend) Adjust(b *kernels.Batch, a *kernels.Adjustment) {
	batch, group := be.batchArgs(), kernels.NormLanes
	if a.Outputs {
		batch.count = be.batchWord(outputCountAt)
	}
	if a.Norm.Weight != nil {
		group = a.GroupLen()
	}
	add(be, call{"adjust", "adjust", grid(a.Rows(b), ceilDiv(a.X.Count, group), 1), kernels.NormLanes, 0}, &adjustArgs{
		batch, columnsOf(a.Y), columnsOf(a.X), columnsOf(a.Gate), columnsOf(a.Addend), address(a.Norm.Weight), address(a.Bias),
		int32(group), flag(a.Centre), flag(a.ByPosition), a.Function, a.Norm.Epsilon, a.Scale, a.Cap,
	})
}

func flag(set bool) int32 {
	if set {
		return 1
	}
	return 0
}
