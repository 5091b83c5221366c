package conformance

import (
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// Needs says which kernels a model will use.
type Needs struct {
	Types     []tensor.Type // of its matrices
	Attention []Heads       // its kinds of attention; none if there is only a sampler

	RowOps, Windows bool
	Sinks           bool
	Experts         []tensor.Type
	DeltaNet        bool

	// Approximate is set if the back end may use float tensor cores. Those are then held to [ApproximateCases]' standard.
	Approximate bool
}

// Heads is the shape of a layer's attention.
type Heads struct {
	Queries int
	Layout  kernels.KVLayout
}

// NeedsOf returns the needs of a forward pass.
func NeedsOf(calls []trace.Call) (n Needs) {
	for _, c := range calls {
		types := &n.Types
		if c.Experts != nil {
			types = &n.Experts
		}
		for _, m := range c.Weights {
			*types = with(*types, m.Type())
		}
		if a := c.Attention; a != nil {
			n.Attention, n.Windows = with(n.Attention, Heads{a.Heads, c.Layout}), n.Windows || a.Window > 0 || a.Shared
			n.Sinks = n.Sinks || a.Sinks != nil
		}
		n.RowOps, n.DeltaNet = n.RowOps || c.Operation == trace.RowWise, n.DeltaNet || c.Operation == trace.GatedDeltaRule
	}
	return n
}

func with[T comparable](set []T, item T) []T {
	if slices.Contains(set, item) {
		return set
	}
	return append(set, item)
}

// Probe checks those kernels and the sampler against ref, on inputs small enough to run at every start.
func Probe(open Open, needs Needs) error { return CheckAll(open, ProbeCases(needs)) }

// CheckAll returns the first failure of any case.
func CheckAll(open Open, cases []Case) error {
	for _, c := range cases {
		if err := c.Check(open); err != nil {
			return err
		}
	}
	return nil
}

// ProbeCases returns the cases of [Probe].
func ProbeCases(needs Needs) []Case {
	// A GPU has one kernel for a single row, and others for few, several and many.
	batches := []int{1, 3, 9, 33, 1}

	approximate := func(t tensor.Type) bool { return needs.Approximate && slices.Contains(halfTypes, t) }

	var cases []Case
	for _, t := range needs.Types {
		if approximate(t) {
			cases = append(cases, matmuls{[]tensor.Type{t}, 33, 512, []int{1}, nil}.asCase(),
				integerMatMuls{t, 17, 256, batches}.asCase())
		} else {
			cols := 480 // rows end in a short run if their type lets them, and start anywhere in a vector
			if t.BlockLen() == kernels.RunLen {
				cols = 512
			}
			rows := batches
			if name := t.String(); strings.HasPrefix(name, "IQ") && name < "IQ4" { // with a codebook, two rows have a kernel too
				rows = slices.Concat(batches, []int{2})
			}
			cases = append(cases, matmuls{[]tensor.Type{t}, 17, cols, rows, nil}.asCase())
		}
	}
	if mix := []tensor.Type{tensor.Q4_K, tensor.Q6_K}; slices.Contains(needs.Types, mix[0]) && slices.Contains(needs.Types, mix[1]) {
		cases = append(cases, matmuls{mix, 9, 256, []int{1, 3, 9}, nil}.asCase()) // these two share a launch
	}
	smallest := kernels.KVLayout{Heads: 1, HeadDim: kernels.HeadDimStep}
	for _, heads := range needs.Attention {
		smallest.Type = heads.Layout.Type // which is the same in every layer

		// One group of query heads shows as much as all of them.
		group, layout := heads.Queries/heads.Layout.Heads, kernels.KVLayout{Heads: 1, HeadDim: heads.Layout.HeadDim, Type: heads.Layout.Type}
		a := attention{group, layout, 1, [][]int{{kernels.TileLen + 1}, {1}, {1}}}
		if needs.Approximate {
			cases = append(cases, a.asBoundedCase())
			a.steps = [][]int{{8}, {1}} // so few rows are exact in every mode
		}
		cases = append(cases, a.asCase())
	}
	if len(needs.Attention) > 0 {
		// Past the first span, blocks split a row's keys and meet again. The smallest head keeps that quick.
		split := attention{1, smallest, 1, [][]int{{kernels.SpanTiles * kernels.TileLen}, {1}, {1}}}
		if needs.Approximate {
			cases = append(cases, split.asBoundedCase())
		} else {
			cases = append(cases, split.asCase())
		}
	}
	if len(needs.Attention) > 0 {
		// The more heads there are, the more queries a GPU's block takes.
		many := smallest
		for many.Heads = 4; many.Heads <= 128; many.Heads *= 2 {
			cases = append(cases, attention{8 * many.Heads, many, 1, [][]int{{1}, {1}}}.asCase())
		}
	}
	for _, t := range needs.Experts {
		if m := moeOf(t); approximate(t) {
			m.types[2] = t
			cases = append(cases, m.onIntegers())
		} else {
			cases = append(cases, m.asCase())
		}
	}
	if needs.RowOps {
		cases = append(cases, rowWiseCase(3, 20, nil), geluCase())
		for _, t := range needs.Types {
			if !approximate(t) {
				cases = append(cases, epilogueCase([]tensor.Type{t}, 1, 3))
			}
		}
		for _, heads := range needs.Attention {
			cases = append(cases, qkNormCase(heads.Layout))
		}
	}
	moving, narrowest, sinks := movingWindow, narrowestWindow, fewSinks
	moving.layout.Type, narrowest.layout.Type, sinks.layout.Type = smallest.Type, smallest.Type, smallest.Type
	if needs.Windows && needs.Approximate {
		cases = append(cases, moving.asBoundedCase(), narrowest.asCase())
	} else if needs.Windows {
		cases = append(cases, moving.asCase())
	}
	if needs.Sinks && needs.Approximate {
		cases = append(cases, sinks.asBoundedCase())
	} else if needs.Sinks {
		cases = append(cases, sinks.asCase())
	}
	if needs.DeltaNet {
		cases = append(cases, deltaNetCases()[0])
	}
	return append(cases, Case{"sampling", checkSampler})
}
