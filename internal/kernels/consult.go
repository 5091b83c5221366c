package kernels

import (
	"math"

	"github.com/lockstep/lockstep/internal/kernels/exact"
)

// Bounds of a mixture of experts.
const (
	MaxExperts     = 1024
	MaxExpertsUsed = 32
	ExpertRowsStep = 32 // an expert's matrices have a multiple of this many rows
)

// Experts is a mixture of gated feed-forward networks. Each matrix is all the experts' stacked.
type Experts struct {
	Count, Used int
	Gate, Up    Matrix // [Count*hidden, width]
	Down        Matrix // [Count*width, hidden]
	Function    Function
	Factors     Buffer // [1, Count] multiplies each expert's weight

	// Scratch, with a row for each of a batch's choices.
	Hidden Buffer // [Limits.Rows*Used, hidden]
	Out    Buffer // [Limits.Rows*Used, width]
}

// A Choice is an expert, and the weight of its answer.
type Choice struct {
	Expert int
	Weight float32
}

// Route fills chosen with the experts that have the best scores, in ascending order. A tie goes to the lower number, and
// NaN beats all, so that a fault reaches the logits. The weights are the softmax of their scores, times their factors.
func Route(chosen []Choice, scores, factors []float32) {
	rank := func(score float32) float32 {
		if math.IsNaN(float64(score)) {
			return float32(math.Inf(1))
		}
		return score
	}
	worst := 0 // of those so far
	for e, score := range scores {
		if e >= len(chosen) {
			if rank(score) <= chosen[worst].Weight {
				continue
			}
			copy(chosen[worst:], chosen[worst+1:])
		}
		last := min(e, len(chosen)-1)
		chosen[last], worst = Choice{e, rank(score)}, 0
		for i, c := range chosen[:last+1] {
			if c.Weight <= chosen[worst].Weight {
				worst = i
			}
		}
	}

	best, sum := chosen[0].Weight, float32(0)
	for _, c := range chosen {
		best = max(best, c.Weight)
	}
	for i, c := range chosen {
		chosen[i].Weight = exact.Exp(c.Weight - best)
		sum += chosen[i].Weight
	}
	for i, c := range chosen {
		chosen[i].Weight = c.Weight / sum * factors[c.Expert]
	}
}
