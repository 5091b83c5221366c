package ref

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/exact"
)

// Convolve implements [kernels.Operations]. The history is a ring of the last inputs, by position.
func (*Backend) Convolve(b *kernels.Batch, x, filter, history kernels.Buffer) {
	taps, cols := filter.Rows(), filter.Cols()
	for i, r := range b.Rows {
		input := func(pos int) []float32 { return row(history, int(r.Seq))[pos%taps*cols:][:cols] }
		copy(input(int(r.Pos)), row(x, i))
		for c := range cols {
			sum := float32(0)
			for tap := range taps {
				if pos := int(r.Pos) + 1 - taps + tap; pos >= 0 {
					sum = exact.FMA(row(filter, tap)[c], input(pos)[c], sum)
				}
			}
			row(x, i)[c] = kernels.SiLU.Of(sum)
		}
	}
}

// Recur implements [kernels.Operations]. It goes token by token, so a prompt's chunks change no bit.
func (*Backend) Recur(b *kernels.Batch, y, x, state kernels.Buffer, rec *kernels.Recurrence) {
	dim := rec.Dim
	for i, r := range b.Rows {
		in, memory := row(x, i), row(state, int(r.Seq))
		if r.Pos == 0 {
			clear(memory)
		}
		for h := range rec.ValueHeads {
			q, k, v := rec.Head(h)
			strength, decay := rec.Gates(in, h, row(rec.StepBias, 0)[h], row(rec.Rate, 0)[h])
			for j := range dim {
				column := memory[(h*dim+j)*dim:][:dim]
				row(y, i)[h*dim+j] = deltaRule(column, in[q:], in[k:], in[v+j], strength, decay)
			}
		}
	}
}

// deltaRule fades one dimension's memory, moves what it holds for the key toward the value, and reads it by the query.
func deltaRule(memory, q, k []float32, value, strength, decay float32) (out float32) {
	held := float32(0)
	for i, m := range memory {
		held = exact.FMA(k[i], m, held)
	}
	change := (value - float32(held*decay)) * strength
	for i, m := range memory {
		memory[i] = exact.FMA(k[i], change, m*decay)
		out = exact.FMA(q[i], memory[i], out)
	}
	return out
}
