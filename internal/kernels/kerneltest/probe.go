package kerneltest

import (
	"slices"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/tensor"
)

// Needs says which kernels a model will use.
type Needs struct {
	Types  []tensor.Type // of its matrices
	Heads  int           // zero if there is no model, only a sampler
	Layout kernels.KVLayout
	// Approximate is set if the back end may use float tensor cores. Those are then held to [ApproximateCases]' standard.
	Approximate bool
}

// Probe checks those kernels and the sampler against ref, on inputs small enough to run at every start.
func Probe(open Open, needs Needs) error {
	// A GPU has one kernel for a single row, and others for few, several and many.
	batches := []int{1, 3, 5, 33, 1}

	var cases []Case
	for _, t := range needs.Types {
		if t == tensor.F16 && needs.Approximate {
			cases = append(cases, products{[]tensor.Type{t}, 33, 512, []int{1}, nil}.asCase(),
				integerProducts{17, 256, batches}.asCase())
		} else {
			cases = append(cases, products{[]tensor.Type{t}, 17, 512, batches, nil}.asCase())
		}
	}
	if mix := []tensor.Type{tensor.Q4_K, tensor.Q6_K}; slices.Contains(needs.Types, mix[0]) && slices.Contains(needs.Types, mix[1]) {
		cases = append(cases, products{mix, 9, 256, []int{1}, nil}.asCase()) // these two share a launch
	}
	if needs.Heads > 0 {
		// One group of query heads shows as much as all of them.
		group, layout := needs.Heads/needs.Layout.Heads, kernels.KVLayout{Heads: 1, HeadDim: needs.Layout.HeadDim}
		a := attention{group, layout, 1, [][]int{{kernels.TileLen + 1}, {1}, {1}}}
		// Past the first span, blocks split a row's keys and meet again. The smallest head keeps that quick.
		layout.HeadDim = kernels.HeadDimStep
		split := attention{1, layout, 1, [][]int{{kernels.SpanTiles * kernels.TileLen}, {1}, {1}}}
		if needs.Approximate {
			cases = append(cases, a.asBoundedCase(), split.asBoundedCase())
			a.steps = [][]int{{8}, {1}} // so few rows are exact in every mode
		} else {
			cases = append(cases, split.asCase())
		}
		cases = append(cases, a.asCase())
	}
	for _, c := range cases {
		if err := c.Check(open); err != nil {
			return err
		}
	}
	return checkSampler(open)
}
