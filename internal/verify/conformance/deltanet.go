package conformance

import (
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/kernels"
)

func deltaNetCases() []Case {
	return []Case{
		deltaNet{2, 4, 16, 4, [][]int{{1, 0}, {2, 6}, {1, 1}, {0, 1}}}.asCase(),
		deltaNet{2, 6, 8, 2, [][]int{{3}, {1}}}.grouped(),
		deltaNet{1, 2, 8, kernels.MaxTaps, [][]int{{3, 35}, {17, 8}}}.asCase(),
		deltaNet{1, 1, 41, 1, [][]int{{2}, {1}}}.asCase(),
		deltaNet{3, 3, kernels.MaxStateDim, 3, [][]int{{3}, {1}}}.asCase(),
	}
}

// deltaNet runs Conv1D and GatedDeltaRule. At the end the first sequence moves to another slot, and goes on there.
type deltaNet struct {
	keyHeads, valueHeads, dim, taps int
	steps                           [][]int // as attention's
}

func (c deltaNet) asCase() Case  { return c.inOrder("", false) }
func (c deltaNet) grouped() Case { return c.inOrder(" grouped", true) }

func (c deltaNet) inOrder(order string, grouped bool) Case {
	limits := attention{steps: c.steps}.limits()
	limits.Sequences, limits.Context = limits.Sequences+1, limits.Context+1
	name := fmt.Sprintf("DeltaNet of %d%s heads on %d of size %d", c.valueHeads, order, c.keyHeads, c.dim)
	return compare(name, limits, func(r *rig) { c.play(r, limits, grouped) })
}

func (c deltaNet) play(r *rig, limits kernels.Limits, grouped bool) {
	cols, rates := (2*c.keyHeads+c.valueHeads)*c.dim, r.normal(c.valueHeads, 0.5)
	for i, rate := range rates {
		rates[i] = -rate * rate
	}
	rec := &kernels.DeltaNet{
		KeyHeads: c.keyHeads, ValueHeads: c.valueHeads, Dim: c.dim, Gates: cols + 3, Grouped: grouped,
		DtBias: r.constant(c.valueHeads, r.normal(c.valueHeads, 2)), A: r.constant(c.valueHeads, rates),
	}
	width := rec.Gates + 2*c.valueHeads
	x, y, filter := r.buffer(limits.Rows, width), r.buffer(limits.Rows, c.valueHeads*c.dim), r.constant(cols, r.normal(c.taps*cols, 0.3))
	stale := func(n int) kernels.Buffer { return r.constant(n, r.normal(limits.Sequences*n, float32(math.NaN()))) }
	history, state := stale(c.taps*cols), stale(rec.StateLen())
	run := r.compile(func(b *kernels.Batch) {
		r.ops.Conv1D(b, x, history, &kernels.Conv{Filter: filter})
		r.ops.GatedDeltaRule(b, y, x, state, rec)
	})

	sequences := &cache{lengths: make([]int32, limits.Sequences)}
	sequences.tables = slices.Repeat([][]int32{make([]int32, kernels.Pages(limits.Context))}, limits.Sequences)
	step := func(counts []int) {
		b := sequences.batch(counts)
		r.write(x, r.normal(len(b.Rows)*width, 1))
		run(b)
		r.read(x, len(b.Rows))
		r.read(y, len(b.Rows))
	}
	for _, counts := range c.steps {
		step(counts)
	}
	if last := limits.Sequences - 1; r.err == nil {
		r.be.CopyRow(history, last, 0)
		r.be.CopyRow(state, last, 0)
		sequences.lengths[last] = sequences.lengths[0]
		step(append(make([]int, last), 1))
	}
}
