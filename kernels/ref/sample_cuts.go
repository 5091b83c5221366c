package ref

import (
	"cmp"
	"slices"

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
	{"top-n-sigma", topNSigma},
	{"top-k", topK},
	{"typical", typical},
	{"top-p", topP},
	{"min-p", minP},
	{"xtc", xtc},
}

// topNSigma (Tang et al., 2024) keeps the logits within n standard deviations of the best.
func topNSigma(s *sequence, c candidates) (from, to int) {
	if s.TopNSigma == 0 {
		return 0, len(c.logits)
	}
	var m exact.Moments
	for _, logit := range c.logits {
		m.Add(logit, c.logits[0])
	}
	return 0, atLeast(c.logits, m.Floor(c.logits[0], s.TopNSigma))
}

func topK(s *sequence, c candidates) (from, to int) {
	if s.TopK == 0 {
		return 0, len(c.logits)
	}
	return 0, min(len(c.logits), s.TopK)
}

// typical is locally typical sampling (Meister et al., 2023). It takes the tokens whose -log p is nearest the entropy until they hold
// more than a share p of the weight, and then any that are just as near.
func typical(s *sequence, c candidates) (from, to int) {
	if s.Typical == 0 {
		return 0, len(c.logits)
	}
	depth := func(rank int) float32 { return exact.Depth(c.logits[rank], c.logits[0], s.CutInvTemp()) }
	surprise, nearest := uint64(0), make([]int, len(c.logits))
	for rank := range c.logits {
		surprise, nearest[rank] = surprise+exact.Surprise(depth(rank)), rank
	}
	total := sum(c.weights)
	mean := exact.MeanDepth(surprise, total)
	distance := func(rank int) float32 { return max(depth(rank)-mean, mean-depth(rank)) }
	slices.SortFunc(nearest, func(a, b int) int { return cmp.Compare(distance(a), distance(b)) })

	n, held := 0, uint64(0)
	for held <= exact.Nucleus(total, s.Typical) || n < len(nearest) && distance(nearest[n]) == distance(nearest[n-1]) {
		n, held = n+1, held+c.weights[nearest[n]]
	}
	return slices.Min(nearest[:n]), slices.Max(nearest[:n]) + 1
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

// xtc ("exclude top choices") now and then drops all but the last of the tokens whose probability reaches a threshold.
func xtc(s *sequence, c candidates) (from, to int) {
	if !exact.Coin(s.XTCChance, s.Seed, s.Sample, len(s.Generated)) {
		return 0, len(c.logits)
	}
	choices := atLeast(c.weights, max(1, exact.Nucleus(sum(c.weights), s.XTCThreshold)))
	return max(0, choices-1), len(c.logits)
}

// atLeast counts the leading values that reach a floor.
func atLeast[T float32 | uint64](descending []T, floor T) int {
	n := 0
	for n < len(descending) && descending[n] >= floor {
		n++
	}
	return n
}
