//go:build amd64 || arm64

package cpu

import (
	"bytes"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// Embed implements [kernels.Operations]. It rebuilds each row's bytes from its panel, so that the file is never read
// again: the system maps whole megabytes around a row, and a long prompt would bring all of the table back into memory.
func (be *backend) Embed(b *kernels.Batch, x kernels.Buffer, table kernels.Matrix) {
	m, lanes := table.(*matrix), be.isa.lanes
	stored, size := be.embedding.row[:m.panelBytes/lanes], m.Type().BlockBytes()
	moves := be.embedding.moves[m.Type()]
	for i, r := range b.Rows {
		panel, lane := m.panels[int(r.Token)/lanes*m.panelBytes:], int(r.Token)%lanes
		clear(stored)
		for _, mv := range moves {
			from, to := panel[mv.field*lanes+mv.size*lane:], stored[mv.to:]
			switch mv.size {
			case 4:
				moveBits[uint32](to, from, size, lanes, mv)
			case 2:
				moveBits[uint16](to, from, size, lanes, mv)
			default:
				moveBits[uint8](to, from, size, lanes, mv)
			}
		}
		m.Type().Decode(row(x, i), stored)
	}
}

// embedding is what Embed needs for the matrices so far.
type embedding struct {
	row   []byte
	moves map[tensor.Type][]move
}

func (e *embedding) reserve(t tensor.Tensor) {
	if n := t.Type.Bytes(t.Cols()); len(e.row) < n {
		e.row = make([]byte, n)
	}
	if e.moves[t.Type] == nil {
		e.moves[t.Type] = findMoves(t.Type)
	}
}

// A move takes some bits of a field back to their place, within as many bytes of the file's block as the field has.
type move struct {
	field, size  int // its offset in the row's repacked block, and its bytes
	to, rotation int
	mask         uint32
}

// moveBits makes a move in each block of a row. The field has type T.
func moveBits[T field](to, from []byte, blockBytes, lanes int, mv move) {
	for at := 0; at < len(to); at += blockBytes {
		value := uint32(*(*T)(unsafe.Pointer(&from[at*lanes])))
		*(*T)(unsafe.Pointer(&to[at])) |= T(bits.RotateLeft32(value, mv.rotation) & mv.mask)
	}
}

// findMoves inverts repacking, which only moves bits, by sending each bit of a block through it alone.
func findMoves(t tensor.Type) (moves []move) {
	block, panel := make([]byte, t.BlockBytes()), make([]byte, 2*t.BlockBytes())
	follow := func(lanes, lane int) (bit int) {
		clear(panel)
		(&rowWriter{panel: panel, lanes: lanes, lane: lane}).row(t, block)
		rest := bytes.TrimLeft(panel, "\x00")
		return 8*(len(panel)-len(rest)) + bits.TrailingZeros8(rest[0])
	}
	for bit := range 8 * len(block) {
		clear(block)
		block[bit/8] = 1 << (bit % 8)
		// A second lane doubles the offset of the bit's field, and its own field follows the first lane's.
		alone, first, second := follow(1, 0), follow(2, 0), follow(2, 1)
		field, size := (first-alone)/8, (second-first)/8
		source := alone - 8*field
		at := slices.IndexFunc(moves, func(mv move) bool {
			return mv.field == field && bit < 8*(mv.to+size) && bit-8*mv.to-source == mv.rotation
		})
		if at < 0 {
			to := min(bit/8, len(block)-size)
			at, moves = len(moves), append(moves, move{field, size, to, bit - 8*to - source, 0})
		}
		moves[at].mask |= 1 << (bit - 8*moves[at].to)
	}
	return moves
}
