package ref

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/exact"
)

// normalize returns x / sqrt(mean(x^2) + epsilon) * weight.
//
// The squares are dealt in turn to a fixed number of lanes, and the upper half of the lanes is added to the lower until
// one is left. Vector registers and GPU threads can both follow that order at no cost.
func normalize(x []float32, norm kernels.Norm) []float32 {
	var lanes [kernels.NormLanes]float32
	for i, v := range x {
		lanes[i%len(lanes)] = exact.FMA(v, v, lanes[i%len(lanes)])
	}
	for half := len(lanes) / 2; half > 0; half /= 2 {
		for i := range half {
			lanes[i] += lanes[i+half]
		}
	}
	scale := 1 / exact.Sqrt(lanes[0]/float32(len(x))+norm.Epsilon)

	y := make([]float32, len(x))
	for i, weight := range row(norm.Weight, 0) {
		y[i] = x[i] * scale * weight
	}
	return y
}
