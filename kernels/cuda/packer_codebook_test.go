package cuda

// The host packer for the layouts of codebooks.cuh. It reads a block into plain fields, and writes those one by one.

import "github.com/lockstep/lockstep/tensor"

// bitString is bytes whose bits count from the low end of the first.
type bitString []byte

func (s bitString) get(at, width int) (value int) {
	for i := range width {
		value |= int(s[(at+i)/8]>>((at+i)%8)&1) << i
	}
	return value
}

func (s bitString) put(at, width, value int) {
	for i := range width {
		s[(at+i)/8] |= byte(value>>i&1) << ((at + i) % 8)
	}
}

// putIndices writes four in a row: the first 32 bits at low, and the others at high.
func (s bitString) putIndices(low, high, width int, index func(j int) int) {
	all := 0
	for j := range 4 {
		all |= index(j) << (width * j)
	}
	s.put(low, 32, all)
	s.put(high, 4*width-32, all>>32)
}

// putSigns writes a word of the signs of four eights. In IQ3, weights k and k+4 share a byte.
func (s bitString) putSigns(at int, iq3 bool, signs func(j int) int) {
	for bit := range 32 {
		j, nibble := bit/8, bit%8
		if iq3 {
			nibble = nibble%4*2 + nibble/4
		}
		s.put(at+4*nibble+j, 1, signs(j)>>(bit%8))
	}
}

// putParities is putSigns for seven signs of each eight. Each nibble is then the parity of the signs up to it.
func (s bitString) putParities(at int, iq3 bool, signs func(j int) int) {
	word, parities := make(bitString, 4), 0
	word.putSigns(0, iq3, signs)
	for nibble := range 7 {
		parities ^= word.get(4*nibble, 4)
		s.put(at+4*nibble, 4, parities)
	}
}

// codedBlock lays a block out as its vectors, its extras and its trailer. All places are in bits.
func (p *packer) codedBlock(block []byte) {
	in, out := bitString(block), make(bitString, len(block))
	copyBits := func(to, from, width int) { out.put(to, width, in.get(from, width)) }
	if p.Type != tensor.IQ1_M {
		copyBits(8*len(block)-16, 0, 16)
		in = in[2:]
	}
	for g := range 8 {
		switch p.Type {
		case tensor.IQ3_S:
			for side := range 2 {
				out.putIndices(64*g+32*side, 768+32*side+4*g, 9, func(j int) int {
					return int(in[8*g+4*side+j]) | in.get(512+8*g+4*side+j, 1)<<8
				})
			}
			out.putSigns(512+32*g, true, func(j int) int { return int(in[72+4*g+j]) })
			copyBits(832+4*g, 832+4*g, 4)
		case tensor.IQ3_XXS:
			copy(out[8*g:][:8], in[8*g:])
			out.putParities(512+32*g, true, func(j int) int { return in.get(512+32*g+7*j, 7) })
			copyBits(540+32*g, 540+32*g, 4)
		case tensor.IQ2_S:
			out.putIndices(64*g, 512+16*g, 10, func(j int) int { return int(in[4*g+j]) | in.get(512+8*g+2*j, 2)<<8 })
			out.putSigns(64*g+32, false, func(j int) int { return int(in[32+4*g+j]) })
			copyBits(520+16*g, 576+8*g, 8)
		case tensor.IQ2_XS:
			out.putIndices(64*g, 64*g+60, 9, func(j int) int { return in.get(64*g+16*j, 9) })
			out.putParities(64*g+32, false, func(j int) int { return in.get(64*g+16*j+9, 7) })
			copyBits(512+8*g, 512+8*g, 8)
		case tensor.IQ2_XXS:
			copyBits(64*g, 64*g, 32)
			out.putParities(64*g+32, false, func(j int) int { return in.get(64*g+32+7*j, 7) })
			copyBits(64*g+60, 64*g+60, 4)
		case tensor.IQ1_S:
			out.putIndices(32*g, 256+16*g, 11, func(j int) int { return int(in[4*g+j]) | in.get(256+16*g+3*j, 3)<<8 })
			copyBits(268+16*g, 268+16*g, 4)
		default:
			out.putIndices(32*g, 256+16*g, 11, func(j int) int { return int(in[4*g+j]) | in.get(256+16*g+4*j, 3)<<8 })
			for j := range 4 {
				copyBits(268+16*g+j, 259+16*g+4*j, 1)
			}
			copyBits(384+g/4*32+g%4*6, 384+g/2*16+g%2*6, 6)
			copyBits(408+g/4*32+g%4*2, 396+g/2*16+g%2*2, 2) // of d
		}
	}
	vectors := len(out) - p.spareBytes
	p.stream, p.spare = append(p.stream, out[:vectors]...), append(p.spare, out[vectors:]...)
}
