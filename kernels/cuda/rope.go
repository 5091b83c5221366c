package cuda

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

// A cache is one layer's pool of pages. It mirrors KV in kv.cuh.
type cache struct {
	base.Seal
	pool           driver.Ptr
	heads, headDim int32
}

func (c *cache) Layout() kernels.KVLayout {
	return kernels.KVLayout{Heads: int(c.heads), HeadDim: int(c.headDim)}
}

// NewKV implements [kernels.Allocator].
func (be *backend) NewKV(layout kernels.KVLayout, pages int) (kernels.KV, error) {
	if layout.HeadDim > kernels.MaxHeadDim || layout.HeadDim%kernels.HeadDimStep != 0 {
		return nil, fmt.Errorf("the head size is %d, and must be a multiple of %d up to %d",
			layout.HeadDim, kernels.HeadDimStep, kernels.MaxHeadDim)
	}
	pool, err := be.allocate(pages * layout.PageBytes())
	if err != nil {
		return nil, err
	}
	be.markCold(pool)
	return &cache{pool: pool, heads: int32(layout.Heads), headDim: int32(layout.HeadDim)}, nil
}

const ropeThreads = 256

// These mirror Heads in rope.cuh and RoPE in rope.cu.
type (
	headsArgs struct {
		qkv, rope, norm driver.Ptr
		stride, normed  int32
		epsilon         float32
	}
	ropeArgs struct {
		batch          batchArgs
		kv             cache
		in             headsArgs
		queries, heads int32
	}
)

// rowHeads counts a row's heads of queries, keys and values.
func rowHeads(kv *cache, a *kernels.Attention) int {
	if a.Shared {
		return a.Heads
	}
	return a.Heads + 2*int(kv.heads)
}

func (be *backend) headsOf(qkv, rope kernels.Buffer, kv *cache, a *kernels.Attention) headsArgs {
	norm, normed := be.takeQKNorm(qkv, rowHeads(kv, a), int(kv.headDim))
	return headsArgs{address(qkv), address(rope), address(norm.Weight), int32(qkv.Cols() / 2), int32(normed), norm.Epsilon}
}

// rotateAndStore readies the queries of every row, and puts the keys and values in the cache.
func (be *backend) rotateAndStore(in headsArgs, kv *cache, a *kernels.Attention) {
	heads := rowHeads(kv, a)
	add(be, call{"rope", "rope", grid(be.plan.rows, ceilDiv(heads, ropeThreads/warpSize), 1), ropeThreads, 0},
		&ropeArgs{be.batchArgsFor(a), *kv, in, int32(a.Heads), int32(heads)})
}
