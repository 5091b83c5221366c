package ref

import (
	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

// candidates are the tokens that the cuts so far have kept, best first. There is always one.
type candidates struct {
	logits  []float32
	weights []uint64 // their softmax before the division: the first weighs kernels.FullWeight
}

// cuts are in llama.cpp's order, and each is named for its setting. It keeps the candidates from:to, which are all if it is off.
var cuts = []struct {
	name string
	keep func(s *sequence, c candidates) (from, to int)
}{
	{"top-k", topK},
	{"top-p", topP},
	{"min-p", minP},
}

func topK(s *sequence, c candidates) (from, to int) {
	if s.TopK == 0 {
		return 0, len(c.logits)
	}
	return 0, min(len(c.logits), s.TopK)
}

// topP is nucleus sampling (Holtzman et al., 2020): the fewest best tokens that hold a share p of the weight.
func topP(s *sequence, c candidates) (from, to int) {
	if s.TopP >= kernels.FullShare {
		return 0, len(c.logits)
	}
	return 0, 1 + reach(c.weights, exact.Nucleus(sum(c.weights), s.TopP))
}

// minP (Nguyen et al., 2024) keeps the tokens that are at least p times as likely as the best.
func minP(s *sequence, c candidates) (from, to int) { return 0, atLeast(c.weights, s.MinP) }

// atLeast counts the leading values that reach a floor.
func atLeast[T float32 | uint64](descending []T, floor T) int {
	n := 0
	for n < len(descending) && descending[n] >= floor {
		n++
	}
	return n
}
