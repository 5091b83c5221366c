package tensor

import (
	"encoding/binary"
	"math/bits"

	"github.com/x448/float16"

	"github.com/lockstep/lockstep/internal/codebook"
)

// The IQ1, IQ2 and IQ3 types store indices into a codebook. A stored scale s stands for the odd number 2s+1, and the power of two that
// goes with it is part of D. So, as in Q6_K, a weight is exactly D times two small integers.

// IQ2_XXS is d, then for each 32 weights four indices and a word: seven signs for each eight weights, under a 4-bit scale.
func (b *Block) unpackIQ2XXS(src []byte) {
	b.D = half(src) / 8
	for j := range 8 {
		indices, word := src[2+8*j:], binary.LittleEndian.Uint32(src[6+8*j:])
		b.wideScale(j, byte(word>>28))
		for i := range 4 {
			signed(b.Q[32*j+8*i:][:8], codebook.IQ2XXS()[8*int(indices[i]):], evenSigns(byte(word>>(7*i))))
		}
	}
}

// IQ2_XS is d, then for each eight weights seven signs over a 9-bit index, then a 4-bit scale for each 16.
func (b *Block) unpackIQ2XS(src []byte) {
	b.D = half(src) / 8
	b.narrowScales(src[66:])
	for i := range 32 {
		both := binary.LittleEndian.Uint16(src[2+2*i:])
		signed(b.Q[8*i:][:8], codebook.IQ2XS()[8*(both&511):], evenSigns(byte(both>>9)))
	}
}

// IQ2_S is d, the low bytes of 10-bit indices, signs, the indices' top pairs, then a 4-bit scale for each 16 weights.
func (b *Block) unpackIQ2S(src []byte) {
	b.D = half(src) / 8
	b.narrowScales(src[74:])
	for i := range 32 {
		index := int(src[2+i]) | int(src[66+i/4]>>(i%4*2)&3)<<8
		signed(b.Q[8*i:][:8], codebook.IQ2S()[8*index:], src[34+i])
	}
}

// IQ3_XXS is d, an index for each four weights, then IQ2_XXS's word for each 32.
func (b *Block) unpackIQ3XXS(src []byte) {
	b.D = half(src) / 4
	for j := range 8 {
		indices, word := src[2+8*j:], binary.LittleEndian.Uint32(src[66+4*j:])
		b.wideScale(j, byte(word>>28))
		for i := range 8 {
			signed(b.Q[32*j+4*i:][:4], codebook.IQ3XXS()[4*int(indices[i]):], evenSigns(byte(word>>(i/2*7)))>>(i%2*4))
		}
	}
}

// IQ3_S is d, the low bytes of a 9-bit index for each four weights, their top bits, signs, then a 4-bit scale for each 32 weights.
func (b *Block) unpackIQ3S(src []byte) {
	b.D = half(src)
	for j := range 8 {
		b.wideScale(j, src[106+j/2]>>(j%2*4)&15)
	}
	for i := range 64 {
		index := int(src[2+i]) | int(src[66+i/8]>>(i%8)&1)<<8
		signed(b.Q[4*i:][:4], codebook.IQ3S()[4*index:], src[74+i/2]>>(i%2*4))
	}
}

// IQ1_S is d, the low bytes of 11-bit indices, then 16 bits for each 32 weights: the top three of four indices, a 3-bit scale, and
// the sign of the delta.
func (b *Block) unpackIQ1S(src []byte) {
	b.D = half(src) / 8
	for j := range 8 {
		rest := binary.LittleEndian.Uint16(src[34+2*j:])
		b.wideScale(j, byte(rest>>12&7))
		for i := range 4 {
			ternary(b.Q[32*j+8*i:], int(src[2+4*j+i])|int(rest>>(3*i)&7)<<8, byte(rest>>15))
		}
	}
}

// IQ1_M is the low bytes of 11-bit indices, a nibble for each with the sign of its delta over its top three bits, then 16 bits for
// each 64 weights: four 3-bit scales under a quarter of d.
func (b *Block) unpackIQ1M(src []byte) {
	var d uint16
	for j := range 4 {
		word := binary.LittleEndian.Uint16(src[48+2*j:])
		d |= word >> 12 << (4 * j)
		for i := range 4 {
			b.Scales[4*j+i] = odd(byte(word >> (3 * i) & 7))
		}
	}
	b.D = float16.Frombits(d).Float32() / 8
	for i := range 32 {
		nibble := src[32+i/2] >> (i % 2 * 4) & 15
		ternary(b.Q[8*i:], int(src[i])|int(nibble&7)<<8, nibble>>3)
	}
}

func odd(s byte) int8 { return int8(2*s + 1) }

// wideScale sets the scale of weights 32j to 32j+31.
func (b *Block) wideScale(j int, s byte) { b.Scales[2*j], b.Scales[2*j+1] = odd(s), odd(s) }

// narrowScales reads a nibble for each group.
func (b *Block) narrowScales(src []byte) {
	for j, pair := range src[:8] {
		b.Scales[2*j], b.Scales[2*j+1] = odd(pair&15), odd(pair>>4)
	}
}

// evenSigns keeps seven sign bits, and adds the eighth that makes the number of negative weights even.
func evenSigns(signs byte) byte { return signs&127 | byte(bits.OnesCount8(signs&127))<<7 }

// signed fills q from a codebook's entry, and negates the weights whose bits are set.
func signed(q, entry []int8, signs byte) {
	for i := range q {
		q[i] = entry[i] * (1 - 2*int8(signs>>i&1))
	}
}

// ternary reads eight weights of -1, 0 or 1, which a delta of 1/8 moves up or down. They count in eighths.
func ternary(q []int8, index int, down byte) {
	for i, v := range codebook.IQ1()[8*index:][:8] {
		q[i] = 8*v + 1 - 2*int8(down)
	}
}
