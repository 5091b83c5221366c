//go:build amd64 || arm64

package cpu

import "github.com/lockstep/lockstep/kernels"

// The size of an item of a matmul.
const (
	itemRows   = 1024      // at most, which is what the scratch space holds
	itemTokens = 72        // at most; a multiple of every tile
	itemBytes  = 256 << 10 // of weights, if several tiles will read them: they must stay in a core's cache
)

// An ending is what becomes of a matmul.
type ending int

const (
	store      ending = iota // y = the matrices' products, side by side
	accumulate               // y += the product
	gated                    // y = a function of the first matrix's product, times the second's
)

// matmul is the job that multiplies matrices by the prepared input. An item is some pairs of panels, counted through all
// the matrices, for some tiles of tokens. Every output is summed by one thread, so the split changes no bit.
type matmul struct {
	in      *input
	scratch []matmulScratch // [threads]

	y        kernels.Buffer
	ending   ending
	gating   gating // if it is gated
	matrices []*matrix
	pairs    int // of panels, in all
	shares   int // that the pairs are split into
	tokens   int // in an item, at most
}

// A matmulScratch is one thread's. It takes the outputs of two matrices for a tile, and an item's unpacked weights.
type matmulScratch struct {
	out *[2]tileOutputs
	unpackedWeights
	_ [lineBytes]byte
}

func newMatMul(in *input, threads int) matmul {
	p, outputs := matmul{in: in, scratch: make([]matmulScratch, threads)}, aligned[[2]tileOutputs](threads)
	for i := range p.scratch {
		p.scratch[i].out = &outputs[i]
	}
	return p
}

// The extra line spreads a tile's rows over the cache's sets.
type tileOutputs [maxTile][itemRows + lineFloats]float32

// multiply runs the matmul of the input that be.input.from chose.
func (be *backend) multiply(y kernels.Buffer, e ending, w ...kernels.Matrix) {
	p := &be.matmul
	p.y, p.ending, p.matrices, p.pairs = y, e, p.matrices[:0], 0
	bytes := 0
	for _, m := range w {
		m := m.(*matrix)
		p.matrices = append(p.matrices, m)
		p.pairs += m.pairs
		bytes += len(m.panels)
	}
	if e == gated {
		p.pairs /= 2
	}
	p.in.prepare(be.pool, p.matrices)

	// One tile streams the weights from memory, which goes fastest in a few long shares.
	// More tiles are slow enough that small shares cost nothing, and those even out the threads' loads.
	p.tokens = itemTokens
	threads, groups := be.pool.threads, 1
	shares := ceilDiv(p.pairs, itemRows/(2*be.isa.lanes))
	if p.in.tokens > be.isa.tile {
		inCache := max(ceilDiv(bytes, itemBytes), p.planUnpacking())
		groups = ceilDiv(p.in.tokens, p.tokens)
		shares = max(shares, inCache, ceilDiv(8*threads, groups))
	}
	p.shares = min(p.pairs, roundUp(shares, threads))
	be.pool.run(p, p.shares*groups)
}

func (p *matmul) do(thread, item int) {
	first, end := share(p.pairs, p.shares, item%p.shares)
	s, start := &p.scratch[thread], item/p.shares*p.tokens
	for token := start; token < min(start+p.tokens, p.in.tokens); token += p.in.isa.tile {
		s.at, s.ready = 0, token > start
		if p.ending == gated {
			p.gluTile(s, first, end, token)
		} else {
			p.stackTile(s, first, end, token)
		}
	}
}

// tile multiplies pairs first to end-1 of a matrix by the tile that starts with the given token.
// It returns the first row of the matrix that it did, and how many rows and tokens.
func (p *matmul) tile(s *matmulScratch, out *tileOutputs, m *matrix, first, end, token int) (firstRow, rows, tokens int) {
	lanes, x := p.in.isa.lanes, &p.in.tile(m.form, token)[0]
	tokens = min(p.in.isa.tile, p.in.tokens-token)
	// The kernel takes a panel from each half of the range, so that memory sees two long streams and not many short ones.
	half := end - first
	for i := range half {
		kernel, w := m.kernel, &m.panels[(2*first+i)*m.panelBytes]
		if m.unpacks(p.in.tokens) {
			if p.in.tokens <= p.in.isa.tile {
				s.at = 0 // no other tile will read the last pair
			}
			if pair := s.next(m); m.anyTile || tokens == p.in.isa.tile {
				if !s.ready {
					m.unpack(pair, w, half*m.panelBytes, m.Cols())
				}
				kernel, w = m.multiply, pair
			}
		}
		kernel(&out[0][i*lanes], 4*half*lanes, 4*len(out[0]), w, half*m.panelBytes, x, tokens, m.Cols())
	}
	firstRow = 2 * first * lanes
	return firstRow, min(2*end*lanes, m.Rows()) - firstRow, tokens
}
