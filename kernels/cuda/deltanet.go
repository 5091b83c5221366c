package cuda

import (
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

const convThreads = 128

// convArgs mirrors Conv1D in deltanet.cu.
type convArgs struct {
	batch              batchArgs
	x, filter, history driver.Ptr
	xCols, taps, cols  int32
}

// Conv1D implements [kernels.Operations].
func (be *backend) Conv1D(_ *kernels.Batch, x, state kernels.Buffer, c *kernels.Conv) {
	filter := c.Filter
	add(be, call{"deltanet", "conv1d", grid(be.sequences(), ceilDiv(filter.Cols(), convThreads), 1), convThreads, 0}, &convArgs{
		be.batchArgs(), address(x), address(filter), address(state), int32(x.Cols()), int32(filter.Rows()), int32(filter.Cols()),
	})
}

// deltaRuleArgs mirrors DeltaRule in deltanet.cu.
type deltaRuleArgs struct {
	batch                                 batchArgs
	x, dtBias, logDecay, y, state         driver.Ptr
	xCols, stateLen, keyHeads, dim, gates int32
	group                                 int32
}

// GatedDeltaRule implements [kernels.Operations].
func (be *backend) GatedDeltaRule(_ *kernels.Batch, y, x, state kernels.Buffer, r *kernels.DeltaNet) {
	be.markCold(address(state))
	group := 1
	if r.Grouped {
		group = r.ValueHeads / r.KeyHeads
	}
	add(be, call{"deltanet", "delta_rule", grid(be.sequences(), r.ValueHeads, ceilDiv(r.Dim, warpSize)), warpSize, 0}, &deltaRuleArgs{
		be.batchArgs(), address(x), address(r.DtBias), address(r.A), address(y), address(state),
		int32(x.Cols()), int32(state.Cols()), int32(r.KeyHeads), int32(r.Dim), int32(r.Gates), int32(group),
	})
	be.reading(reads{other: be.sequences() * 4 * state.Cols()})
}
