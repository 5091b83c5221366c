package cuda

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

// The sizes in prompt.cuh, attention_prompt.cu and approx_attention.cu.
const (
	warpQueries    = 16
	maxChunkRows   = 64
	maxPromptWarps = 12
	partBytes      = 8 * kernels.TileLen * vectorBytes
	weightsBytes   = 4 * kernels.TileLen * (warpQueries + 4)
	sliceDims      = 128
)

var (
	// A sequence with fewer rows in a batch is left to attention.cu, which can split a long context among blocks.
	minPromptRows = tunable("attend-tensor-rows", 17, 9, 17, 33, 65)
	// The rows that share a reading of the cache in the exact kernel. Fewer make more blocks.
	exactChunkRows = tunable("attend-exact-rows", 16, 8, 16, 32)
)

// promptRows decides a batch's bucket, so only the user may change it, and not the tuner.
func (be *backend) promptRows() int {
	return cmp.Or(be.options.Tuning[minPromptRows.Name], minPromptRows.Default)
}

// promptArgs mirrors PromptAttention in prompt.cuh.
type promptArgs struct {
	batch                   batchArgs
	kv                      cache
	qkv, attnOut, spanOut   driver.Ptr
	sinks                   driver.Ptr
	heads, stride, tileRows int32
	promptRows, window      int32
	scale                   float32
}

// attendPrompts adds the attention of the batch's prompts, once their keys and values are stored. It does not, and reports
// false, if a block has no room for the query heads that share a key head.
func (be *backend) attendPrompts(all *attendArgs, a *kernels.Attention) bool {
	args := &promptArgs{
		batch: all.batch, kv: all.kv, qkv: all.in.qkv, attnOut: all.out, sinks: all.sinks, heads: all.heads, stride: 2 * all.in.stride,
		promptRows: int32(be.promptRows()), window: all.window, scale: a.Scale,
	}
	dim, group := int(all.kv.headDim), a.Heads/int(all.kv.heads)
	c, queries := flashAttention(dim)
	if be.inexact() && group <= queries && c.sharedBytes <= be.card.maxSharedBytes {
		args.scale *= math.Log2E
	} else if c, queries = be.exactAttention(dim, group); group <= queries {
		args.spanOut = be.reserve(&be.spanOut, 4*be.limits.Rows*a.Heads*dim)
	} else {
		return false
	}
	rows := min(queries/group, maxChunkRows)
	chunks := min(ceilDiv(rows-1, int(args.promptRows))+1, be.limits.Sequences)
	args.tileRows, c.blocks = int32(rows), grid(int(all.kv.heads), ceilDiv(be.plan.rows, rows), chunks)
	c.module = all.kv.module(c.module)
	add(be, c, args)
	return true
}

// flashAttention returns the launch of approx_attention.cu for a head size, and the queries that a block takes.
func flashAttention(dim int) (c call, queries int) {
	dim = max(1<<bits.Len(uint(dim-1)), sliceDims/2)
	warps, slices, keys := 4, ceilDiv(dim, sliceDims), min(kernels.TileLen, kernels.TileLen*2*sliceDims/dim)
	c = call{module: fmt.Sprint("approx_attention_", dim), name: "flash_attention", sharedBytes: keys * (4*dim + vectorBytes)}
	if slices > 1 {
		warps = 8
		c.sharedBytes += 4 * warps * warpQueries * keys
	}
	c.threads = warps * warpSize
	return c, warps / slices * warpQueries
}

// exactAttention does the same for attention_prompt.cu.
func (be *backend) exactAttention(dim, group int) (c call, queries int) {
	warpBytes := 4*warpQueries*dim + weightsBytes
	warps := ceilDiv(be.tuned(exactChunkRows)*max(group, 4), warpQueries)
	warps = min(warps, maxPromptWarps, (be.card.maxSharedBytes-2*partBytes)/warpBytes)
	c = call{module: "attention_prompt", name: "attention_prompt", threads: warps * warpSize, sharedBytes: 2*partBytes + warps*warpBytes}
	return c, warps * warpQueries
}
