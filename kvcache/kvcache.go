// Package kvcache is the bookkeeping of a paged KV cache (PagedAttention; Kwon et al., 2023): which pages, which others call
// blocks, belong to which sequence. It holds integers only: the keys and values are in the back end.
//
// It is also the prefix cache. A page is written by one sequence. Once it is full it never changes, and is published under a
// hash of every token up to its end. Any sequence that starts with those tokens may then share it, which is how one forks too.
package kvcache

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// A key names a full page's contents: the hash of the previous page's key and this page's tokens.
type key [sha256.Size]byte

// Pool hands out pages. It is not safe for concurrent use.
type Pool struct {
	pageLen int
	full    store  // the pages of the layers that keep every position
	scratch []byte // for hashing

	maxIdle, idleTables int

	window     store      // those of the sliding-window layers, if they have their own
	windowSpan int        // the pages that a window reaches back from the start of one
	snapshots  *snapshots // nil if the model has no recurrent state
}

// Options size a pool.
type Options struct {
	Pages   int
	PageLen int // positions in a page; a back end's is kernels.PageLen
	// MaxIdle bounds the prefix cache, in pages that no sequence holds, so that the memory in use follows the tokens in use.
	MaxIdle int
	// IdleTables raises that bound, to this many times the longest table so far.
	IdleTables int
	// Snapshots is for a model with recurrent state: the slots for copies of it. A prefix is then shared only as far as one.
	Snapshots int
	// WindowPages, if it is not 0, is the size of a second pool, for the layers that see only the last Window positions.
	// [Pool.Slide] hands those out. A prefix is then shared only as far as a point whose window is still there.
	WindowPages, Window int
}

// New returns a pool whose pages are all free.
func New(o Options) (*Pool, error) {
	if min(o.Pages, o.PageLen) < 1 || min(o.MaxIdle, o.IdleTables, o.Snapshots, o.WindowPages, o.Window) < 0 ||
		max(o.Pages, o.PageLen, o.IdleTables, o.Snapshots, o.WindowPages, o.Window) >= math.MaxInt32 || o.WindowPages > 0 && o.Window == 0 {
		return nil, fmt.Errorf("a pool cannot have %+v: Pages and PageLen start at 1, the others at 0, all lie below 2^31, "+
			"and WindowPages needs a Window", o)
	}
	p := &Pool{
		pageLen: o.PageLen, full: newStore(o.Pages), maxIdle: o.MaxIdle, idleTables: o.IdleTables,
		scratch: make([]byte, 0, len(key{})+4*o.PageLen),
	}
	if o.WindowPages > 0 {
		p.window, p.windowSpan = newStore(o.WindowPages), ceilDiv(o.Window-1, o.PageLen)
	}
	if o.Snapshots > 0 {
		p.snapshots = newSnapshots(o.Snapshots)
	}
	return p, nil
}

// Table is one sequence's block table. The zero value holds none.
type Table struct {
	Pages []int32 // Pages[pos/pageLen] holds a position
	// WindowPages is the same for sliding-window layers, as far as [Pool.Slide] has come, with -1 for the pages that it gave back.
	WindowPages []int32

	// Acquire sets these: the snapshot that follows the cached tokens, if there are any, and how many tokens it found Pages for.
	// With snapshots or windows, that may be more than it could use.
	Snapshot, Known int

	full int // how many of them are full and hashed
	last key // of the last full page

	gone        int // how many of WindowPages have been given back
	promptPages int // the whole pages in what Acquire was given
}

// InUse counts the pages that sequences hold.
func (p *Pool) InUse() int { return p.full.inUse() }

// Acquire fills an empty table with pages for all of the tokens, and returns how many tokens the prefix cache supplied.
// That is whole pages, and never the last token, whose logits the caller needs.
// If there are too few pages, it takes none and returns false.
func (p *Pool) Acquire(t *Table, tokens []int32) (cached int, ok bool) {
	p.match(t, tokens)
	for _, id := range t.Pages {
		t.full, t.last = t.full+1, p.full.pages[p.full.share(id)].key
	}
	t.promptPages = len(tokens) / p.pageLen
	p.shareWindow(t)
	if !p.Grow(t, len(tokens)) {
		p.Release(t)
		return 0, false
	}
	return t.full * p.pageLen, true
}

// match lists in an empty table the longest run of cached pages after which a sequence can resume.
func (p *Pool) match(t *Table, tokens []int32) {
	usable, windowFrom := 0, 0 // the window pages are cached from there on
	for k := t.last; t.Known+p.pageLen < len(tokens); t.Known += p.pageLen {
		k = p.hash(k, tokens[t.Known:])
		id, found := p.full.index[k]
		if !found {
			break
		}
		t.Pages = append(t.Pages, id)
		if _, found := p.window.index[k]; !found && p.window.size > 0 {
			windowFrom = len(t.Pages)
		}
		if windowFrom <= p.firstNeeded(len(t.Pages)) && p.snapshots.find(t, k) {
			usable = len(t.Pages)
		}
	}
	if t.Pages = t.Pages[:usable]; usable > 0 && p.snapshots != nil {
		p.snapshots.touch(int32(t.Snapshot))
	}
}

// Grow makes the table cover n positions. If there are too few pages, it takes none and returns false.
func (p *Pool) Grow(t *Table, n int) bool {
	need := ceilDiv(n, p.pageLen) - len(t.Pages)
	if need > p.full.available() {
		return false
	}
	for range need {
		t.Pages = append(t.Pages, p.full.take())
	}
	p.maxIdle = max(p.maxIdle, p.idleTables*len(t.Pages))
	return true
}

// Publish adds the table's newly filled pages to the prefix cache. computed is every token whose keys and values are in it.
func (p *Pool) Publish(t *Table, computed []int32) {
	for ; (t.full+1)*p.pageLen <= len(computed); t.full++ {
		t.last = p.hash(t.last, computed[t.full*p.pageLen:])
		p.full.publish(t.Pages[t.full], t.last, false)
		p.publishWindow(t, t.full, t.last)
	}
}

// Release empties the table. Its published pages stay in the cache until their room is needed.
func (p *Pool) Release(t *Table) {
	// Last page first: a page is useless without those before it, so it should be evicted before them.
	for _, id := range slices.Backward(t.Pages) {
		p.full.drop(id)
	}
	for p.full.idle.len > p.maxIdle {
		p.full.evict(p.full.idle.first())
	}
	p.releaseWindow(t)
	*t = Table{Pages: t.Pages[:0], WindowPages: t.WindowPages[:0]}
}

// hash returns the key of the page that starts with tokens and follows the page previous.
func (p *Pool) hash(previous key, tokens []int32) key {
	b := append(p.scratch, previous[:]...)
	for _, token := range tokens[:p.pageLen] {
		b = binary.LittleEndian.AppendUint32(b, uint32(token))
	}
	return sha256.Sum256(b)
}
