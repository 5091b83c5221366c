package kernelbench

import (
	"cmp"
	"slices"

	"github.com/lockstep/lockstep/internal/bench/ggml"
	"github.com/lockstep/lockstep/kernels"
)

// popularity is the standard deviation of an expert's bias, beside 1 for each token's own liking. A trained router is uneven
// too, which leaves tiles of tokens part empty.
const popularity = 0.5

// routings returns router logits for the rows, and how many experts those choose. There are as many versions as can
// choose no expert in common, which differ only in the experts' numbers.
func (w *work) routings(count, used int) (versions [][]float32, chosen int) {
	bias, logits := make([]float64, count), make([]float32, w.rows()*count)
	for e := range bias {
		bias[e] = popularity * w.rng.NormFloat64()
	}
	var order []int // the chosen experts first
	for row := range slices.Chunk(logits, count) {
		for e := range row {
			row[e] = float32(bias[e] + w.rng.NormFloat64())
		}
		ranked := w.rng.Perm(count)
		slices.SortFunc(ranked, func(a, b int) int { return cmp.Compare(row[b], row[a]) })
		order = union(order, ranked[:used])
	}
	chosen, order = len(order), union(order, w.rng.Perm(count))

	numbers := w.rng.Perm(count)
	for v := range count / chosen {
		version := make([]float32, len(logits))
		for first := 0; first < len(logits); first += count {
			for place, e := range order {
				version[first+numbers[(v*chosen+place)%count]] = logits[first+e]
			}
		}
		versions = append(versions, version)
	}
	return versions, chosen
}

func union(set, more []int) []int {
	for _, n := range more {
		if !slices.Contains(set, n) {
			set = append(set, n)
		}
	}
	return set
}

func (w *work) moe(k *Kernel) {
	e, t, width := k.Experts, k.tensors(), k.In.Cols()
	routings, chosen := w.routings(e.Count, e.Used)
	op := ggml.MoE{
		Gate: t[0], Up: t[1], Down: t[2], Merged: k.merged, Count: e.Count, Used: e.Used, Activation: e.Activation,
		X: w.noise(w.rows() * width), Norm: w.gains(k.Norm), Routings: routings,
	}
	scales := slices.Repeat([]float32{1}, e.Count)
	if k.scaled {
		scales = w.uniform(e.Count, 0.5, 1.5)
		op.Scales = scales
	}
	w.bytes = w.bytes / e.Used * chosen
	w.theirs, w.ours = op, func(u *setup) (kernels.Buffer, func() call) {
		x, norm, y, choices := u.input(op.X), u.norm(op.Norm), u.output(width), w.limits().Rows*e.Used
		var logits []kernels.Buffer
		for _, version := range routings {
			logits = append(logits, u.input(version))
		}
		stack, turn := kernels.Experts{Label: e.Label, Count: e.Count, Used: e.Used, Activation: e.Activation}, 0 // no biases or clamp, as theirs
		stack.Scales, stack.Hidden, stack.Out = u.constant(e.Count, scales), u.buffer(choices, op.Down.Cols()), u.buffer(choices, width)
		return y, func() call {
			if turn%len(logits) == 0 {
				m := u.matrices(t...)
				stack.Gate, stack.Up, stack.Down = m[0], m[1], m[2]
			}
			experts, routing := stack, logits[turn%len(logits)]
			turn++
			return func(b *kernels.Batch) { u.be.MoE(b, y, x, norm, routing, &experts) }
		}
	}
}
