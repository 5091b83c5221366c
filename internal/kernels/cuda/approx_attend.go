package cuda

import (
	"fmt"
	"math"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
)

// The sizes in approx_attend.cu.
const (
	chunkThreads = 128
	chunkQueries = 64
	chunkDimStep = 64
	maxChunkDim  = 128 // a larger head's queries and outputs do not fit in registers
)

// A batch with fewer rows is left to attend.cu, which can split a long context among blocks.
var minChunkedRows = tunable("attend-tensor-rows", 17, 9, 17, 33, 65)

// attendChunksArgs mirrors AttendChunks in approx_attend.cu.
type attendChunksArgs struct {
	batch                       batchArgs
	kv                          cache
	qkv, mix                    driver.Ptr
	heads, rowHeads, windowRows int32
	scale                       float32
}

// useChunks reports whether tensor cores compute a layer's attention.
func (be *Backend) useChunks(qkv kernels.Buffer, c *cache, a *kernels.Attention) bool {
	return be.options.FloatTensorCores && be.plan.rows >= be.tuned(minChunkedRows) &&
		c.headDim <= maxChunkDim && a.Heads/int(c.heads) <= chunkQueries &&
		(a.Window == 0 || a.Window >= be.limits.Context) && qkv.Cols()%int(c.headDim) == 0
}

// attendChunks is Attend on tensor cores, once store has run.
func (be *Backend) attendChunks(mix, qkv kernels.Buffer, c *cache, a *kernels.Attention) {
	windowRows := chunkQueries / (a.Heads / int(c.heads))
	module := fmt.Sprint("approx_attend_", ceilDiv(int(c.headDim), chunkDimStep)*chunkDimStep)
	blocks := grid(int(c.heads), ceilDiv(be.plan.rows, windowRows), min(windowRows, be.plan.rows, be.limits.Sequences))
	add(be, call{module, "attend_chunks", blocks, chunkThreads, 0}, &attendChunksArgs{
		be.batchArgs(), *c, address(qkv), address(mix), int32(a.Heads), int32(qkv.Cols()) / c.headDim, int32(windowRows), a.Scale * math.Log2E,
	})
}
