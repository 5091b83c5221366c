package conformance

import (
	"fmt"
	"math"

	"github.com/lockstep/lockstep/kernels"
)

func attentionCases() []Case {
	kv := func(heads, dim int) kernels.KVLayout { return kernels.KVLayout{Heads: heads, HeadDim: dim} }
	return []Case{
		// Decoding crosses a tile, a span and a second span, and sequences at different depths share steps.
		attention{2, kv(1, 8), 1, [][]int{{63, 1}, {1, 0}, {1, 30}, {190, 1}, {1, 1}, {1}, {255}, {1, 1}, {1}}}.asCase(),
		attention{6, kv(2, 48), 1, [][]int{{1}, {31, 2, 1}, {33, 0, 1}, {1, 1, 1}}}.asCase(),
		attention{3, kv(3, 96), 1, [][]int{{5}, {1}}}.asCase(),
		attention{9, kv(1, 64), 1, [][]int{{3, 2}, {1, 1}}}.asCase(),
		attention{2, kv(1, 128), 8, [][]int{{66}, {1}}}.asCase(), // scores so far apart that most weights are zero
		attention{2, kv(2, 256), 1, [][]int{{2}, {1}}}.asCase(),
		attention{8, kv(1, kernels.MaxHeadDim), 1, [][]int{{2}, {1}}}.asCase(),
		// Prompts share a GPU's tiles of rows, and have heads of several parts.
		attention{1, kv(1, 8), 1, [][]int{{17, 17, 17, 17, 1, 18}}}.asCase(),
		attention{3, kv(1, 136), 1, [][]int{{18}, {50, 1}}}.asCase(),
		attention{2, kv(1, kernels.MaxHeadDim), 1, [][]int{{17}}}.asCase(),
		attention{200, kv(1, 8), 1, [][]int{{17}}}.asCase(), // too many queries for one block
		laterNaNCase(kernels.KVF16),
		// So many heads that a GPU's blocks take two, four and eight queries each.
		attention{150, kv(50, 40), 1, [][]int{{1}, {1}, {2}, {1, 1}}}.asCase(),
		attention{700, kv(100, 8), 1, [][]int{{1}, {1}}}.asCase(),
	}
}

// attention runs Attend on sequences whose pages lie shuffled in the pool.
type attention struct {
	heads     int
	layout    kernels.KVLayout
	deviation float32 // of queries, keys and values
	steps     [][]int // for each step, how many rows each sequence adds
}

func (a attention) asCase() Case {
	name := fmt.Sprintf("attention of %d heads on %d %s", a.heads, a.layout.Heads, sized(a.layout))
	return compare(name, a.limits(), a.play)
}

func (a attention) limits() kernels.Limits {
	limits, lengths := kernels.Limits{Outputs: 1}, map[int]int{}
	for _, step := range a.steps {
		rows := 0
		for seq, n := range step {
			rows += n
			lengths[seq] += n
			limits.Context = max(limits.Context, lengths[seq])
		}
		limits.Rows = max(limits.Rows, rows)
	}
	limits.Sequences = len(lengths)
	return limits
}

// A cache is a layer's pool of pages, and how far each sequence has come in it.
type cache struct {
	kv       kernels.KV
	rope     kernels.Buffer
	settings *kernels.Attention
	tables   [][]int32
	lengths  []int32
}

func (a attention) newCache(r *rig) *cache {
	limits, dim := a.limits(), a.layout.HeadDim
	frequencies := make([]float64, dim/2)
	for i := range frequencies {
		frequencies[i] = 1 / float64(1+i*i)
	}
	pagesEach := kernels.Pages(limits.Context)
	c := &cache{
		kv: r.kv(a.layout, limits.Sequences*pagesEach),
		settings: &kernels.Attention{
			Heads: a.heads,
			Scale: float32(1 / math.Sqrt(float64(dim))),
		},
		rope:   r.constant(dim, kernels.RopeTable(limits.Context, frequencies, 1)),
		tables: make([][]int32, limits.Sequences), lengths: make([]int32, limits.Sequences),
	}
	for i, page := range r.rng.Perm(limits.Sequences * pagesEach) {
		c.tables[i/pagesEach] = append(c.tables[i/pagesEach], int32(page))
	}
	return c
}

// batch adds n rows to each sequence.
func (c *cache) batch(counts []int) *kernels.Batch {
	b := &kernels.Batch{Pages: make([][]int32, len(c.tables))}
	for seq, n := range counts {
		for range n {
			b.Rows = append(b.Rows, kernels.Row{Pos: c.lengths[seq], Seq: int32(seq)})
			c.lengths[seq]++
		}
		b.Pages[seq] = c.tables[seq][:kernels.Pages(int(c.lengths[seq]))]
	}
	return b
}

func (a attention) play(r *rig) { a.playOn(r, a.newCache(r)) }

func (a attention) playOn(r *rig, c *cache) {
	limits, dim := a.limits(), a.layout.HeadDim
	width := (a.heads + 2*a.layout.Heads) * dim
	qkv, attnOut := r.buffer(limits.Rows, width), r.buffer(limits.Rows, a.heads*dim)
	run := r.compile(func(b *kernels.Batch) { r.ops.Attend(b, attnOut, qkv, c.rope, c.kv, c.settings) })
	step := func(counts []int, value func(n int) []float32) {
		b := c.batch(counts)
		r.write(qkv, value(len(b.Rows)*width))
		run(b)
		r.read(attnOut, len(b.Rows))
	}

	// An earlier owner leaves NaN in the first page. Keys that a row cannot see must be skipped, not multiplied by zero.
	step([]int{min(limits.Rows, limits.Context, 8)}, func(n int) []float32 { return r.normal(n, float32(math.NaN())) })
	clear(c.lengths)
	for _, counts := range a.steps {
		step(counts, func(n int) []float32 { return r.normal(n, a.deviation) })
	}
}

// laterNaNCase has NaN in a prompt's last row, which must not reach the rows before it.
func laterNaNCase(typ kernels.KVType) Case {
	const rows, width = 40, 4 * 8
	a := attention{2, kernels.KVLayout{Heads: 1, HeadDim: 8, Type: typ}, 1, [][]int{{rows}}}
	return compare("attention before a row of NaN in "+typ.String(), a.limits(), func(r *rig) {
		c, qkv, attnOut := a.newCache(r), r.buffer(rows, width), r.buffer(rows, width/2)
		run := r.compile(func(b *kernels.Batch) { r.ops.Attend(b, attnOut, qkv, c.rope, c.kv, c.settings) })
		r.write(qkv, append(r.normal((rows-1)*width, 1), r.normal(width, float32(math.NaN()))...))
		run(c.batch([]int{rows}))
		r.read(attnOut, rows-1)
	})
}
