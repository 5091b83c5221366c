//go:build amd64 || arm64

package cpu

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/exact"
)

// A normScratch is one thread's room for normalizing a row.
type normScratch struct {
	lanes []float32 // [kernels.NormLanes]
	y     []float32 // as wide as the widest matrix, padded
}

func (s *normScratch) reserve(cols int) {
	if len(s.y) < cols {
		s.lanes, s.y = aligned[float32](kernels.NormLanes), aligned[float32](roundUp(cols, rowPadding))
	}
}

// normalize is ref.normalize. The result lasts until the next call.
func (s *normScratch) normalize(x []float32, norm kernels.Norm) []float32 {
	const vector = 8
	lanes := s.lanes
	clear(lanes)
	clear(x[len(x):roundUp(len(x), vector)]) // the padding is summed too
	for i := 0; i < len(x); i += len(lanes) {
		addSquares(&lanes[0], &x[i], min(len(lanes), len(x)-i))
	}
	half := len(lanes) / 2
	for ; half >= vector; half /= 2 {
		add(&lanes[0], &lanes[half], half)
	}
	for ; half > 0; half /= 2 {
		for i := range half {
			lanes[i] += lanes[i+half]
		}
	}
	scale := 1 / exact.Sqrt(lanes[0]/float32(len(x))+norm.Epsilon)
	rescale(&s.y[0], &x[0], &row(norm.Weight, 0)[0], scale, len(x))
	return s.y[:len(x)]
}
