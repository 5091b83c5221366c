package earley

import (
	"cmp"
	"slices"

	"github.com/lockstep/lockstep/grammar/internal/lexeme"
)

// An item is a place in the grammar, and the way back from it: at End, the callers of rule in origin go on.
type item struct {
	node   *Node
	rule   *Node
	origin *itemSet // nil for the set that is being built, or that the item is in
	calls  *Node    // of a caller: the rule that must end before it goes on at node
	via    *Edge    // the edge that led here, while its Recall is still to be asked
}

// An itemSet is either the items that wait for a lexeme, or the callers at one position of the text.
type itemSet struct {
	id      uint64
	items   []item
	recalls bool
	after   *State   // the closure of the items, once known
	cost    memoCost // for that
}

// outside is the origin of the whole text.
var outside = &itemSet{}

// What things take from the budget, where trying a byte takes one step.
const (
	itemCost   = 8
	objectCost = 32
)

// A workspace is memory that is used again by each step.
type workspace struct {
	stepped, started []Thread
	queue, callers   []item
	batch, joined    []item
	finished, alike  []*itemSet
	empty, pairs     int // the rules that have ended where they began, and those times the callers
	reads            []read
	seen             map[item]struct{}
}

// A read is an item that waits for a lexeme.
type read struct {
	lexeme *lexeme.Lexeme
	item
}

// close is Earley's prediction and completion: it follows the items until each waits for a lexeme.
func (p *Parser) close(items []item) *State {
	w := &p.work
	if w.seen == nil || len(w.queue) > 64 { // clearing a large map is slow
		w.seen = map[item]struct{}{}
	}
	clear(w.seen)
	w.queue, w.callers, w.reads = w.queue[:0], w.callers[:0], w.reads[:0]
	w.empty, w.pairs = 0, 0
	for _, it := range items {
		p.reach(it.node, it.rule, it.origin)
	}
	complete := false
	for i := 0; i < len(w.queue); i++ {
		switch it := w.queue[i]; {
		case it.node != End:
			p.predict(it)
		case it.origin == outside:
			complete = true
		default:
			p.resume(it)
		}
	}
	return p.state(p.threads(p.set(w.callers)), complete)
}

func (p *Parser) reach(node, rule *Node, origin *itemSet) {
	p.Budget.Spend(itemCost)
	p.queue(node, rule, origin)
}

func (p *Parser) queue(node, rule *Node, origin *itemSet) {
	it := item{node: node, rule: rule, origin: origin}
	if _, seen := p.work.seen[it]; !seen {
		p.work.seen[it] = struct{}{}
		p.work.queue = append(p.work.queue, it)
	}
}

func (p *Parser) predict(it item) {
	w := &p.work
	edges := p.out(it.node)
	for i, e := range edges {
		next := item{node: e.To, rule: it.rule, origin: it.origin}
		switch {
		case e.Read != nil:
			if e.Recall != nil {
				next.via = &edges[i]
			}
			w.reads = append(w.reads, read{e.Read, next})
			if !e.Read.Accepts(e.Read.Start()) {
				continue
			}
		case e.Call != nil && e.To == End:
			next.node = e.Call
		case e.Call != nil:
			next.calls = e.Call
			w.callers = append(w.callers, next)
			p.reach(e.Call, e.Call, nil)
			p.countPairs()
			if _, endedEmpty := w.seen[item{node: End, rule: e.Call}]; endedEmpty {
				p.queue(next.node, next.rule, next.origin)
			}
			continue
		}
		p.reach(next.node, next.rule, next.origin)
	}
}

// resume lets the callers of a rule that has ended go on.
func (p *Parser) resume(ended item) {
	if ended.origin == nil {
		p.work.empty++
		p.countPairs()
		for _, caller := range p.work.callers {
			if caller.calls == ended.rule {
				p.queue(caller.node, caller.rule, caller.origin)
			}
		}
		return
	}
	p.Budget.Spend(len(ended.origin.items) / 4)
	for _, caller := range ended.origin.items {
		if caller.calls == ended.rule {
			p.reach(caller.node, caller.rule, cmp.Or(caller.origin, ended.origin))
		}
	}
}

// countPairs pays for matching empty rules with their callers. The sum is the same whichever of the two came first.
func (p *Parser) countPairs() {
	w := &p.work
	pairs := w.empty * len(w.callers)
	p.Budget.Spend(pairs/4 - w.pairs/4)
	w.pairs = pairs
}

// threads starts one thread for each lexeme that the closure reads.
func (p *Parser) threads(here *itemSet) []Thread {
	w := &p.work
	slices.SortFunc(w.reads, func(a, b read) int { return cmp.Compare(a.lexeme.ID, b.lexeme.ID) })
	w.started, w.batch = w.started[:0], w.batch[:0]
	for i, r := range w.reads {
		r.origin = cmp.Or(r.origin, here)
		w.batch = append(w.batch, r.item)
		if i+1 == len(w.reads) || w.reads[i+1].lexeme != r.lexeme {
			w.started = append(w.started, Thread{Lexeme: r.lexeme, At: r.lexeme.Start(), then: p.set(w.batch)})
			w.batch = w.batch[:0]
		}
	}
	return w.started
}

// union joins one or more sets.
func (p *Parser) union(sets []*itemSet) *itemSet {
	if !slices.ContainsFunc(sets[1:], func(s *itemSet) bool { return s != sets[0] }) {
		return sets[0]
	}
	w := &p.work
	w.joined = w.joined[:0]
	for _, s := range sets {
		w.joined = append(w.joined, s.items...)
	}
	return p.set(w.joined)
}

func (it item) key() (key [4]uint64) {
	for i, n := range [...]*Node{it.calls, it.node, it.rule} {
		if n != nil {
			key[i] = n.id
		}
	}
	if it.origin != nil {
		key[3] = it.origin.id + 1
	}
	return key
}

// set returns the shared set of the given items, which it may reorder and does not keep.
func (p *Parser) set(items []item) *itemSet {
	p.Budget.Spend(objectCost + itemCost*len(items))
	slices.SortFunc(items, func(a, b item) int {
		keyA, keyB := a.key(), b.key()
		return cmp.Or(slices.Compare(keyA[:], keyB[:]), a.node.rank-b.node.rank)
	})
	items = slices.CompactFunc(items, func(a, b item) bool {
		return a.node.id == b.node.id && a.rule == b.rule && a.origin == b.origin && a.calls == b.calls && a.via == b.via
	})
	var hash uint64
	for _, it := range items {
		key := it.key()
		hash = mix(hash+uint64(it.node.rank), key[:]...)
	}
	return p.sets.share(hash, func(s *itemSet) bool { return slices.Equal(s.items, items) }, func() *itemSet {
		p.lastID++
		p.size += 120 + 40*len(items)
		recalls := slices.ContainsFunc(items, func(it item) bool { return it.via != nil })
		return &itemSet{id: p.lastID, items: slices.Clone(items), recalls: recalls}
	})
}
