package earley

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/grammar/internal/lexeme"
	"github.com/lockstep/lockstep/grammar/internal/refusal"
)

// A State is all that the parser knows after some bytes. Its fields must not be changed.
type State struct {
	Threads  []Thread       // the lexemes under way, in order
	Complete bool           // the bytes are a whole match
	Next     lexeme.ByteSet // holds every byte that can follow, and maybe others

	labels []byte // the steps that are known so far
	steps  []step
	era    int // of the parser's tables, when it was put in them
}

// A step is where a byte leads.
type step struct {
	target   *State
	finished *itemSet // whose closure it includes, if any
	cost     memoCost // without that closure
}

// A Thread is a lexeme under way, and the places in the grammar that wait for its end.
type Thread struct {
	Lexeme *lexeme.Lexeme
	At     lexeme.State
	then   *itemSet
	text   string // the lexeme's bytes so far, if an edge recalls them
}

// Recalls reports whether what follows the thread depends on its text.
func (t Thread) Recalls() bool { return t.then.recalls }

// Text returns the lexeme's bytes so far, if the thread recalls them.
func (t Thread) Text() string { return t.text }

// Last reports that the text must end with the thread's lexeme. It may miss cases.
func (t Thread) Last() bool {
	return len(t.then.items) == 1 && t.then.items[0].node == End && t.then.items[0].origin == outside
}

// A Parser holds the states of one network. It is not safe for concurrent use.
type Parser struct {
	// Budget is what the methods spend. They raise a refusal if it runs out, which leaves the parser usable.
	// They spend the same whatever is cached: see memoCost.
	Budget refusal.Budget
	// Compiling is what lazy nodes spend to make their edges.
	Compiling *refusal.Budget

	root     *Node
	start    *State
	states   table[*State]
	sets     table[*itemSet]
	expanded []*Node // the lazy nodes that have their edges
	size     int     // roughly the bytes that the two tables hold
	nodeSize int     // and those edges
	lastID   uint64
	job      int // counts the calls of Begin
	era      int // and those of Forget
	work     workspace
}

// NewParser returns a parser for the rule that starts at root.
func NewParser(compiling *refusal.Budget, root *Node) *Parser {
	return &Parser{Compiling: compiling, root: root, states: table[*State]{}, sets: table[*itemSet]{}}
}

// Size returns roughly how many bytes Forget and ForgetNodes would free.
func (p *Parser) Size() (states, nodes int) { return p.size, p.nodeSize }

// Forget drops the states that are cached. States that callers hold stay valid, and [Parser.Adopt] makes them as good as new.
func (p *Parser) Forget() {
	for _, s := range p.states {
		s.labels, s.steps = nil, nil
	}
	for _, set := range p.sets {
		set.after = nil
	}
	p.start, p.states, p.sets, p.size = nil, table[*State]{}, table[*itemSet]{}, 0
	p.era++
}

// ForgetNodes drops the edges of lazy nodes, and follows Forget. The nodes that are made anew are not those that held states know,
// so a job may then cost somewhat more.
func (p *Parser) ForgetNodes() {
	for _, n := range p.expanded {
		n.edges = nil
	}
	p.expanded, p.nodeSize = nil, 0
}

// Start returns the state before the first byte.
func (p *Parser) Start() *State {
	if p.start == nil {
		p.start = p.close([]item{{node: p.root, origin: outside}})
	}
	return p.start
}

// After returns the state that follows if a thread's lexeme ends now, whatever its text was.
func (p *Parser) After(t Thread) *State {
	set := t.then
	if set.after == nil {
		before := p.Budget.Left
		set.after = p.close(set.items)
		set.cost = memoCost{before - p.Budget.Left, p.job}
	}
	p.charge(&set.cost)
	return set.after
}

// Steps is Step for several bytes.
func (p *Parser) Steps(s *State, text []byte) *State {
	for i := 0; i < len(text) && s != nil; i++ {
		s = p.Step(s, text[i])
	}
	return s
}

// Token is Steps for the bytes of a token, which may be none. The threads of the lexemes that are tokens take it whole, if
// it matches.
func (p *Parser) Token(s *State, piece []byte, matches func(lexeme.Token) bool) (spelled *State) {
	if len(piece) > 0 {
		spelled = p.Steps(s, piece)
	}
	var finished []*itemSet
	for _, t := range s.Threads {
		if t.Lexeme.Token != nil && matches(*t.Lexeme.Token) {
			finished = append(finished, t.then)
		}
	}
	if finished == nil {
		return spelled
	}
	after := p.After(Thread{then: p.union(finished)})
	if spelled == nil {
		return after
	}
	return p.state(slices.Concat(spelled.Threads, after.Threads), spelled.Complete || after.Complete)
}

// Step returns the state after a byte, or nil if no match goes on that way.
func (p *Parser) Step(s *State, b byte) *State {
	if !s.Next.Has(b) {
		return nil
	}
	if i := bytes.IndexByte(s.labels, b); i >= 0 {
		known := &s.steps[i]
		if p.charge(&known.cost) && known.finished != nil {
			p.After(Thread{then: known.finished})
		}
		return known.target
	}
	made := p.step(s, b)
	s.labels, s.steps = append(s.labels, b), append(s.steps, made)
	p.size += 40
	return made.target
}

func (p *Parser) step(s *State, b byte) (made step) {
	before := p.Budget.Left
	p.Budget.Spend(len(s.Threads))
	threads, finished := p.work.stepped[:0], p.work.finished[:0]
	for _, t := range s.Threads {
		var allowed bool
		if t.At, allowed = t.Lexeme.Step(t.At, b); !allowed {
			continue
		}
		if t.Recalls() {
			t.text += string([]byte{b})
			p.size += len(t.text)
		}
		if t.Lexeme.Accepts(t.At) {
			finished = append(finished, p.recall(t))
		}
		if !t.Lexeme.Spent(t.At) {
			threads = append(threads, t)
		}
	}
	p.work.stepped, p.work.finished = threads, finished
	if len(finished) > 0 {
		made.finished = p.union(finished) // of all together, so that they share the rules that they call
		left := p.Budget.Left
		made.target = p.After(Thread{then: made.finished})
		before -= left - p.Budget.Left
	}
	if after := made.target; len(threads) > 0 && after != nil {
		made.target = p.state(append(threads, after.Threads...), after.Complete)
	} else if len(threads) > 0 {
		made.target = p.state(threads, false)
	}
	made.cost = memoCost{before - p.Budget.Left, p.job}
	return made
}

// recall returns the items that follow a finished thread, given its text.
func (p *Parser) recall(t Thread) *itemSet {
	if !t.Recalls() {
		return t.then
	}
	items := slices.Clone(t.then.items)
	for i, it := range items {
		if it.via != nil {
			items[i].node, items[i].via = it.via.Recall(t.text), nil
		}
	}
	return p.set(items)
}

func compareThreads(a, b Thread) int {
	if a.Lexeme != b.Lexeme {
		return cmp.Compare(a.Lexeme.ID, b.Lexeme.ID)
	}
	a1, a2 := a.At.Key()
	b1, b2 := b.At.Key()
	return cmp.Or(cmp.Compare(a1, b1), cmp.Compare(a2, b2), strings.Compare(a.text, b.text))
}

// state returns the shared state with the given threads, which it may reorder and does not keep.
func (p *Parser) state(threads []Thread, complete bool) *State {
	p.Budget.Spend(objectCost + len(threads))
	slices.SortFunc(threads, compareThreads)
	merged := threads[:0]
	for rest := threads; len(rest) > 0; {
		t, alike := rest[0], p.work.alike[:0]
		for ; len(rest) > 0 && compareThreads(t, rest[0]) == 0; rest = rest[1:] {
			alike = append(alike, rest[0].then)
		}
		t.then, p.work.alike = p.union(alike), alike
		merged = append(merged, t)
	}
	var hash uint64
	for _, t := range merged {
		k1, k2 := t.At.Key()
		hash = mix(hash, t.Lexeme.ID, k1, k2, t.then.id, hashText(t.text))
	}
	return p.states.share(hash, func(s *State) bool {
		return s.Complete == complete && slices.Equal(s.Threads, merged)
	}, func() *State {
		s := &State{Threads: slices.Clone(merged), Complete: complete, era: p.era}
		for _, t := range merged {
			t.Lexeme.AddNext(t.At, &s.Next)
		}
		p.size += 160 + 48*len(merged)
		return s
	})
}
