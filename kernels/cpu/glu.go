//go:build amd64 || arm64

package cpu

import (
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

// GLU implements [kernels.Operations].
func (be *backend) GLU(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, gate, up kernels.Matrix, f kernels.Activation) {
	be.input.from(x, norm, len(b.Rows), nil)
	be.matmul.gating = gating{activation: f}
	be.multiply(y, gated, gate, up)
}

// gluTile does one tile of tokens for pairs first to end-1 of both matrices.
func (p *matmul) gluTile(s *matmulScratch, first, end, token int) {
	gate, up := &s.out[0], &s.out[1]
	p.tile(s, gate, p.matrices[0], first, end, token)
	firstRow, rows, tokens := p.tile(s, up, p.matrices[1], first, end, token)
	for t := range tokens {
		p.gating.apply(row(p.y, token+t)[firstRow:][:rows], gate[t][:rows], up[t][:rows], firstRow)
	}
}

// A gating is how a GLU makes one value of its two products.
type gating struct {
	activation       kernels.Activation
	clamped          bool      // [exact.ClampedSwiGLU] takes its place
	gateBias, upBias []float32 // both or neither
}

// apply sets y, which starts at the given output, and overwrites the products.
func (g *gating) apply(y, gate, up []float32, first int) {
	n := len(y)
	if g.gateBias != nil {
		add(&gate[0], &g.gateBias[first], n)
		add(&up[0], &g.upBias[first], n)
	}
	if !g.clamped {
		activate(g.activation, y, gate, up)
		return
	}
	clamp(&gate[0], &gate[0], float32(math.Inf(-1)), exact.SwiGLULimit, n)
	clamp(&up[0], &up[0], -exact.SwiGLULimit, exact.SwiGLULimit, n)
	add(&up[0], &ones[0], n)
	rescale(&y[0], &gate[0], &ones[0], exact.SwiGLUAlpha, n)
	logistic(&y[0], &gate[0], &y[0], &up[0], n)
}

// ones is a factor that changes nothing.
var ones = slices.Repeat([]float32{1}, itemRows)

// activate sets y = f(x) * up. It reads and writes up to 15 values past their end.
func activate(f kernels.Activation, y, x, up []float32) {
	for at := 0; at < len(y); at += len(ones) {
		y, x, up, n := &y[at], &x[at], &up[at], min(len(ones), len(y)-at)
		switch f {
		case kernels.Identity:
			rescale(y, x, up, 1, n)
		case kernels.SiLU:
			logistic(y, x, x, up, n)
		case kernels.GELU:
			cubicLogistic(y, x, x, up, n)
		case kernels.Sigmoid:
			logistic(y, &ones[0], x, up, n)
		}
	}
}
