//go:build amd64 || arm64

package cpu

const (
	unpackTokens      = 32  // the fewest that pay for unpacking
	unpackItemTokens  = 288 // in an item that unpacks, at most; a multiple of every tile
	unpackedPerWeight = 3   // bytes, at most
)

// unpackedWeights is one thread's copy of an item's weights, ready to multiply. The item's first tile writes it.
type unpackedWeights struct {
	bytes []byte
	at    int  // of the next pair of panels
	ready bool // this is not the first tile
}

// next returns the room for a pair of panels.
func (u *unpackedWeights) next(m *matrix) *byte {
	pair := &u.bytes[u.at:][:m.unpackedBytes][0]
	u.at += m.unpackedBytes
	return pair
}

// unpacks reports whether a batch has enough tokens for the matrix to be unpacked.
func (m *matrix) unpacks(tokens int) bool {
	return m.unpackedBytes > 0 && (tokens >= unpackTokens || m.anyTile && tokens > 1)
}

// reserveUnpacked gives a matrix its unpacker, if there is one and batches can be long enough, and makes room for what it writes.
func (p *matmul) reserveUnpacked(m *matrix, set *isa, rows int) {
	u, ok := set.unpackers[m.Type()]
	m.anyTile = hasCodebook(m.Type())
	if !ok || rows < unpackTokens && !m.anyTile {
		return
	}
	for i := range p.scratch {
		if n := max(itemBytes, 2*2*set.lanes*m.Cols()*unpackedPerWeight); len(p.scratch[i].bytes) < n { // a pair each of a GLU's matrices
			p.scratch[i].bytes = aligned[byte](n)
		}
	}
	m.unpacker, m.unpackedBytes = u, u.unpack(&p.scratch[0].bytes[0], &m.panels[0], m.panelBytes, m.Cols())
}

// planUnpacking returns the shares that keep an item's unpacked weights in a core's cache, if it will have any.
func (p *matmul) planUnpacking() (shares int) {
	pairBytes := 0
	for _, m := range p.matrices {
		if m.unpacks(p.in.tokens) {
			pairBytes = max(pairBytes, m.unpackedBytes)
		}
	}
	if pairBytes == 0 {
		return 0
	}
	if p.ending == gated {
		pairBytes *= 2
	}
	p.tokens = unpackItemTokens
	return ceilDiv(p.pairs, max(1, itemBytes/pairBytes))
}
