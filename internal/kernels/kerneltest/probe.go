package kerneltest

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/tensor"
)

// Needs says which kernels a model will use.
type Needs struct {
	Types  []tensor.Type // of its matrices
	Heads  int           // zero if there is no model, only a sampler
	Layout kernels.KVLayout
}

// Probe checks those kernels and the sampler against ref, on inputs small enough to run at every start.
func Probe(open Open, needs Needs) error {
	var cases []Case
	for _, t := range needs.Types {
		cases = append(cases, products{[]tensor.Type{t}, 33, 512, []int{1, 5, 1}, nil}.asCase())
	}
	if needs.Heads > 0 {
		// One group of query heads shows as much as all of them.
		group, layout := needs.Heads/needs.Layout.Heads, kernels.KVLayout{Heads: 1, HeadDim: needs.Layout.HeadDim}
		cases = append(cases, attention{group, layout, 1, [][]int{{kernels.TileLen}, {1}, {1}}}.asCase())
	}
	for _, c := range cases {
		if err := c.Check(open); err != nil {
			return err
		}
	}
	return checkSampler(open)
}
