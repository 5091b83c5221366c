package conformance

import (
	"fmt"

	"github.com/lockstep/lockstep/kernels"
)

// movingWindow leaves a tile and then a span behind, within a prompt and between decoded tokens.
var movingWindow = windowed{attention{2, kernels.KVLayout{Heads: 1, HeadDim: 8}, 1, [][]int{{70, 2}, {1, 66}, {1, 1}, {1, 1}, {190}, {1}, {1}, {1}}}, 5}

var narrowestWindow = windowed{attention{2, movingWindow.layout, 1, [][]int{{3}, {1}}}, 1}

func windowCases() []Case {
	small := kernels.KVLayout{Heads: 1, HeadDim: 8}
	return []Case{
		narrowestWindow.asCase(),
		movingWindow.asCase(),
		windowed{attention{3, small, 1, [][]int{{262}, {1}, {250}, {1}, {1}, {1}, {1}, {2}}}, 260}.asCase(),
		windowed{attention{4, kernels.KVLayout{Heads: 2, HeadDim: 48}, 1, [][]int{{50}, {1}}}, 40}.asCase(),
	}
}

// windowed is attention with a sliding window, on rows that go on after their values. A second layer shares its keys.
type windowed struct {
	attention
	window int
}

func (w windowed) asCase() Case {
	return compare(fmt.Sprintf("window of %d on heads %s", w.window, sized(w.layout)), w.limits(), w.play)
}

func (w windowed) play(r *rig) {
	rows, queries, c := w.limits().Rows, w.heads*w.layout.HeadDim, w.newCache(r)
	c.settings.Window = w.window
	sharing := *c.settings
	sharing.Shared = true
	stored := queries + 2*w.layout.Heads*w.layout.HeadDim
	qkv, q, attnOut, second := r.buffer(rows, stored+queries), r.buffer(rows, queries), r.buffer(rows, queries), r.buffer(rows, queries)
	run := r.compile(func(b *kernels.Batch) {
		r.ops.Attend(b, attnOut, qkv, c.rope, c.kv, c.settings)
		r.ops.RowWise(b, &kernels.RowOp{Y: kernels.All(q), X: kernels.Columns{Buffer: qkv, First: stored, Count: queries}})
		r.ops.Attend(b, second, q, c.rope, c.kv, &sharing)
	})
	for _, counts := range w.steps {
		b := c.batch(counts)
		r.write(qkv, r.normal(len(b.Rows)*(stored+queries), w.deviation))
		run(b)
		r.read(attnOut, len(b.Rows))
		r.read(second, len(b.Rows))
	}
}
