package automaton

import "github.com/lockstep/lockstep/internal/constraint/refusal"

// Lengths knows, for each state of a DFA, the exact numbers of characters after which it can accept.
//
// The set of states that accept after k+1 characters follows from the set for k, so the sets repeat sooner or later.
// That is how a length of a million costs no more than a length of ten.
type Lengths struct {
	sets []string // sets[k][q] is 1 if state q can accept after k characters
	loop int      // the set that follows the last
}

// NewLengths returns a table that answers for any lower limit up to least.
func NewLengths(budget *refusal.Budget, d *DFA, least int) *Lengths {
	l := &Lengths{}
	set := make([]byte, d.States())
	for q := range set {
		if d.Accepts(int32(q)) {
			set[q] = 1
		}
	}
	// A text that is States longer than it must be has a cycle to spare, so longer ones need no set.
	for seen := map[string]int{}; len(l.sets) <= least+d.States(); {
		budget.Spend(1 + (len(d.edges)+len(set))/8)
		previous := string(set)
		if k, again := seen[previous]; again {
			l.loop = k
			return l
		}
		seen[previous], l.sets = len(l.sets), append(l.sets, previous)
		for q := range set {
			set[q] = 0
			for _, e := range d.Edges(int32(q)) {
				set[q] |= previous[e.To]
			}
		}
	}
	l.loop = len(l.sets)
	return l
}

// Within reports whether a state can accept after some number of characters from least to most.
func (l *Lengths) Within(q int32, least, most int) bool {
	period := len(l.sets) - l.loop
	for k := least; k <= most && k < max(least, l.loop)+period; k++ {
		i := k
		if k >= l.loop {
			i = l.loop + (k-l.loop)%period
		}
		if l.sets[i][q] == 1 {
			return true
		}
	}
	return false
}

// HasMany reports whether d is found to match at least n texts whose lengths run from least to most.
func (d *DFA) HasMany(budget *refusal.Budget, n, least, most int) bool {
	if d.Empty() {
		return false
	}
	const horizon = 64
	total, ways := 0, map[int32]int{0: 1} // how many texts of this length lead to each state
	for length := 0; length <= min(most, least+d.States()+horizon) && total < n && len(ways) > 0; length++ {
		next := map[int32]int{}
		for q, count := range ways {
			if length >= least && d.Accepts(q) {
				total += count
			}
			budget.Spend(1 + len(d.Edges(q)))
			for _, e := range d.Edges(q) {
				next[e.To] = min(n, next[e.To]+count*int(e.Hi-e.Lo+1))
			}
		}
		ways = next
	}
	return total >= n
}
