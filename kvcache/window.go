package kvcache

// Sliding-window layers read only the last Window positions, so they get a small pool of their own, and a sequence gives a page of
// it back once the window has passed (as in vLLM's hybrid KV cache manager). These pages are published under the same keys as the
// others, and a sequence can resume wherever the window before it is still cached.
//
// A long prompt would flush so small a pool. Its pages are therefore the first to be evicted, except for the windows at which a
// later sequence is likely to resume:
//
//   - where it parted from what the cache knew, as after a common system prompt;
//   - at the end of its prompt, for its other samples, and for a next turn that rewrites the answer;
//   - at its own end, for the next turn, or for itself once it has been preempted.
//
// A chat template often changes the last few tokens, so the two ends are kept with some pages before them.
const (
	promptMargin = 4
	endMargin    = 1 // every sequence holds this, since its end comes unannounced. It also lets the last rows be rewound.
)

// noPage is kernels.NoPage.
const noPage = -1

// WindowPages returns the least [Options.WindowPages] with which [Pool.Slide] cannot fail, if so many tables hold pages at once,
// and a step gives them rows in all. A table that a step leaves out must have been slid to have one row at most.
func WindowPages(window, pageLen, tables, rows int) int {
	// A table's first row needs one page and its second may start another, but after that it takes a whole page of rows.
	crossing := min(tables, max(rows-1, 0))
	return tables*(ceilDiv(window-1, pageLen)+endMargin+1) + crossing + max(rows-1-crossing, 0)/pageLen
}

// firstNeeded returns the first page of the window, for a sequence that resumes at the start of the given page.
func (p *Pool) firstNeeded(page int) int { return max(0, page-p.windowSpan) }

// Slide makes the table's WindowPages serve a step that computes positions from to end-1, and gives back those that lie before
// its window. From may go back by up to a page, but not into a page that has been published.
// If there are too few pages, it takes none and returns false. It does nothing in a pool without [Options.WindowPages].
func (p *Pool) Slide(t *Table, from, end int) bool {
	if p.window.size == 0 {
		return true
	}
	for ; t.gone < min(p.firstNeeded(from/p.pageLen-endMargin), len(t.WindowPages)); t.gone++ {
		p.window.drop(t.WindowPages[t.gone])
		t.WindowPages[t.gone] = noPage
	}
	need := ceilDiv(end, p.pageLen)
	for ; len(t.WindowPages) > need; t.WindowPages = t.WindowPages[:len(t.WindowPages)-1] { // a wrong draft's
		p.window.drop(t.WindowPages[len(t.WindowPages)-1])
	}
	if need-len(t.WindowPages) > p.window.available() {
		return false
	}
	for len(t.WindowPages) < need {
		t.WindowPages = append(t.WindowPages, p.window.take())
	}
	return true
}

// WindowInUse is InUse for the pages of sliding-window layers.
func (p *Pool) WindowInUse() int { return p.window.inUse() }

// shareWindow gives a table the window before the pages that it has just taken from the prefix cache.
func (p *Pool) shareWindow(t *Table) {
	if p.window.size == 0 {
		return
	}
	t.gone = p.firstNeeded(len(t.Pages))
	for i, id := range t.Pages {
		own := int32(noPage)
		if i >= t.gone {
			own = p.window.share(p.window.index[p.full.pages[id].key])
			p.window.pages[own].passing = false
		}
		t.WindowPages = append(t.WindowPages, own)
	}
}

// publishWindow publishes the table's page number i, if it still has it.
func (p *Pool) publishWindow(t *Table, i int, k key) {
	if i < t.gone || i >= len(t.WindowPages) {
		return
	}
	before := func(end, margin int) bool { return i < end && i >= p.firstNeeded(end-margin) }
	p.window.publish(t.WindowPages[i], k, !before(t.Known/p.pageLen, 0) && !before(t.promptPages, promptMargin))
}

// releaseWindow keeps the table's last window in the prefix cache.
func (p *Pool) releaseWindow(t *Table) {
	for i := len(t.WindowPages) - 1; i >= t.gone; i-- {
		id := t.WindowPages[i]
		if i < t.full {
			p.window.publish(id, p.window.pages[id].key, false)
		}
		p.window.drop(id)
	}
}

func ceilDiv(n, step int) int { return (n + step - 1) / step }
