//go:build amd64 || arm64

package cpu

import "github.com/lockstep/lockstep/internal/kernels"

// Gate implements [kernels.Operations].
func (be *Backend) Gate(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, gate, up kernels.Matrix) {
	be.input.from(x, norm, len(b.Rows), nil)
	be.multiply(y, gated, gate, up)
}

// gateTile does one tile of tokens for pairs first to end-1 of both matrices.
func (p *product) gateTile(s *productScratch, first, end, token int) {
	gate, up := &s[0], &s[1]
	p.tile(gate, p.matrices[0], first, end, token)
	firstRow, rows, tokens := p.tile(up, p.matrices[1], first, end, token)
	for t := range tokens {
		swiGLU(&row(p.y, token+t)[firstRow:][:rows][0], &gate[t][0], &up[t][0], rows)
	}
}
