//go:build amd64 || arm64

package cpu

import (
	"math"
	"sort"

	"github.com/lockstep/lockstep/internal/exact"
)

// A centre is where typical sampling starts: the mean depth. The tokens within some radius of it are a band of logits.
type centre struct {
	measure
	depth float32
}

// offset is negative above the centre, and its size is the distance.
func (c centre) offset(logit float32) float32 { return exact.Depth(logit, c.best, c.invTemp) - c.depth }

// band returns the lowest and the highest logit within a radius.
func (c centre) band(radius float32) (low, high float32) {
	low = lowest(c.best, func(z float32) bool { return c.offset(z) <= radius })
	if -c.offset(c.best) <= radius {
		return low, c.best
	}
	return low, below(lowest(c.best, func(z float32) bool { return -c.offset(z) > radius }))
}

// lowest bisects the finite floats for the first that passes a test. All from there up to high do.
func lowest(high float32, passes func(float32) bool) float32 {
	// This maps a float's bits to integers in the floats' order, and back.
	flip := func(bits int32) int32 { return bits ^ int32(uint32(bits>>31)>>1) }
	first := int(flip(int32(math.Float32bits(-math.MaxFloat32))))
	at := func(i int) float32 { return math.Float32frombits(uint32(flip(int32(first + i)))) }
	return at(sort.Search(int(flip(int32(math.Float32bits(high))))-first, func(i int) bool { return passes(at(i)) }))
}

// typical returns the band with the least radius that holds more than a share of the list's weight. It searches as cross does,
// with a list for each side of the centre.
func (s *searcher) typical(l logitList, m measure, share uint64) (low, high float32) {
	total := m.sum(l)
	c, goal := centre{m, exact.MeanDepth(l.surprise(m.best, m.invTemp), total)}, exact.Nucleus(total, share)+1

	var near logitList
	for radius := float32(1); len(near) == 0 || m.sum(near) < goal; radius *= 2 {
		low, high = c.band(radius)
		near = l.keep(s.band, low, high)
	}
	middle, _ := c.band(0)
	upper := near.keep(s.upper, middle, plusInf)
	lower := near.keep(near, low, below(middle))
	for {
		nearest, furthest := c.distances(upper, lower)
		if nearest == furthest {
			return c.band(nearest)
		}
		low, high = c.band(below(between(nearest, furthest)))
		if sum := m.sum(upper.keep(s.spare, low, high)) + m.sum(lower.keep(s.spare, low, high)); sum >= goal {
			upper, lower = upper.keep(upper, low, high), lower.keep(lower, low, high)
		} else {
			upper, lower, goal = upper.keep(upper, above(high), plusInf), lower.keep(lower, -math.MaxFloat32, below(low)), goal-sum
		}
	}
}

// distances returns the least and the greatest of the two sides, of which one may be empty.
func (c centre) distances(upper, lower logitList) (nearest, furthest float32) {
	nearest = plusInf
	if len(upper) > 0 {
		low, high := upper.extent()
		nearest, furthest = -c.offset(low), -c.offset(high)
	}
	if len(lower) > 0 {
		low, high := lower.extent()
		nearest, furthest = min(nearest, c.offset(high)), max(furthest, c.offset(low))
	}
	return nearest, furthest
}
