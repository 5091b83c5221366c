package cuda

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
)

const convolveThreads = 128

// convolveArgs mirrors Convolve in recur.cu.
type convolveArgs struct {
	batch              batchArgs
	x, filter, history driver.Ptr
	xCols, taps, cols  int32
}

// Convolve implements [kernels.Operations].
func (be *Backend) Convolve(_ *kernels.Batch, x, filter, history kernels.Buffer) {
	add(be, call{"recur", "convolve", grid(be.plan.rows, ceilDiv(filter.Cols(), convolveThreads), 1), convolveThreads, 0}, &convolveArgs{
		be.batchArgs(), address(x), address(filter), address(history), int32(x.Cols()), int32(filter.Rows()), int32(filter.Cols()),
	})
}

// recurArgs mirrors Recur in recur.cu.
type recurArgs struct {
	batch                                    batchArgs
	x, stepBias, rate, y, state              driver.Ptr
	xCols, stateLen, keyHeads, dim, controls int32
}

// Recur implements [kernels.Operations].
func (be *Backend) Recur(_ *kernels.Batch, y, x, state kernels.Buffer, r *kernels.Recurrence) {
	add(be, call{"recur", "recur", grid(be.plan.rows, r.ValueHeads, 1), ceilDiv(r.Dim, warpSize) * warpSize, 0}, &recurArgs{
		be.batchArgs(), address(x), address(r.StepBias), address(r.Rate), address(y), address(state),
		int32(x.Cols()), int32(state.Cols()), int32(r.KeyHeads), int32(r.Dim), int32(r.Controls),
	})
}
