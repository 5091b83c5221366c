package engine

import (
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kvcache"
)

// poolOptions describes an instance's KV cache.
func poolOptions(in *model.Instance) kvcache.Options {
	o := kvcache.Options{
		Pages: in.Pages, PageLen: kernels.PageLen, MaxIdle: in.Pages, Snapshots: in.Snapshots,
		WindowPages: in.WindowPages, Window: in.Config.Window(),
	}
	if in.KVOnDemand { // the prefix cache keeps what it would if the context were only as long as the longest sequence so far
		o.MaxIdle, o.IdleTables = in.Limits.Sequences*kernels.Pages(usualLen), in.Limits.Sequences+1
	}
	return o
}

// usualLen is how many tokens a sequence gets room for at the start. A longer one grows, so that a long context costs only those
// who use it.
const usualLen = 8192

// newBatch returns an empty batch with room for each slot's tables.
func newBatch(in *model.Instance) kernels.Batch {
	b := kernels.Batch{Pages: make([][]int32, in.Limits.Sequences)}
	if in.WindowPages > 0 {
		b.WindowPages = make([][]int32, in.Limits.Sequences)
	}
	return b
}

func setTables(b *kernels.Batch, slot int, t *kvcache.Table) {
	if b.Pages[slot] = t.Pages; b.WindowPages != nil {
		b.WindowPages[slot] = t.WindowPages
	}
}

// slide moves a table's window to serve the positions from to end-1. The window pool has room for any step, so no sequence is
// ever preempted for it, provided that all give back what they have passed before any takes more.
func slide(pool *kvcache.Pool, t *kvcache.Table, from, end int) {
	if !pool.Slide(t, from, end) {
		panic("engine: the pool of sliding-window layers is too small for a step")
	}
}
