package earley

import (
	"math"
	"slices"

	"github.com/lockstep/lockstep/grammar/internal/refusal"
)

// A memoCost is what a cached result cost to work out. Each job that uses the result pays that once, just as if it had found the caches
// empty. So whether a job runs out of steps does not depend on what others have left there.
type memoCost struct {
	steps int
	paid  int // the last job that did
}

// Begin starts a job.
func (p *Parser) Begin(budget refusal.Budget) { p.Budget, p.job = budget, p.job+1 }

// charge reports whether the job had yet to pay for a cached result.
func (p *Parser) charge(c *memoCost) bool {
	if c.paid == p.job {
		return false
	}
	p.Budget.Spend(c.steps)
	c.paid = p.job
	return true
}

// Adopt returns the shared state that equals one from before Forget. Without it, equal sets would count as different, and a job's
// cost would depend on when the caches were emptied. It spends nothing, and adds nothing that Forget could free.
func (p *Parser) Adopt(s *State) *State {
	if s.era == p.era {
		return s
	}
	budget, size := p.Budget, p.size
	defer func() { p.Budget, p.size = budget, size }()
	p.Budget.Left = math.MaxInt
	adopted, threads := map[*itemSet]*itemSet{}, slices.Clone(s.Threads)
	for i, t := range threads {
		threads[i].then = p.adopt(t.then, adopted)
	}
	return p.state(threads, s.Complete)
}

// adopt goes by a stack of its own, since origins nest as deep as the text does.
func (p *Parser) adopt(root *itemSet, adopted map[*itemSet]*itemSet) *itemSet {
	var items []item
	for stack := []*itemSet{root}; len(stack) > 0; {
		set, depth := stack[len(stack)-1], len(stack)
		if adopted[set] != nil {
			stack = stack[:depth-1]
			continue
		}
		items = append(items[:0], set.items...)
		for i, it := range items {
			if it.origin == nil || it.origin == outside {
				continue
			} else if items[i].origin = adopted[it.origin]; items[i].origin == nil {
				stack = append(stack, it.origin)
			}
		}
		if len(stack) == depth {
			adopted[set] = p.set(items)
		}
	}
	return adopted[root]
}
