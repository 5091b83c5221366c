package cuda

// This file is the oracle for repack.cu. It builds panels on the host, from the integers that package tensor unpacks.

import (
	"encoding/binary"
	"slices"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// A packing is how a quantized type's blocks are rearranged.
type packing struct {
	bits int // of each integer
	// pack appends a block to the row's stream, and to its spare bytes.
	pack func(p *packer, block []byte)
}

var packings = map[tensor.Type]packing{
	tensor.Q8_0:   {8, (*packer).pairedBlock},
	tensor.Q5_0:   {5, (*packer).pairedBlock},
	tensor.Q4_0:   {4, (*packer).pairedBlock},
	tensor.IQ4_NL: {4, (*packer).pairedBlock},
	tensor.MXFP4:  {4, tableBlock(1)},
	tensor.Q5_1:   {5, plainBlock(0, 4)},
	tensor.Q4_1:   {4, plainBlock(0, 4)},
	tensor.Q6_K:   {6, plainBlock(192, 208)},
	tensor.Q5_K:   {5, plainBlock(0, 16)},
	tensor.Q4_K:   {4, plainBlock(0, 16)},
	tensor.Q3_K:   {3, plainBlock(0, 0)},
	tensor.Q2_K:   {2, plainBlock(0, 16)},
	tensor.IQ4_XS: {4, tableBlock(8)},

	tensor.IQ3_S:   {pack: (*packer).codedBlock},
	tensor.IQ3_XXS: {pack: (*packer).codedBlock},
	tensor.IQ2_S:   {pack: (*packer).codedBlock},
	tensor.IQ2_XS:  {pack: (*packer).codedBlock},
	tensor.IQ2_XXS: {pack: (*packer).codedBlock},
	tensor.IQ1_M:   {pack: (*packer).codedBlock},
	tensor.IQ1_S:   {pack: (*packer).codedBlock},
}

// A packer makes the panels of a matrix.
type packer struct {
	tensor.Tensor
	layout
	packing
	geometry
	block         tensor.Block
	stream, spare []byte // of the current row
}

func newPacker(t tensor.Tensor) *packer {
	return &packer{Tensor: t, layout: layouts[t.Type], packing: packings[t.Type], geometry: geometryOf(t.Type, t.Cols())}
}

// panel fills dst with one panel. Rows past the matrix's end, and bytes past a stream's, are zero.
func (p *packer) panel(dst []byte, panel int) {
	clear(dst)
	for lane := range min(panelRows, p.Rows()-panel*panelRows) {
		stream := p.row(p.Row(panel*panelRows + lane))
		for at := 0; at < len(stream); at += vectorBytes {
			copy(dst[at*panelRows+lane*vectorBytes:][:vectorBytes], stream[at:])
		}
		extras, words := dst[p.rowLines*lineBytes:], p.spareBytes/4
		trailers := extras[int(p.runs)*words*panelRows*4:]
		for run := 0; run*p.spareBytes < len(p.spare); run++ {
			spare := p.spare[run*p.spareBytes:]
			for i := range min(words, ceilDiv(len(spare), 4)) {
				copy(extras[4*((run*words+i)*panelRows+lane):][:4], spare[4*i:])
			}
			if p.spareBytes%4 != 0 {
				copy(trailers[2*(run*panelRows+lane):][:2], spare[4*words:])
			}
		}
	}
}

// row returns a row's stream, and sets p.spare.
func (p *packer) row(row []byte) []byte {
	if p.pack == nil {
		return row
	}
	p.stream, p.spare = p.stream[:0], p.spare[:0]
	for block := range slices.Chunk(row, p.Type.BlockBytes()) {
		p.pack(p, block)
	}
	return p.stream
}

func (p *packer) pairedBlock(block []byte) {
	if size := len(block); len(p.stream)%(2*size) == 0 {
		p.stream = append(p.stream, block[0], block[1], 0, 0)
	} else {
		copy(p.stream[len(p.stream)-size:], block[:2])
	}
	if p.Type == tensor.IQ4_NL {
		p.picks(block[2:])
	} else {
		p.integers(block)
	}
}

// plainBlock puts some bytes of a block before its integers. Its spare bytes are its last.
func plainBlock(first, end int) func(p *packer, block []byte) {
	return func(p *packer, block []byte) {
		p.stream, p.spare = append(p.stream, block[first:end]...), append(p.spare, block[len(block)-p.spareBytes:]...)
		p.integers(block)
	}
}

// tableBlock is for a block that is n spare bytes and then nibbles.
func tableBlock(spare int) func(p *packer, block []byte) {
	return func(p *packer, block []byte) {
		p.spare = append(p.spare, block[:spare]...)
		p.picks(block[spare:])
	}
}

var le = binary.LittleEndian

// picks appends the file's nibbles as Table in integers.cuh.
func (p *packer) picks(nibbles []byte) {
	lowOfEach := func(x uint32) uint32 { return x&0xf | x>>4&0xf0 | x>>8&0xf00 | x>>12&0xf000 }
	for ; len(nibbles) > 0; nibbles = nibbles[4:] {
		word := le.Uint32(nibbles)
		p.stream = le.AppendUint32(p.stream, lowOfEach(word)|lowOfEach(word>>4)<<16)
	}
}

// integers appends those of a block, each 32 of them as Packed in integers.cuh.
func (p *packer) integers(block []byte) {
	const eachByte = 0x01010101

	p.Type.Unpack(&p.block, block)
	values := bytesOf(p.block.Q[:p.Type.BlockLen()])
	if p.bits == 8 {
		p.stream = append(p.stream, values...)
		return
	}
	top := uint(min(p.bits&^1, 4))
	low := uint(p.bits) - top
	for ; len(values) > 0; values = values[32:] {
		var words [8]uint32
		for q := range uint(8) {
			quad := le.Uint32(values[4*q:])
			if top == 4 {
				words[q%4] |= quad >> low & (0xf * eachByte) << (4 - q/4*4)
			} else {
				words[q/4] |= quad >> low & (3 * eachByte) << (6 - q%4*2)
			}
			words[top+q*low/8] |= quad & ((1<<low - 1) * eachByte) << (q * low % 8)
		}
		p.stream = append(p.stream, bytesOf(words[:p.bits])...)
	}
}

// quickMatrix is NewMatrix, but packs a large matrix here. The emulator takes as long to repack one as to multiply by it.
func quickMatrix(b kernels.Backend, t tensor.Tensor) (kernels.Matrix, error) {
	be, ok := b.(*backend)
	if !ok || len(t.Data) < 1<<20 {
		return b.NewMatrix(t)
	}
	m, p := newMatrix(t), newPacker(t)
	panels := make([]byte, m.panels()*m.panelBytes())
	for i := range m.panels() {
		p.panel(panels[i*m.panelBytes():][:m.panelBytes()], i)
	}
	return m, be.do(func() (err error) {
		if m.lines, err = be.alloc(len(panels)); err == nil {
			be.upload(m.lines, panels)
			be.markCold(m.lines)
		}
		return err
	})
}
