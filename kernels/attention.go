package kernels

import (
	"fmt"
	"sync"

	"github.com/lockstep/lockstep/internal/exact"
)

// MaxHeadDim bounds [KVLayout.HeadDim], which is also a multiple of HeadDimStep.
const (
	MaxHeadDim  = 512
	HeadDimStep = 8
)

// KVLayout is the shape of one layer's keys and values at one position, and their type.
type KVLayout struct {
	Heads, HeadDim int
	Type           KVType
}

// Check returns an error if back ends cannot hold such a cache.
func (l KVLayout) Check() error {
	if l.HeadDim > MaxHeadDim || l.HeadDim%HeadDimStep != 0 {
		return fmt.Errorf("the head size is %d, and must be a multiple of %d up to %d", l.HeadDim, HeadDimStep, MaxHeadDim)
	}
	_, err := l.Type.MarshalText()
	return err
}

// PageBytes is the size of a page's keys and values.
func (l KVLayout) PageBytes() int {
	headBytes := 2 * l.HeadDim
	if l.Type == KVQ8_0 {
		headBytes = (l.HeadDim + KVBlockLen - 1) / KVBlockLen * (KVBlockLen + 2) // and its scale
	}
	return 2 * PageLen * l.Heads * headBytes
}

// KV is a back end's pool of pages for one layer.
type KV interface {
	sealed

	Layout() KVLayout
}

// Attention describes a layer's queries. It is grouped-query attention (GQA): query head h reads key and value head
// h / (Heads / KVLayout.Heads).
type Attention struct {
	Label string // in a trace

	Heads int
	Scale float32 // multiplies each score

	Window int  // the sliding window: the positions that a row sees, its own included; 0 is no limit
	Shared bool // an earlier layer has stored the keys and values, so the rows hold only queries

	// Sinks are learned attention sinks, as in gpt-oss: one more logit for each head in the softmax's denominator, with no
	// value. Scale does not apply to them.
	Sinks Buffer // [1, Heads]; may be nil
}

// FirstVisible returns the first position that a row attends to.
func (a *Attention) FirstVisible(r Row) int {
	if a.Window == 0 {
		return 0
	}
	return max(0, int(r.Pos)+1-a.Window)
}

// RopeTable returns the rotary position embedding (Su et al., 2021) for Attend, as [positions, HeadDim] cosines and sines.
// Dimensions 2i and 2i+1 of a head rotate by frequencies[i] radians for each position, and are multiplied by the magnitude.
// A pair with a frequency of 0 is left as it is.
func RopeTable(positions int, frequencies []float64, magnitude float64) []float32 {
	const piece = 8192 // positions for a goroutine
	dim := 2 * len(frequencies)
	table := make([]float32, positions*dim)
	var wg sync.WaitGroup
	for first := 0; first < positions; first += piece {
		wg.Go(func() {
			for pos := first; pos < min(first+piece, positions); pos++ {
				for i, f := range frequencies {
					turn := table[pos*dim+2*i:]
					if turn[0] = 1; f != 0 {
						sin, cos := exact.SinCos(float64(float64(pos) * f))
						turn[0], turn[1] = float32(cos*magnitude), float32(sin*magnitude)
					}
				}
			}
		})
	}
	wg.Wait()
	return table
}
