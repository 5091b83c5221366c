package conformance

import (
	"fmt"
	"math"

	"github.com/lockstep/lockstep/kernels"
)

var fewSinks = sunk{attention{6, kernels.KVLayout{Heads: 2, HeadDim: 8}, 1, [][]int{{18}, {1}, {2, 1}}}, 0}

func sinkCases() []Case {
	return []Case{
		fewSinks.asCase(),
		// A sink counts once, though a prompt's rows end in different spans and decoding splits them.
		sunk{attention{3, kernels.KVLayout{Heads: 1, HeadDim: 8}, 1, [][]int{{250}, {20}, {1}, {1, 1}}}, 0}.asCase(),
		sunk{attention{8, kernels.KVLayout{Heads: 1, HeadDim: 72}, 1, [][]int{{17}, {1}}}, 5}.asCase(),
		sunk{attention{350, kernels.KVLayout{Heads: 50, HeadDim: 8}, 1, [][]int{{1}, {1}}}, 0}.asCase(),
	}
}

// sunk is attention with a sink for each head, and perhaps a sliding window.
type sunk struct {
	attention
	window int
}

func (s sunk) asCase() Case {
	return compare(fmt.Sprintf("sinks on %d heads %s", s.heads, sized(s.layout)), s.limits(), s.play)
}

func (s sunk) asBoundedCase() Case { return s.bounded("approximate "+s.asCase().Name, s.play) }

func (s sunk) play(r *rig) {
	c, sinks := s.newCache(r), r.normal(s.heads, 3)
	if s.heads > 3 {
		sinks[1], sinks[2] = 200, float32(math.Inf(-1)) // one takes all of the weight, and one none
	}
	c.settings.Sinks, c.settings.Window = r.constant(s.heads, sinks), s.window
	s.playOn(r, c)
}
