package kernelbench

import (
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/bench/ggml"
	"github.com/lockstep/lockstep/kernels"
)

// A back end lays out its states as it likes, so they start with values that look the same in any order.

func (w *work) recurrence() ggml.Recurrence {
	return ggml.Recurrence{Sequences: w.sequences, Fresh: w.first() == 0}
}

func (w *work) conv1D(k *Kernel) {
	taps, cols := k.Conv.Filter.Rows(), k.Conv.Filter.Cols()
	// It works in place. Negative inputs and a newest tap above 2 settle near SiLU's minimum, and never fade to zero.
	op := ggml.Conv1D{
		Recurrence: w.recurrence(), X: w.uniform(w.rows()*cols, -0.5, -0.05), Past: w.uniform(cols, -0.5, -0.05),
		Filter: append(w.uniform((taps-1)*cols, 0, 1), w.uniform(cols, 2.5, 3.5)...),
	}
	w.theirs, w.ours = op, func(u *setup) (kernels.Buffer, func() call) {
		x, conv, past := u.input(op.X), &kernels.Conv{Filter: u.constant(cols, op.Filter)}, slices.Repeat(op.Past, w.sequences*taps)
		return x, func() call {
			state := u.constant(taps*cols, past)
			return func(b *kernels.Batch) { u.be.Conv1D(b, x, state, conv) }
		}
	}
}

func (w *work) gatedDeltaRule(k *Kernel) {
	d, rows := *k.DeltaNet, w.rows()
	keys, values, root := d.KeyHeads*d.Dim, d.ValueHeads*d.Dim, float32(math.Sqrt(float64(d.Dim)))
	op := ggml.GatedDeltaRule{
		Recurrence: w.recurrence(), KeyHeads: d.KeyHeads, ValueHeads: d.ValueHeads, Dim: d.Dim,
		Q: w.noise(rows * keys), K: w.uniform(rows*keys, -1/root, 1/root), // a key longer than 1 could blow up the state
		V: w.noise(rows * values), B: w.noise(rows * d.ValueHeads), Dt: w.noise(rows * d.ValueHeads),
		DtBias: w.noise(d.ValueHeads), A: w.uniform(d.ValueHeads, -0.5, -0.05), State: 0.5 / root,
	}
	queries := slices.Clone(op.Q)
	for i := range queries {
		queries[i] /= root // as ggml's kernel does, and the norm before ours
	}
	w.theirs, w.ours = op, func(u *setup) (kernels.Buffer, func() call) {
		x, y := u.input(beside(rows, queries, op.K, op.V, op.B, op.Dt)), u.output(values)
		d := d
		d.Grouped = false // ggml has only the other order, which costs the same
		d.Gates, d.DtBias, d.A = 2*keys+values, u.constant(d.ValueHeads, op.DtBias), u.constant(d.ValueHeads, op.A)
		start := slices.Repeat([]float32{op.State}, w.sequences*d.StateLen())
		return y, func() call {
			state := u.constant(d.StateLen(), start)
			return func(b *kernels.Batch) { u.be.GatedDeltaRule(b, y, x, state, &d) }
		}
	}
}
