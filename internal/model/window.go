package model

import (
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kvcache"
	"github.com/lockstep/lockstep/transformer"
)

// windowPages sizes the pool of the sliding-window layers, beside one of the given pages for the others. It returns 0 if they
// had better share that one's tables, since their own would be no smaller.
//
// There is room for every sequence's window and a step's rows. The prefix cache has what is left: the windows of idle slots,
// at least one more, and a share that grows with the other pool.
func windowPages(c *transformer.Config, limits kernels.Limits, pages int) int {
	if c.Window() == 0 || c.Recurrent() { // a layer for multi-token prediction, which only those have, reads ahead of the window
		return 0
	}
	need := func(tables, rows int) int { return kvcache.WindowPages(c.Window(), kernels.PageLen, tables, rows) }
	n := need(limits.Sequences, limits.Rows) + max(need(max(4-limits.Sequences, 1), 0), pages/32)
	if n >= pages {
		return 0
	}
	return n
}
