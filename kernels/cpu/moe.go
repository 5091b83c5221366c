//go:build amd64 || arm64

package cpu

import (
	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/internal/router"
)

// moeJob is what MoE needs. It takes the experts in turn, each with all the rows that chose it.
type moeJob struct {
	chosen         []router.Choice // [rows, used]
	next           []int           // each row's first choice that has not been computed
	picks          []int32         // the rows for the current expert
	gate, up, down matrix          // its part of each
	weights        [pieceLen]float32
}

func newMoEJob(limits kernels.Limits) moeJob {
	return moeJob{
		chosen: make([]router.Choice, limits.Rows*kernels.MaxExpertsUsed), next: make([]int, limits.Rows),
		picks: make([]int32, limits.Rows),
	}
}

// MoE implements [kernels.Operations].
func (be *backend) MoE(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, routerLogits kernels.Buffer, e *kernels.Experts) {
	c := &be.moeJob
	for r := range b.Rows {
		c.next[r] = r * e.Used
		router.TopK(c.chosen[c.next[r]:][:e.Used], row(routerLogits, r)[:e.Count], row(e.Scales, 0))
		clear(row(y, r))
	}
	be.matmul.gating = gating{activation: e.Activation, clamped: e.Clamped}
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
		if g := &be.matmul.gating; e.GateBias != nil {
			g.gateBias, g.upBias = row(e.GateBias, expert), row(e.UpBias, expert)
		}
		be.input.from(x, norm, len(picks), picks)
		be.multiply(e.Hidden, gated, &c.gate, &c.up)
		be.input.from(e.Hidden, kernels.Norm{}, len(picks), nil)
		be.multiply(e.Out, store, &c.down)
		for i, r := range picks {
			sum, output := row(y, int(r)), row(e.Out, i)
			if e.DownBias != nil {
				add(&output[0], &row(e.DownBias, expert)[0], len(output))
			}
			fill(c.weights[:], c.chosen[c.next[r]].Weight)
			for at := 0; at < len(sum); at += pieceLen {
				addProducts(&sum[at], &output[at], &c.weights[0], min(pieceLen, len(sum)-at))
			}
			c.next[r]++
		}
	}
}

// part returns one of n equal parts of a matrix's rows. It is whole pairs of panels.
func part(whole kernels.Matrix, i, parts int) matrix {
	m := *whole.(*matrix)
	size := 2 * m.pairs / parts * m.panelBytes
	m.Shape, m.pairs, m.panels = base.NewShape(m.Rows()/parts, m.Cols()), m.pairs/parts, m.panels[i*size:][:size]
	return m
}
