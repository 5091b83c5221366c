package cuda

import (
	"encoding/binary"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/tensor"
)

// The sizes in matrix.cuh.
const (
	panelRows   = 8
	vectorBytes = 16
	lineBytes   = panelRows * vectorBytes
)

// A layout is the host's half of one in layout.cuh: it rearranges a row of the file, and changes no value.
type layout struct {
	activations activations
	bits        int // of each integer
	// trailerBytes are taken from the end of each block, and kept after the panel's lines.
	trailerBytes int
	// pack appends a row's stream to dst.
	pack func(p *packer, dst, row []byte) []byte
}

var layouts = map[tensor.Type]layout{
	tensor.F32:  {floats, 0, 0, (*packer).floats},
	tensor.F16:  {floats, 0, 0, (*packer).floats},
	tensor.Q8_0: {blocks, 8, 0, (*packer).blocks},
	tensor.Q5_0: {blocks, 5, 0, (*packer).blocks},
	tensor.Q4_0: {blocks, 4, 0, (*packer).blocks},
	tensor.Q4_K: {superblocks, 4, 0, (*packer).offsetSuperblocks},
	tensor.Q6_K: {superblocks, 6, 2, (*packer).centredSuperblocks},
}

// geometry mirrors Geometry in matrix.cuh.
type geometry struct{ runs, rowLines, panelLines int32 }

func geometryOf(t tensor.Type, cols int) geometry {
	runs := ceilDiv(cols, kernels.RunLen)
	trailers := runs * layouts[t].trailerBytes
	// An odd last block of 32 brings the 2 bytes of its missing partner's scale. It always ends 2 bytes past a word,
	// so they never need another line.
	rowLines := ceilDiv(t.Bytes(cols)-trailers, vectorBytes)
	return geometry{int32(runs), int32(rowLines), int32(rowLines + ceilDiv(panelRows*trailers, lineBytes))}
}

// A packer holds the scratch that one goroutine needs to pack panels of a matrix.
type packer struct {
	tensor.Tensor
	layout
	geometry
	block  tensor.Block
	stream []byte
}

func newPacker(t tensor.Tensor) *packer {
	return &packer{Tensor: t, layout: layouts[t.Type], geometry: geometryOf(t.Type, t.Cols())}
}

// panel fills dst with one panel. Rows past the matrix's end, and bytes past a stream's, are zero.
func (p *packer) panel(dst []byte, panel int) {
	clear(dst)
	for lane := range min(panelRows, p.Rows()-panel*panelRows) {
		row := p.Row(panel*panelRows + lane)
		p.stream = p.pack(p, p.stream[:0], row)
		for at := 0; at < len(p.stream); at += vectorBytes {
			copy(dst[at*panelRows+lane*vectorBytes:][:vectorBytes], p.stream[at:])
		}
		if n := p.trailerBytes; n > 0 {
			trailers := dst[p.rowLines*lineBytes:]
			for run := range int(p.runs) {
				copy(trailers[(run*panelRows+lane)*n:][:n], row[(run+1)*p.Type.BlockBytes()-n:])
			}
		}
	}
}

func (*packer) floats(dst, row []byte) []byte { return append(dst, row...) }

func (p *packer) blocks(dst, row []byte) []byte {
	var secondScale int // where it goes in the pair's first word
	for size, b := p.Type.BlockBytes(), 0; len(row) > 0; row, b = row[size:], b+1 {
		if b%2 == 0 {
			dst = append(dst, row[0], row[1], 0, 0)
			secondScale = len(dst) - 2
		} else {
			copy(dst[secondScale:], row[:2])
		}
		dst = p.integers(dst, row)
	}
	return dst
}

func (p *packer) offsetSuperblocks(dst, row []byte) []byte {
	for size := p.Type.BlockBytes(); len(row) > 0; row = row[size:] {
		dst = p.integers(append(dst, row[:vectorBytes]...), row)
	}
	return dst
}

func (p *packer) centredSuperblocks(dst, row []byte) []byte {
	for size := p.Type.BlockBytes(); len(row) > 0; row = row[size:] {
		scales := row[size-p.trailerBytes-vectorBytes:][:vectorBytes]
		dst = p.integers(append(dst, scales...), row)
	}
	return dst
}

// integers appends the integers of the block at the start of src, each 32 of them as Packed in layout.cuh.
func (p *packer) integers(dst, src []byte) []byte {
	const eachByte = 0x01010101

	p.Type.Unpack(&p.block, src)
	values := bytesOf(p.block.Q[:p.Type.BlockLen()])
	if p.bits == 8 {
		return append(dst, values...)
	}
	low := uint(p.bits - 4) // bits below the top nibble
	for ; len(values) > 0; values = values[32:] {
		var words [8]uint32
		for q := range uint(8) {
			quad := binary.LittleEndian.Uint32(values[4*q:])
			words[q%4] |= quad >> low & (0xf * eachByte) << (4 - q/4*4)
			words[4+q*low/8] |= quad & ((1<<low - 1) * eachByte) << (q * low % 8)
		}
		dst = append(dst, bytesOf(words[:p.bits])...)
	}
	return dst
}
