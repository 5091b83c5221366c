package cuda

import (
	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

// A cache is one layer's pool of pages. It mirrors KV in kv.cuh.
type cache struct {
	base.Seal
	pool           driver.Ptr
	heads, headDim int32
	typ            kernels.KVType
}

func newCache(layout kernels.KVLayout, pool driver.Ptr) *cache {
	return &cache{pool: pool, heads: int32(layout.Heads), headDim: int32(layout.HeadDim), typ: layout.Type}
}

// module names the variant of a source file for this type of cache.
func (c *cache) module(source string) string { return source + "_" + c.typ.String() }

// tileBytes is the size of one head's part of a page.
func (c *cache) tileBytes() int { return c.Layout().PageBytes() / int(c.heads) }

func (c *cache) Layout() kernels.KVLayout {
	return kernels.KVLayout{Heads: int(c.heads), HeadDim: int(c.headDim), Type: c.typ}
}

// NewKV implements [kernels.Allocator].
func (be *backend) NewKV(layout kernels.KVLayout, pages int) (kernels.KV, error) {
	if err := layout.Check(); err != nil {
		return nil, err
	}
	pool, err := be.allocate(pages * layout.PageBytes())
	if err != nil {
		return nil, err
	}
	be.markCold(pool)
	return newCache(layout, pool), nil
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
	add(be, call{kv.module("rope"), "rope", grid(be.plan.rows, ceilDiv(heads, ropeThreads/warpSize), 1), ropeThreads, 0},
		&ropeArgs{be.batchArgsFor(a), *kv, in, int32(a.Heads), int32(heads)})
}
