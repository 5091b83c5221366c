//go:build amd64 || arm64

package cpu

import "github.com/lockstep/lockstep/internal/kernels"

// convolving is the job of Convolve. An item is a piece of the columns, for every row in turn.
type convolving struct {
	batch              *kernels.Batch
	scratch            []normScratch
	x, filter, history kernels.Buffer
}

// Convolve implements [kernels.Operations].
func (be *Backend) Convolve(b *kernels.Batch, x, filter, history kernels.Buffer) {
	be.convolving = convolving{b, be.input.scratch, x, filter, history}
	be.pool.run(&be.convolving, ceilDiv(filter.Cols(), pieceLen))
}

func (c *convolving) do(thread, item int) {
	taps, cols, first := c.filter.Rows(), c.filter.Cols(), item*pieceLen
	n := min(pieceLen, cols-first)
	sums := c.scratch[thread].x[:n]
	for i, r := range c.batch.Rows {
		x, ring := row(c.x, i)[first:][:n], row(c.history, int(r.Seq))[first:]
		copy(ring[int(r.Pos)%taps*cols:], x)
		clear(sums)
		for tap := range taps {
			if pos := int(r.Pos) + 1 - taps + tap; pos >= 0 {
				addProducts(&sums[0], &ring[pos%taps*cols], &row(c.filter, tap)[first], n)
			}
		}
		activate(kernels.SiLU, sums, sums, ones)
		copy(x, sums)
	}
}

// recurring is the job of Recur. An item is some heads, for every row in turn, so a head's memory stays in the cache.
// That memory is stripes of columns, each [dim, StateStripe].
type recurring struct {
	*kernels.Recurrence
	batch       *kernels.Batch
	y, x, state kernels.Buffer
	shares      int
}

// Recur implements [kernels.Operations].
func (be *Backend) Recur(b *kernels.Batch, y, x, state kernels.Buffer, r *kernels.Recurrence) {
	be.recurring = recurring{r, b, y, x, state, min(r.ValueHeads, be.pool.threads)}
	be.pool.run(&be.recurring, be.recurring.shares)
}

func (j *recurring) do(_, item int) {
	first, end := share(j.ValueHeads, j.shares, item)
	size := j.StateLen() / j.ValueHeads
	for h := first; h < end; h++ {
		q, k, v := j.Head(h)
		for i, r := range j.batch.Rows {
			in, out, memory := row(j.x, i), row(j.y, i)[h*j.Dim:][:j.Dim], row(j.state, int(r.Seq))[h*size:][:size]
			if r.Pos == 0 {
				clear(memory)
			}
			strength, decay := j.Gates(in, h, row(j.StepBias, 0)[h], row(j.Rate, 0)[h])
			for at := 0; at < j.Dim; at += kernels.StateStripe {
				var values, results [kernels.StateStripe]float32
				copy(values[:], in[v+at:v+j.Dim])
				deltaRule(&results[0], &memory[at*j.Dim], &in[q], &in[k], &values[0], strength, decay, j.Dim)
				copy(out[at:], results[:])
			}
		}
	}
}
