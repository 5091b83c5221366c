package ref

import (
	"slices"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/exact"
)

// Adjust implements [kernels.Operations].
func (*Backend) Adjust(b *kernels.Batch, a *kernels.Adjustment) {
	for i := range a.Rows(b) {
		part := func(c kernels.Columns) []float32 { return row(c.Buffer, i)[c.First:][:c.Count] }
		x, biasRow := slices.Clone(part(a.X)), 0
		if a.ByPosition {
			biasRow = int(b.Rows[i].Pos)
		}
		if a.Norm.Weight != nil {
			normalizeGroups(x, a)
		}
		for j, v := range x {
			if a.Bias != nil {
				v += row(a.Bias, biasRow)[j]
			}
			if a.Gate.Buffer != nil {
				v = float32(v * a.Function.Of(part(a.Gate)[j%a.Gate.Count]))
			} else {
				v = a.Function.Of(v)
			}
			if a.Addend.Buffer != nil {
				v += part(a.Addend)[j]
			}
			if a.Scale != 0 {
				v *= a.Scale
			}
			if a.Cap != 0 {
				v = exact.SoftCap(v, a.Cap)
			}
			part(a.Y)[j] = v
		}
	}
}

func normalizeGroups(x []float32, a *kernels.Adjustment) {
	for first := 0; first < len(x); first += a.GroupLen() {
		group := x[first:][:a.GroupLen()]
		if a.Centre {
			centre := mean(group, func(v, sum float32) float32 { return sum + v })
			for j := range group {
				group[j] -= centre
			}
		}
		copy(group, rescale(group, row(a.Norm.Weight, 0)[first:], a.Norm.Epsilon))
	}
}
