//go:build amd64 || arm64

package cpu

import "github.com/lockstep/lockstep/internal/kernels"

// consulting is what Consult needs. It takes the experts in turn, each with all the rows that chose it.
type consulting struct {
	chosen         []kernels.Choice // [rows, used]
	next           []int            // each row's first choice that has not been consulted
	picks          []int32          // the rows for the current expert
	gate, up, down matrix           // its part of each
	weights        [pieceLen]float32
}

func newConsulting(limits kernels.Limits) consulting {
	return consulting{
		chosen: make([]kernels.Choice, limits.Rows*kernels.MaxExpertsUsed), next: make([]int, limits.Rows),
		picks: make([]int32, limits.Rows),
	}
}

// Consult implements [kernels.Operations].
func (be *Backend) Consult(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, scores kernels.Buffer, e *kernels.Experts) {
	c := &be.consulting
	for r := range b.Rows {
		c.next[r] = r * e.Used
		kernels.Route(c.chosen[c.next[r]:][:e.Used], row(scores, r)[:e.Count], row(e.Factors, 0))
		clear(row(y, r))
	}
	be.product.function = e.Function
	for expert := range e.Count {
		picks := c.picks[:0]
		for r := range b.Rows {
			if c.next[r] < (r+1)*e.Used && c.chosen[c.next[r]].Expert == expert {
				picks = append(picks, int32(r))
			}
		}
		if len(picks) == 0 {
			continue
		}
		c.gate, c.up, c.down = part(e.Gate, expert, e.Count), part(e.Up, expert, e.Count), part(e.Down, expert, e.Count)
		be.input.from(x, norm, len(picks), picks)
		be.multiply(e.Hidden, gated, &c.gate, &c.up)
		be.input.from(e.Hidden, kernels.Norm{}, len(picks), nil)
		be.multiply(e.Out, store, &c.down)
		for i, r := range picks {
			sum, answer := row(y, int(r)), row(e.Out, i)
			fill(c.weights[:], c.chosen[c.next[r]].Weight)
			for at := 0; at < len(sum); at += pieceLen {
				addProducts(&sum[at], &answer[at], &c.weights[0], min(pieceLen, len(sum)-at))
			}
			c.next[r]++
		}
	}
}

// part returns one of so many equal parts of a matrix's rows. It is whole pairs of panels.
func part(whole kernels.Matrix, i, parts int) matrix {
	m := *whole.(*matrix)
	size := 2 * m.pairs / parts * m.panelBytes
	m.Shape, m.pairs, m.panels = kernels.NewShape(m.Rows()/parts, m.Cols()), m.pairs/parts, m.panels[i*size:][:size]
	return m
}
