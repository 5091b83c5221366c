//go:build amd64 || arm64

package cpu

import (
	"slices"
	"sync"

	"github.com/lockstep/lockstep/internal/codebook"
	"github.com/lockstep/lockstep/tensor"
)

// The kernels look entries up in these tables, by name. An entry is 32 bits, with a nibble for each weight that holds the rank of its
// value among the codebook's. Weights 0 to 3 are the low nibbles of its bytes, and 4 to 7 the high ones.
var (
	codesIQ1    [2 * 2048]uint32 // and again with the bit that makes the delta negative
	codesIQ2XXS [256]uint32
	codesIQ2XS  [512]uint32
	codesIQ2S   [1024]uint32
	codesIQ3XXS [256]uint32
	codesIQ3S   [512]uint32
)

var fillCodes = sync.OnceFunc(func() {
	fill := func(codes []uint32, values []int8, entryLen int) {
		levels := slices.Compact(slices.Sorted(slices.Values(values)))
		for i, v := range values {
			codes[i/entryLen] |= uint32(slices.Index(levels, v)) << (i%4*8 + i%entryLen/4*4)
		}
	}
	fill(codesIQ1[:], codebook.IQ1(), 8)
	fill(codesIQ2XXS[:], codebook.IQ2XXS(), 8)
	fill(codesIQ2XS[:], codebook.IQ2XS(), 8)
	fill(codesIQ2S[:], codebook.IQ2S(), 8)
	fill(codesIQ3XXS[:], codebook.IQ3XXS(), 4)
	fill(codesIQ3S[:], codebook.IQ3S(), 4)
	for i, entry := range codesIQ1[:2048] {
		codesIQ1[2048+i] = entry | 0x44444444
	}
})

// hasCodebook reports whether a type's weights are looked up. That is so slow that its matmulKernel takes only one token, and its
// unpacker any more.
func hasCodebook(t tensor.Type) bool {
	return isIQ2(t) || t == tensor.IQ1_S || t == tensor.IQ1_M || t == tensor.IQ3_XXS || t == tensor.IQ3_S
}

func isIQ2(t tensor.Type) bool { return t == tensor.IQ2_XXS || t == tensor.IQ2_XS || t == tensor.IQ2_S }

// The rest of this file writes the layouts that gen/codebooks.go describes.

func (w *rowWriter) blockIQ2XXS(block []byte) {
	for g := range 8 {
		putValue(w, le.Uint32(block[2+8*g:]))
		putValue(w, sevenSigns(le.Uint32(block[6+8*g:])))
	}
	putValue(w, le.Uint16(block))
}

func (w *rowWriter) blockIQ2XS(block []byte) {
	for chunk := range 2 {
		scales := le.Uint32(block[66+4*chunk:])
		rest := scales & 0xf0f0f0f0
		for g := range 4 {
			four := le.Uint64(block[2+32*chunk+8*g:])
			low, high := evenBytes(four), evenBytes(four>>8)
			putValue(w, low)
			putValue(w, spreadSigns(high>>1&0x7f7f7f7f)|scales>>(8*g)<<28)
			rest |= high & 0x01010101 << g
		}
		putValue(w, rest)
	}
	putValue(w, le.Uint16(block))
}

func (w *rowWriter) blockIQ2S(block []byte) {
	for chunk := range 2 {
		var high uint32
		for g := range 4 {
			putValue(w, le.Uint32(block[2+16*chunk+4*g:]))
			putValue(w, spreadSigns(le.Uint32(block[34+16*chunk+4*g:])))
			high |= toBytes(uint32(block[66+4*chunk+g]), 2) << (2 * g)
		}
		putValue(w, high)
		putValue(w, le.Uint32(block[74+4*chunk:]))
	}
	putValue(w, le.Uint16(block))
}

func (w *rowWriter) blockIQ3XXS(block []byte) {
	for g := range 8 {
		putValue(w, le.Uint32(block[2+8*g:]))
		putValue(w, le.Uint32(block[6+8*g:]))
		putValue(w, sevenSigns(le.Uint32(block[66+4*g:])))
	}
	putValue(w, le.Uint16(block))
}

func (w *rowWriter) blockIQ3S(block []byte) {
	for chunk := range 2 {
		for g := 4 * chunk; g < 4*chunk+4; g++ {
			putValue(w, le.Uint32(block[2+8*g:]))
			putValue(w, le.Uint32(block[6+8*g:]))
			putValue(w, spreadSigns(le.Uint32(block[74+4*g:])))
		}
		putValue(w, transposeBits(le.Uint32(block[66+4*chunk:])))
		putValue(w, le.Uint16(block[106+2*chunk:]))
	}
	putValue(w, le.Uint16(block))
}

func (w *rowWriter) blockIQ1S(block []byte) {
	for chunk := range 2 {
		putFours[uint32](w, block[2+16*chunk:][:16])
		rest := le.Uint64(block[34+8*chunk:])
		high := func(g int) uint32 { return toBytes(uint32(rest>>(16*g)), 3) }
		putValue(w, high(0)|high(1)<<3|high(2)&0x03030303<<6)
		putValue(w, high(3)|high(2)&0x04040404<<1|evenBytes(rest>>8)&0xf0f0f0f0)
	}
	putValue(w, le.Uint16(block))
}

func (w *rowWriter) blockIQ1M(block []byte) {
	var d uint32
	for chunk := range 2 {
		putFours[uint32](w, block[16*chunk:][:16])
		for half := range 2 {
			nibbles := le.Uint32(block[32+8*chunk+4*half:])
			putValue(w, toBytes(nibbles, 4)|toBytes(nibbles>>16, 4)<<4)
		}
		words := le.Uint32(block[48+4*chunk:])
		scales := words&0xfff | words>>16&0xfff<<12
		putValue(w, uint16(scales))
		putValue(w, uint8(scales>>16))
		d |= (words>>12&15 | words>>28<<4) << (8 * chunk)
	}
	putValue(w, uint16(d))
}

// toBytes moves each of the lowest four fields of n bits to a byte of its own.
func toBytes(x uint32, n int) uint32 {
	mask := uint32(1)<<n - 1
	return x&mask | x>>n&mask<<8 | x>>(2*n)&mask<<16 | x>>(3*n)&mask<<24
}

func evenBytes(x uint64) uint32 {
	x &= 0x00ff00ff00ff00ff
	x = (x | x>>8) & 0x0000ffff0000ffff
	return uint32(x | x>>16)
}

// spreadSigns moves the sign of weight 8e+i, of 32, to bit e of the nibble that the weight has in an entry.
func spreadSigns(x uint32) uint32 {
	swap := func(mask uint32, distance int) {
		differ := (x ^ x>>distance) & mask
		x ^= differ | differ<<distance
	}
	swap(0x00aa00aa, 7)  // bits 0 and 3 of a sign's position
	swap(0x0000cccc, 14) // bits 1 and 4
	return x
}

// sevenSigns is spreadSigns for four times seven signs under a scale, which stays where the eighth signs would go.
func sevenSigns(word uint32) uint32 { return spreadSigns(toBytes(word, 7)) | word&0xf0000000 }
