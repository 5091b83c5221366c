package exact

import "math"

// MaxDepth is a depth at which both a token's weight and its [Surprise] round to 0.
const MaxDepth = 32

// Depth is how far a logit lies below the best, in units of T. It differs from -log p by a constant.
func Depth(logit, best, invTemp float32) float32 { return min(float32((best-logit)*invTemp), MaxDepth) }

// Surprise is a token's [Weight] times its depth.
func Surprise(depth float32) uint64 { return uint64(float32(Exp(-depth)*depth) * fullWeight) }

// MeanDepth is the depth of a token whose -log p is the entropy, given the total surprise and the total weight.
func MeanDepth(surprise, weight uint64) float32 { return float32(float64(surprise) / float64(weight)) }

// Top-n-sigma measures a logit by its gap to the best, in fixed point.
const (
	GapScale = 1 << 14
	MaxGap   = 1<<31 - 128 // the largest float32 that an int32 holds
)

// Moments are integer sums of gaps, which are the same in any order.
type Moments struct {
	Count, Sum uint64
	High, Low  uint64 // the squares add up to High * 2^32 + Low
}

// Add counts a logit above -Inf.
func (m *Moments) Add(logit, best float32) {
	gap := uint64(uint32(min(float32((best-logit)*GapScale), MaxGap)))
	m.Count, m.Sum, m.High, m.Low = m.Count+1, m.Sum+gap, m.High+gap*gap>>32, m.Low+gap*gap&math.MaxUint32
}

// Floor returns the logit that lies n standard deviations below the best. It is finite.
func (m *Moments) Floor(best, n float32) float32 {
	count := float64(m.Count)
	mean := float64(m.Sum) / count
	variance := (float64(m.High)*(1<<32)+float64(m.Low))/count - float64(mean*mean)
	sigma := float32(math.Sqrt(max(variance, 0))) / GapScale
	return max(best-float32(n*sigma), -math.MaxFloat32)
}

// Coin reports whether an event whose chance is a fraction of 2^32 happens at a draw. It takes other bits than [Random].
func Coin(chance, seed uint64, sample uint32, n int) bool {
	return chance > 0 && uint64(Philox([4]uint32{uint32(n), sample}, [2]uint32{uint32(seed), uint32(seed >> 32)})[2]) < chance
}

// DRYPenalty is multiplier * base^n, by repeated squaring in float64, and at most the largest float32. The multiplier is above 0.
func DRYPenalty(multiplier, base float32, n int) float32 {
	penalty := float64(multiplier)
	for power := float64(base); n > 0; power, n = power*power, n/2 {
		if n%2 == 1 {
			penalty *= power
		}
	}
	return float32(min(penalty, math.MaxFloat32))
}
