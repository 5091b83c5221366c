package ref

import (
	"slices"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

// dry penalizes each token that would extend a repeat: one that has followed the text's last few tokens before.
func dry(z []float32, d *kernels.DRY, history []int32) {
	recent := history[max(0, len(history)-d.LastN):]
	limit, longest := sinceBreaker(recent, d.Breakers), map[int32]int{}
	for at := 1; at < len(recent); at++ {
		n := 0 // the tokens before recent[at] that match the end of the text
		for n < min(at, limit) && recent[at-1-n] == recent[len(recent)-1-n] {
			n++
		}
		if n >= d.Allowed {
			longest[recent[at]] = max(longest[recent[at]], n)
		}
	}
	for token, n := range longest {
		if !slices.ContainsFunc(d.Breakers, func(b kernels.Breaker) bool { return b.Head == token && len(b.Tail) == 0 }) {
			z[token] -= exact.DRYPenalty(d.Multiplier, d.Base, n-d.Allowed)
		}
	}
}

// sinceBreaker counts the tokens after the breaker that starts last, and the longest if several do. With none, it counts all.
func sinceBreaker(tokens []int32, breakers []kernels.Breaker) int {
	for at, token := range slices.Backward(tokens) {
		rest, longest := tokens[at+1:], -1
		for _, b := range breakers {
			if b.Head == token && len(b.Tail) <= len(rest) && slices.Equal(b.Tail, rest[:len(b.Tail)]) {
				longest = max(longest, len(b.Tail))
			}
		}
		if longest >= 0 {
			return len(rest) - longest
		}
	}
	return len(tokens)
}
