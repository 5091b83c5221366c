package penalty

import (
	"cmp"
	"slices"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

// A Repeat is a token that would extend a repeat, with what DRY takes from its logit. The CUDA kernel has the same struct.
type Repeat struct {
	Token   int32
	Penalty float32
}

// A Matcher finds repeats in time linear in DRY's window. They depend on the tokens alone, and not on the logits.
type Matcher struct {
	matches []int32 // [k] is how many tokens match the end of the text, going back from k tokens before its end
	longest []int32 // by token: 1 + its longest repeat; zeros between calls
	repeats []Repeat
}

// Find returns the repeats in order of token. They are valid until the next call.
func (m *Matcher) Find(vocab int, d *kernels.DRY, history []int32) []Repeat {
	recent := history[max(0, len(history)-d.LastN):]
	if d.Multiplier == 0 || len(recent) <= d.Allowed {
		return nil
	}
	if m.longest == nil {
		m.longest, m.repeats = make([]int32, vocab), make([]Repeat, 0, vocab)
	}
	limit, found := sinceBreaker(recent, d.Breakers), m.repeats[:0]
	if limit < d.Allowed {
		return nil
	}
	for k, n := range m.match(recent)[1:] {
		if n := min(int(n), limit); n >= d.Allowed {
			token := recent[len(recent)-1-k]
			if m.longest[token] == 0 {
				found = append(found, Repeat{Token: token})
			}
			m.longest[token] = max(m.longest[token], int32(1+n))
		}
	}
	slices.SortFunc(found, func(a, b Repeat) int { return cmp.Compare(a.Token, b.Token) })

	repeats := found[:0]
	for _, r := range found {
		if !slices.ContainsFunc(startingWith(r.Token, d.Breakers), func(b kernels.Breaker) bool { return len(b.Tail) == 0 }) {
			repeats = append(repeats, Repeat{r.Token, exact.DRYPenalty(d.Multiplier, d.Base, int(m.longest[r.Token])-1-d.Allowed)})
		}
		m.longest[r.Token] = 0
	}
	return repeats
}

// match is the Z-algorithm (Gusfield, 1997), run backwards from the last token.
func (m *Matcher) match(tokens []int32) []int32 {
	m.matches = slices.Grow(m.matches[:0], len(tokens))[:len(tokens)]
	z, last := m.matches, len(tokens)-1
	for k, from, to := 1, 0, 0; k <= last; k++ { // from:to is the match that reaches furthest
		n := 0
		if k < to {
			n = min(int(z[k-from]), to-k)
		}
		for k+n <= last && tokens[last-n] == tokens[last-k-n] {
			n++
		}
		z[k] = int32(n)
		if k+n > to {
			from, to = k, k+n
		}
	}
	return z
}

// sinceBreaker counts the tokens after the last breaker, or all if there is none.
func sinceBreaker(tokens []int32, breakers []kernels.Breaker) int {
	for at := len(tokens) - 1; at >= 0 && len(breakers) > 0; at-- {
		rest, longest := tokens[at+1:], -1
		for _, b := range startingWith(tokens[at], breakers) {
			if slices.Equal(b.Tail, rest[:min(len(b.Tail), len(rest))]) {
				longest = max(longest, len(b.Tail))
			}
		}
		if longest >= 0 {
			return len(rest) - longest
		}
	}
	return len(tokens)
}

func startingWith(token int32, breakers []kernels.Breaker) []kernels.Breaker {
	from, _ := slices.BinarySearchFunc(breakers, token, func(b kernels.Breaker, token int32) int { return cmp.Compare(b.Head, token) })
	to := from
	for to < len(breakers) && breakers[to].Head == token {
		to++
	}
	return breakers[from:to]
}

// Subtract applies the repeats to a row of logits.
func Subtract(logits []float32, repeats []Repeat) {
	for _, r := range repeats {
		logits[r.Token] -= r.Penalty
	}
}
