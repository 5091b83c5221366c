//go:build amd64 || arm64

package cpu

import (
	"cmp"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

// A measure is what a running sum adds up along the ranking: weights, or tokens if invTemp is 0.
type measure struct{ best, invTemp float32 }

// sum adds up a list. To be counted, it must hold no -Inf.
func (m measure) sum(l logitList) uint64 {
	if m.invTemp == 0 {
		return uint64(len(l))
	}
	return l.weigh(m.best, m.invTemp)
}

// leastLogit returns the lowest logit that weighs at least so much, which is from 1 to the full weight.
func (m measure) leastLogit(weight uint64) float32 {
	const weightless = 28 // exp(-28) * 2^40 is below 1
	light, heavy := m.best-weightless/m.invTemp, m.best
	if exact.Weight(light, m.best, m.invTemp) >= weight {
		return light // best is so large that the subtraction rounded up
	}
	for above(light) < heavy {
		if middle := between(light, heavy); exact.Weight(middle, m.best, m.invTemp) >= weight {
			heavy = middle
		} else {
			light = middle
		}
	}
	return heavy
}

// between returns a logit above low and at most high, near their middle. It is high only if they are neighbours.
func between(low, high float32) float32 {
	return max(float32((float64(low)+float64(high))/2), above(low))
}

// A place in the ranking follows every larger logit, and n of the tokens that have this one, lowest id first.
type place struct {
	logit float32
	ties  int
}

// A searcher finds places without sorting. It compares and adds whole vectors of logits, and leaves their tokens to be
// looked up at the end.
type searcher struct{ band, spare, upper logitList }

// cross returns the first place at which the running sum reaches goal, which is above 0, or else the end of the list.
func (s *searcher) cross(l logitList, m measure, goal uint64) place {
	band, goal := s.descend(l, m, goal)
	if band == nil {
		return place{logit: minusInf}
	}
	// Halve the band's range, and keep the half in which the goal is reached, until all that is left is ties.
	for spare := s.spare; ; {
		low, high := band.extent()
		if low == high {
			each := m.sum(band) / uint64(len(band))
			return place{high, int((goal + each - 1) / each)}
		}
		middle := between(low, high)
		upper := band.keep(spare, middle, high)
		if sum := m.sum(upper); sum >= goal {
			band, spare = upper, band
		} else {
			band, goal = band.keep(band, low, below(middle)), goal-sum
		}
	}
}

// descend takes bands of logits from the best down, and returns the one in which the goal is reached, with what is left
// of the goal. In a peaked row that is the first or second band, and it holds a few tokens.
func (s *searcher) descend(l logitList, m measure, goal uint64) (logitList, uint64) {
	const bands, width = 10, 3 // the weights fall by e^width across a band; the last takes all that is left
	high := m.best
	for i := 1; i <= bands; i++ {
		low := float32(-math.MaxFloat32)
		if i < bands {
			low = m.best - float32(i*width)/cmp.Or(m.invTemp, 1)
		}
		band := l.keep(s.band, low, high)
		sum := m.sum(band)
		if sum >= goal {
			return band, goal
		}
		high, goal = below(low), goal-sum
	}
	return nil, 0
}

// cut returns the logits up to a place, stored in room.
func (l logitList) cut(room logitList, p place) logitList {
	return l.keep(room, above(p.logit), plusInf).grow(p.logit, p.ties)
}

// lookupStep is the number of tokens that a lookup passes over with one vector test.
const lookupStep = 8 * sampleStep

// token returns the last token up to a place, given the whole row.
func (s *searcher) token(row logitList, p place) int32 {
	for first := 0; ; first += lookupStep {
		part := row[first:min(first+lookupStep, len(row))]
		if n := len(part.keep(s.band, p.logit, p.logit)); n < p.ties {
			p.ties -= n
			continue
		}
		for i, z := range part {
			if z == p.logit {
				if p.ties--; p.ties == 0 {
					return int32(first + i)
				}
			}
		}
	}
}

// tokens appends to list all the tokens up to a place, in rank order, given the whole row.
func (s *searcher) tokens(list []kernels.Candidate, row logitList, p place) []kernels.Candidate {
	for first := 0; first < len(row); first += lookupStep {
		part := row[first:min(first+lookupStep, len(row))]
		if len(part.keep(s.band, max(p.logit, -math.MaxFloat32), plusInf)) == 0 {
			continue
		}
		for i, z := range part {
			if z == p.logit {
				p.ties--
			}
			if z > p.logit || z == p.logit && p.ties >= 0 {
				list = append(list, kernels.Candidate{Token: int32(first + i), Logit: z + 0}) // -0 becomes +0
			}
		}
	}
	slices.SortStableFunc(list, func(a, b kernels.Candidate) int { return cmp.Compare(b.Logit, a.Logit) })
	return list
}
