package cuda

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

// The sizes in attention.cu and attention_span.cuh.
const (
	spanLen        = kernels.SpanTiles * kernels.TileLen
	attendThreads  = spanLen
	maxQueries     = 8
	softmaxBytes   = kernels.SpanTiles * 272   // of static shared memory, for each query
	staticBytes    = 4*kernels.MaxHeadDim + 64 // and besides
	scaleRowBytes  = 2 * (spanLen + 4)
	ringStageBytes = 4 * vectorBytes * attendThreads
)

// How attention is split. The fill is in blocks for every 100 multiprocessors.
var (
	attendBlocksPerSM = tunable("attend-blocks-per-sm", 2, 1, 2, 4, 8)
	attendFill        = tunable("attend-fill", 100, 0, 50, 100, 200) // blocks take fewer queries for as long as they stay within it
)

const (
	// maxSpansBytes bounds the scratch of a split. Only a batch of many rows needs more, and that has many blocks anyway.
	maxSpansBytes = 128 << 20
	// maxQueryDims bounds a block's queries, so that two blocks fit in an H100's shared memory.
	maxQueryDims = 1024
)

// attendArgs mirrors Attend in attention.cu.
type attendArgs struct {
	batch                           batchArgs
	kv                              cache
	in                              headsArgs
	out, spans, tickets, sinks      driver.Ptr
	heads, group, groupSets         int32
	maxSpans, window, prefetchLines int32
	promptRows, shared              int32
	scale                           float32
}

// Attend implements [kernels.Operations].
func (be *backend) Attend(_ *kernels.Batch, out, qkv, rope kernels.Buffer, kv kernels.KV, a *kernels.Attention) {
	c, rows := kv.(*cache), be.plan.rows
	args := &attendArgs{
		batch: be.batchArgsFor(a), kv: *c, in: be.headsOf(qkv, rope, c, a), out: address(out), sinks: address(a.Sinks),
		heads: int32(a.Heads), window: int32(cmp.Or(a.Window, math.MaxInt32)), shared: flag(a.Shared), scale: a.Scale,
		promptRows: math.MaxInt32,
	}
	if rows > 1 { // a single row's blocks each work out its key and value for themselves
		be.rotateAndStore(args.in, c, a)
		args.in = headsArgs{qkv: args.in.qkv, stride: args.in.stride}
	}
	splitRows := be.reserveSpans(args, a)
	if be.plan.prompts && be.attendPrompts(args, a) {
		if !be.plan.decodes {
			return
		}
		args.promptRows = int32(be.promptRows())
	}

	keys, spans := min(be.plan.depth, int(args.window)), mostSpans(be.plan.depth, int(args.window))
	if rows > splitRows {
		spans = 1
	}
	queries := be.blockQueries(c, a, rows*spans)
	sets := querySets(c, a, queries)
	splits := max(1, min(spans, be.tuned(attendBlocksPerSM)*be.card.multiprocessors/(rows*sets)))
	args.group, args.groupSets = args.heads/c.heads, int32(sets)/c.heads

	// A short context is asked for at once, ahead of the next matmul's weights. Of a long one, only what the rings will hold.
	kvBytes := be.sequences() * keys * c.Layout().PageBytes() / kernels.PageLen
	const ringLines = 3 * 4 * vectorBytes * kernels.TileLen / lineBytes
	args.prefetchLines = int32(min(c.tileBytes()/2/lineBytes, ringLines))
	if kvBytes <= be.prefetchLines()*lineBytes/2 {
		args.prefetchLines = int32(c.tileBytes() / lineBytes)
	}
	add(be, call{c.module("attention"), fmt.Sprint("attention_", queries), grid(rows, sets, splits), attendThreads, be.attendSharedBytes(queries, c)}.spread(be.card), args)
	be.reading(reads{other: kvBytes})
}

// attendSharedBytes is room for the rings, the queries, each tile's output, the totals and any scales.
func (be *backend) attendSharedBytes(queries int, c *cache) int {
	stages := 4
	if be.card.turing {
		stages = 2
	}
	dim, scales := int(c.headDim), 0
	padded := ceilDiv(dim, 32) * 32 // to a whole chunk of keys
	if c.typ == kernels.KVQ8_0 {
		padded = ceilDiv(dim, 64) * 64
		scales = padded / kernels.KVBlockLen * scaleRowBytes
	}
	return stages*ringStageBytes + 4*queries*(padded+(kernels.SpanTiles+2)*dim) + scales
}

// querySets is the number of blocks that share out a row's query heads.
func querySets(c *cache, a *kernels.Attention, queries int) int {
	return int(c.heads) * ceilDiv(a.Heads/int(c.heads), queries)
}

// mostQueries is how many query heads can share one reading of their keys.
func (be *backend) mostQueries(c *cache, a *kernels.Attention) int {
	queries := min(1<<bits.Len(uint(a.Heads/int(c.heads)-1)), maxQueries)
	for queries*int(c.headDim) > maxQueryDims || be.attendSharedBytes(queries, c)+queries*softmaxBytes+staticBytes > be.card.maxSharedBytes {
		queries /= 2
	}
	return queries
}

// blockQueries gives a block fewer queries while that leaves multiprocessors for all of the spans.
func (be *backend) blockQueries(c *cache, a *kernels.Attention, spans int) int {
	queries := be.mostQueries(c, a)
	for queries > 1 && 100*spans*querySets(c, a, queries/2) <= be.tuned(attendFill)*be.card.multiprocessors {
		queries /= 2
	}
	return queries
}

// mostSpans is how many a row sees, at most, below a depth. A window need not start where a span does.
func mostSpans(depth, window int) int {
	return min(ceilDiv(depth, spanLen), ceilDiv(min(depth, window)-1, spanLen)+1)
}

// reserveSpans makes room for the partials of the largest batch that splits, so that the first plan allocates it for all.
// Folding is not associative, so each span's are kept apart. It returns the most rows that can split at this plan's depth.
func (be *backend) reserveSpans(args *attendArgs, a *kernels.Attention) int {
	spans, deepest := mostSpans(be.plan.depth, int(args.window)), mostSpans(be.limits.Context, int(args.window))
	if deepest == 1 {
		return 0
	}
	wave, spanBytes := be.tuned(attendBlocksPerSM)*be.card.multiprocessors, a.Heads*4*int(args.kv.headDim+2)
	rows := min(be.plan.rows, wave/(2*querySets(&args.kv, a, be.mostQueries(&args.kv, a))))
	args.maxSpans, args.tickets = int32(spans), be.reserve(&be.tickets, 4*rows*a.Heads)
	args.spans = be.reserve(&be.spans, min(rows*deepest*spanBytes, maxSpansBytes))
	return min(rows, maxSpansBytes/(spans*spanBytes))
}
