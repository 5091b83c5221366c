//go:build amd64 || arm64

package cpu

import (
	"math"

	"github.com/lockstep/lockstep/kernels"
)

const (
	// blockQueries is how many queries go through the keys together, each tile being fetched once for all of them.
	blockQueries = 36
	// spanRoom is how many partials can wait to be folded, for each thread, when attention is split at spans.
	spanRoom = 2048
	spanLen  = kernels.SpanTiles * kernels.TileLen
)

// A partial is ref's, laid out as gen/attention.go has it. The first two fields are vectors with a value in the first lane.
type partial struct {
	max, sum [8]float32
	out      [kernels.MaxHeadDim]float32
}

func (p *partial) start() *float32 { return &p.max[0] }

// A floatRecord holds a query or its scores. It is as long as a partial.
type floatRecord [kernels.MaxHeadDim + lineFloats]float32

// A rowBlock is rows first to end-1 of a batch, which are of one sequence and lie in one page.
// The first keys that they see lie in one page too.
type rowBlock struct{ first, end int }

// attention is the job that attends a batch's queries. An item is a block of rows and one KV head.
// If those are too few to keep the threads busy, as in decoding, spanning and merging do the same work in finer items.
type attention struct {
	isa     *isa
	scratch []attendScratch // [threads]
	spans   []partial       // [items, spanCount, width], of a split attention

	*kernels.Attention
	batch              *kernels.Batch
	attnOut, qkv, rope kernels.Buffer
	cache              *cache
	group              int // query heads for each KV head
	blocks             []rowBlock

	spanCount int // the most that any row sees
	width     int // the most queries in any item
	shares    int // that all the spans are split into
}

type attendScratch struct {
	queries     [blockQueries]floatRecord
	scores      [maxTile]floatRecord
	tile        [maxTile]partial
	span, total [blockQueries]partial
	sink        partial // only its maximum changes
	encoder     encoder
}

func newAttention(set *isa, limits kernels.Limits, threads int) attention {
	scratch := aligned[attendScratch](threads)
	for i := range scratch {
		sink := &scratch[i].sink
		sink.sum[0] = 1
		for d := range sink.out {
			sink.out[d] = float32(math.Copysign(0, -1))
		}
	}
	return attention{isa: set, scratch: scratch, spans: aligned[partial](threads * spanRoom), blocks: make([]rowBlock, 0, limits.Rows)}
}

// Attend implements [kernels.Operations].
func (be *backend) Attend(b *kernels.Batch, attnOut, qkv, rope kernels.Buffer, kv kernels.KV, shape *kernels.Attention) {
	a := &be.attention
	a.Attention, a.batch, a.attnOut, a.qkv, a.rope, a.cache = shape, b, attnOut, qkv, rope, kv.(*cache)
	a.plan()
	items, threads := len(a.blocks)*a.cache.layout.Heads, be.pool.threads
	if !a.Shared {
		be.pool.run((*storing)(a), items)
	}

	few := threads > 1 && items < 8*threads
	if few && a.spanCount > 1 && a.width <= blockQueries && items*a.spanCount*a.width <= len(a.spans) {
		a.shares = min(items*a.spanCount, 4*threads)
		be.pool.run((*spanning)(a), a.shares)
		be.pool.run((*merging)(a), items)
	} else {
		be.pool.run(a, items)
	}
}

// plan cuts the batch into blocks. It goes from the end, so that a prompt's slowest rows are started first.
func (a *attention) plan() {
	rows := a.batch.Rows
	a.group = a.Heads / a.cache.layout.Heads
	a.blocks, a.spanCount, a.width = a.blocks[:0], 0, 0
	for end := len(rows); end > 0; {
		first := end - 1
		for first > 0 && (end-first+1)*a.group <= blockQueries &&
			rows[first-1].Seq == rows[first].Seq && rows[first].Pos%kernels.PageLen != 0 &&
			a.firstTile(first-1) == a.firstTile(first) {
			first--
		}
		a.blocks = append(a.blocks, rowBlock{first, end})
		a.spanCount = max(a.spanCount, a.spansSeen(first))
		a.width = max(a.width, (end-first)*a.group)
		end = first
	}
}

func (a *attention) firstTile(r int) int { return a.FirstVisible(a.batch.Rows[r]) / kernels.TileLen }

func (a *attention) spansSeen(r int) int {
	return int(a.batch.Rows[r].Pos)/spanLen + 1 - a.firstTile(r)/kernels.SpanTiles
}

// A task is some of an item's queries, which are numbered row by row.
type task struct {
	*attention
	rowBlock
	s            *attendScratch
	head         int // in the cache
	query, count int // the first, and how many
	spanCount    int // that these rows see
}

// task returns the queries of an item from the given one on, or as many of them as fit.
func (a *attention) task(thread, item, query int) task {
	heads := a.cache.layout.Heads
	t := task{attention: a, rowBlock: a.blocks[item/heads], s: &a.scratch[thread], head: item % heads, query: query}
	t.count = min(blockQueries, (t.end-t.first)*a.group-query)
	t.spanCount = a.spansSeen(t.first)
	return t
}

func (a *attention) do(thread, item int) {
	for t := a.task(thread, item, 0); t.count > 0; t = a.task(thread, item, t.query+t.count) {
		t.loadQueries()
		t.attendSpan(t.s.total[:], 0)
		for span := 1; span < t.spanCount; span++ {
			t.attendSpan(t.s.span[:], span)
			t.fold(t.s.total[:t.count], t.s.span[:])
		}
		t.writeOut(t.s.total[:])
	}
}

// spanning is the job that attends the spans of all of attention's items. A share is consecutive spans, so that the
// tile which a thread prefetches is the one that it reads next.
type spanning attention

func (s *spanning) do(thread, item int) {
	first, end := share(len(s.blocks)*s.cache.layout.Heads*s.spanCount, s.shares, item)
	for i := first; i < end; i++ {
		t := (*attention)(s).task(thread, i/s.spanCount, 0)
		if span := i % s.spanCount; span < t.spanCount {
			t.loadQueries()
			t.attendSpan(s.spans[i*s.width:], span)
		}
	}
}

// merging is the job that folds the results of spanning.
type merging attention

func (m *merging) do(thread, item int) {
	t := (*attention)(m).task(thread, item, 0)
	spans := m.spans[item*m.spanCount*m.width:]
	for span := 1; span < t.spanCount; span++ {
		t.fold(spans[:t.count], spans[span*m.width:])
	}
	t.writeOut(spans)
}

// locate returns the row of the task's query i, and the column where its head starts.
func (t *task) locate(i int) (r, column int) {
	i += t.query
	return t.first + i/t.group, (t.head*t.group + i%t.group) * t.cache.layout.HeadDim
}

func (t *task) loadQueries() {
	dim := t.cache.layout.HeadDim
	for i := range t.count {
		r, column := t.locate(i)
		turns := row(t.rope, int(t.batch.Rows[r].Pos))
		rotate(&t.s.queries[i][0], &row(t.qkv, r)[column], &turns[0], dim)
		clear(t.s.queries[i][dim:roundUp(dim, kernels.KVBlockLen)]) // Q8_0 takes whole blocks
	}
}

func (t *task) writeOut(results []partial) {
	for i := range t.count {
		r, column := t.locate(i)
		if dim := t.cache.layout.HeadDim; t.Sinks != nil {
			t.s.sink.max[0] = row(t.Sinks, 0)[column/dim]
			fold(results[i].start(), t.s.sink.start(), 1, dim)
		}
		divide(&row(t.attnOut, r)[column], &results[i].out[0], results[i].sum[0], t.cache.layout.HeadDim)
	}
}

func (t *task) fold(dst, next []partial) {
	fold(dst[0].start(), next[0].start(), len(dst), t.cache.layout.HeadDim)
}

// attendSpan sets a partial in dst for each query. Spans count from the first that the rows see.
func (t *task) attendSpan(dst []partial, span int) {
	r := t.batch.Rows[t.first]
	oldest, last := t.firstTile(t.first), int(r.Pos)/kernels.TileLen
	start := (oldest/kernels.SpanTiles + span) * kernels.SpanTiles
	first, sliding := max(start, oldest), t.FirstVisible(t.batch.Rows[t.end-1]) > 0
	for tile := first; tile <= min(start+kernels.SpanTiles-1, last); tile++ {
		stored, next := t.cache.tile(t.Page(t.batch, r, tile), t.head), t.cache.tile(t.Page(t.batch, r, min(tile+1, last)), t.head)
		for i, n := 0, 0; i < t.count; i += n {
			n = min(t.isa.tile, t.count-i)
			from, to := 0, kernels.TileLen
			if tile == last || tile == oldest && sliding { // each row sees other keys than the one before
				n = min(n, t.group-(t.query+i)%t.group)
				own := t.batch.Rows[t.first+(t.query+i)/t.group]
				from, to = max(from, t.FirstVisible(own)-tile*kernels.TileLen), min(to, int(own.Pos)+1-tile*kernels.TileLen)
			}
			out := t.s.tile[:]
			if tile == first {
				out = dst[i:]
			}
			t.attendTile(out[:n], i, stored, next, from, to)
			if tile != first {
				t.fold(dst[i:i+n], out)
			}
		}
	}
}

// attendTile sets a partial in dst for each query from the given one on, over the keys of a tile from first up to end.
func (t *task) attendTile(dst []partial, query int, stored, next tile, first, end int) {
	q, scores, dim := &t.s.queries[query][0], &t.s.scores[0][0], t.cache.layout.HeadDim
	if t.cache.layout.Type == kernels.KVQ8_0 {
		keys, values, scales := stored.blocks()
		t.isa.attendBlocks(dst[0].start(), q, scores, &keys[first], &values[first*kernels.KVBlockLen], &scales[first], &next[0],
			len(dst), end-first, roundUp(dim, kernels.KVBlockLen), t.Scale)
		return
	}
	keys, values := stored.halves()
	t.isa.attendTile(dst[0].start(), q, scores, &keys[first], &values[first*dim], &asHalves(next)[0], len(dst), end-first, dim, t.Scale)
}
