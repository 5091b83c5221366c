//go:build amd64 || arm64

package cpu

import "github.com/lockstep/lockstep/tensor"

// row writes the layouts that gen/formats.go describes. Package tensor describes the file's.
// It only moves bits, which Embed relies on.
func (w *rowWriter) row(t tensor.Type, src []byte) {
	switch t {
	case tensor.F32:
		put[uint32](w, src)
		return
	case tensor.F16, tensor.BF16:
		put[uint16](w, src)
		return
	}
	for size := t.BlockBytes(); len(src) > 0; src = src[size:] {
		switch block := src[:size]; t {
		case tensor.Q8_0, tensor.Q4_0, tensor.IQ4_NL:
			putFours[uint32](w, block[2:])
			putValue(w, le.Uint16(block))
		case tensor.MXFP4:
			putFours[uint32](w, block[1:])
			putValue(w, block[0])
		case tensor.Q4_1, tensor.Q5_0, tensor.Q5_1:
			putFours[uint32](w, block[size-16:])
			if t != tensor.Q4_1 {
				putValue(w, transposeBits(le.Uint32(block[size-20:])))
			}
			if t != tensor.Q5_0 {
				putValue(w, le.Uint16(block[2:]))
			}
			putValue(w, le.Uint16(block))
		case tensor.Q2_K:
			w.blockQ2K(block)
		case tensor.Q3_K:
			w.blockQ3K(block)
		case tensor.Q4_K:
			w.blockWithHeader(block, nil, block[16:])
		case tensor.Q5_K:
			w.blockWithHeader(block, block[16:48], block[48:])
		case tensor.Q6_K:
			w.blockQ6K(block)
		case tensor.IQ4_XS:
			w.blockIQ4XS(block)
		case tensor.IQ1_S:
			w.blockIQ1S(block)
		case tensor.IQ1_M:
			w.blockIQ1M(block)
		case tensor.IQ2_XXS:
			w.blockIQ2XXS(block)
		case tensor.IQ2_XS:
			w.blockIQ2XS(block)
		case tensor.IQ2_S:
			w.blockIQ2S(block)
		case tensor.IQ3_XXS:
			w.blockIQ3XXS(block)
		case tensor.IQ3_S:
			w.blockIQ3S(block)
		}
	}
}

func (w *rowWriter) blockQ2K(block []byte) {
	for chunk := range 4 {
		w.bitPairs(block[16:], chunk)
		headers := le.Uint32(block[4*chunk:])
		putValue(w, headers&0xff0000ff|headers>>8&0xff00|headers&0xff00<<8)
	}
	put[uint16](w, block[80:])
}

func (w *rowWriter) blockQ3K(block []byte) {
	for chunk := range 4 {
		w.bitPairs(block[32:], chunk)
		w.singleBits(block, chunk)
		low, top := le.Uint32(block[96+chunk%2*4:])>>(chunk/2*4), le.Uint32(block[104:])>>(2*chunk)
		w.fourScales(low&0x0f0f0f0f | top&0x03030303<<4)
	}
	putValue(w, le.Uint16(block[108:]))
}

// blockWithHeader deals out the 96 bits of scales and minimums in Q4_K or Q5_K again, so that the kernel can treat
// every chunk alike.
func (w *rowWriter) blockWithHeader(block, fifthBits, nibbles []byte) {
	a, b, shared := uint64(le.Uint32(block[4:])), uint64(le.Uint32(block[8:])), uint64(le.Uint32(block[12:]))
	scales := a&0x3f3f3f3f | (shared&0x0f0f0f0f|a>>2&0x30303030)<<32 // a byte each
	mins := b&0x3f3f3f3f | (shared>>4&0x0f0f0f0f|b>>2&0x30303030)<<32
	headers, lowMins := scales|mins&0x3030303030303030<<2, uint64(0)
	for chunk := range 4 {
		putFours[uint32](w, nibbles[32*chunk:][:32])
		if fifthBits != nil {
			w.singleBits(fifthBits, chunk)
		}
		putValue(w, uint16(headers))
		lowMins |= (mins&0x0f | mins&0x0f00<<8) << (4 * chunk)
		headers, mins = headers>>16, mins>>16
	}
	putValue(w, le.Uint16(block))
	putValue(w, le.Uint16(block[2:]))
	putValue(w, uint32(lowMins))
}

// blockQ6K puts the six bits of each weight together, so that most weights are one instruction away.
func (w *rowWriter) blockQ6K(block []byte) {
	var fields [96]byte
	group := func(at int, low0, low1, top0, top1 uint64) { // of 16 weights, whose bits are lowest in these bytes
		const nibbles, pairs = 0x0f0f0f0f0f0f0f0f, 0x0303030303030303
		first, second := low0&nibbles|top0&pairs<<4, low1&nibbles|top1&pairs<<4
		last := second >> 32
		le.PutUint64(fields[at:], first|last&0x03030303<<6|last&0x0c0c0c0c<<36)
		le.PutUint32(fields[at+8:], uint32(second|last&0x30303030<<2))
	}
	for half := range 2 {
		for g := range 2 {
			low, top := (*[48]byte)(block[64*half+16*g:]), (*[16]byte)(block[128+32*half+16*g:])
			a0, a1, b0, b1 := le.Uint64(low[:]), le.Uint64(low[8:]), le.Uint64(low[32:]), le.Uint64(low[40:])
			t0, t1 := le.Uint64(top[:]), le.Uint64(top[8:])
			group(12*g, a0, a1, t0, t1)
			group(12*g+24, b0, b1, t0>>2, t1>>2)
			group(12*g+48, a0>>4, a1>>4, t0>>4, t1>>4)
			group(12*g+72, b0>>4, b1>>4, t0>>6, t1>>6)
		}
		for chunk := range 2 {
			putFours[uint32](w, fields[48*chunk:][:48])
			putFours[uint8](w, block[192+8*half+4*chunk:][:4])
		}
	}
	putValue(w, le.Uint16(block[208:]))
}

func (w *rowWriter) blockIQ4XS(block []byte) {
	for chunk := range 2 {
		putFours[uint32](w, block[8+64*chunk:][:64])
		low, top, scales := uint32(le.Uint16(block[4+2*chunk:])), uint32(block[2+chunk]), uint32(0)
		for g := range 4 {
			scales |= (low>>(4*g)&15 | top>>(2*g)&3<<4) << (8 * g)
		}
		w.fourScales(scales)
	}
	putValue(w, le.Uint16(block))
}

// bitPairs writes those of a chunk's 64 weights, from the file's 64 bytes.
func (w *rowWriter) bitPairs(src []byte, chunk int) {
	for g := range 4 {
		sixteen, pairs := (*[16]byte)(src[chunk/2*32+g%2*16:]), uint32(0)
		for quad := range 4 {
			pairs |= le.Uint32(sixteen[4*quad:]) >> (chunk%2*4 + g/2*2) & 0x03030303 << (2 * quad)
		}
		putValue(w, pairs)
	}
}

// singleBits writes the top bits of a chunk's 64 weights, from the file's 32 bytes.
func (w *rowWriter) singleBits(src []byte, chunk int) {
	var first, second uint32
	for quad := range 8 {
		both := le.Uint32(src[4*quad:]) >> (2 * chunk)
		first, second = first|both&0x01010101<<quad, second|both>>1&0x01010101<<quad
	}
	putValue(w, first)
	putValue(w, second)
}

// fourScales writes the low six bits of four bytes.
func (w *rowWriter) fourScales(s uint32) {
	putValue(w, uint16(s&63|s>>8&63<<6|s>>24<<12))
	putValue(w, uint8(s>>16&63|s>>28<<6))
}

// transposeBits moves bit i to bit i/4 of byte i%4.
func transposeBits(x uint32) (transposed uint32) {
	for b := range 4 {
		bits := x >> b & 0x11111111
		bits = (bits | bits>>3) & 0x03030303
		bits = (bits | bits>>6) & 0x000f000f
		transposed |= (bits | bits>>12) & 0xff << (8 * b)
	}
	return transposed
}
