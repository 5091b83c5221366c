package main

import "slices"

// This is formats.go for IQ1, IQ2 and IQ3, as ../codebook.go writes them.

// A codebook says where a type's indices and signs are. A chunk starts with the same fields for each 32 weights: the low bytes of their
// indices, and in IQ2 and IQ3 a word of signs. An entry has a nibble for each weight. With a sign in the bit above its rank, that nibble
// is an index into the format's table.
type codebook struct {
	codes    string            // the Go variable that holds the entries
	entryLen int               // 4 or 8 weights
	high     func(i int) []cut // the high bytes of indices 4i to 4i+3 of the chunk, if they have any
	signs    signs
	delta    func(g int) []cut // one bit, which is the sign of all of the chunk's g'th 32 weights
	unit     float32           // what d is multiplied by
}

// In a word of signs, that of weight 8e+i is bit e of the nibble that weight i has in an entry of eight.
type signs int

const (
	noSigns signs = iota
	allSigns
	evenSigns // the top nibble holds something else, and each eighth sign is the parity of the other seven
)

// The tables are the weights with a clear sign bit, and then those with a set one. IQ3_XXS's are halved and its scales doubled.
var (
	valuesIQ1    = []int8{-7, 1, 9, 0, -9, -1, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0}
	valuesIQ2    = []int8{8, 25, 43, 0, -8, -25, -43, 0, 0, 0, 0, 0, 0, 0, 0, 0}
	valuesIQ3XXS = []int8{2, 6, 10, 14, 18, 22, 26, 31, -2, -6, -10, -14, -18, -22, -26, -31}
	valuesIQ3S   = []int8{1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15}
)

var codebookFormats = []format{
	{
		name: "IQ1S", chunkLen: 128, chunkBytes: 24, tailBytes: 2, integers: integers{5, nil, valuesIQ1, 16},
		codebook: &codebook{codes: "codesIQ1", entryLen: 8, high: highIQ1S, delta: deltaIQ1S, unit: 1. / 8},
		groupLen: 32, scaleOffset: -1, scale: func(g int) []cut { return twice(cut{u32, 20, 8*g + 4, 7}) },
	}, {
		name: "IQ1M", chunkLen: 128, chunkBytes: 27, tailBytes: 2, integers: integers{5, nil, valuesIQ1, 16},
		codebook: &codebook{codes: "codesIQ1", entryLen: 8, high: highBits(16, 4), unit: 1. / 8}, // the delta's sign is an index's top bit
		groupLen: 16, scaleOffset: -1, scale: scaleIQ1M,
	}, {
		name: "IQ2XXS", chunkLen: 64, chunkBytes: 16, tailBytes: 2, integers: integers{7, nil, valuesIQ2, 64},
		codebook: &codebook{codes: "codesIQ2XXS", entryLen: 8, signs: evenSigns, unit: 1. / 8},
		groupLen: 32, scaleOffset: -1, scale: func(g int) []cut { return twice(cut{u32, 8*g + 4, 28, 15}) },
	}, {
		name: "IQ2XS", chunkLen: 128, chunkBytes: 36, tailBytes: 2, integers: integers{7, nil, valuesIQ2, 64},
		codebook: &codebook{codes: "codesIQ2XS", entryLen: 8, high: highBits(32, 1), signs: evenSigns, unit: 1. / 8},
		groupLen: 16, scaleOffset: -1, scale: scaleIQ2XS,
	}, {
		name: "IQ2S", chunkLen: 128, chunkBytes: 40, tailBytes: 2, integers: integers{7, nil, valuesIQ2, 64},
		codebook: &codebook{codes: "codesIQ2S", entryLen: 8, high: highBits(32, 2), signs: allSigns, unit: 1. / 8},
		groupLen: 16, scaleOffset: -1, scale: func(g int) []cut { return twice(cut{u32, 36, 4 * g, 15}) },
	}, {
		name: "IQ3XXS", chunkLen: 64, chunkBytes: 24, tailBytes: 2, integers: integers{6, nil, valuesIQ3XXS, 32},
		codebook: &codebook{codes: "codesIQ3XXS", entryLen: 4, signs: evenSigns, unit: 1. / 4},
		groupLen: 32, scaleOffset: -2, scale: func(g int) []cut { return twice(twice(cut{u32, 12*g + 8, 28, 15})...) },
	}, {
		name: "IQ3S", chunkLen: 128, chunkBytes: 54, tailBytes: 2, integers: integers{5, nil, valuesIQ3S, 16},
		codebook: &codebook{codes: "codesIQ3S", entryLen: 4, high: highBits(48, 1), signs: allSigns, unit: 1},
		groupLen: 32, scaleOffset: -1, scale: func(g int) []cut { return twice(cut{u16, 52, 4 * g, 15}) },
	},
}

// twice doubles a value.
func twice(cuts ...cut) []cut {
	cuts = slices.Clone(cuts)
	for i := range cuts {
		cuts[i].shift--
		cuts[i].mask <<= 1
	}
	return cuts
}

// highBits has n bits of each index, from an offset on, the lowest bits of each four bytes first.
func highBits(at, n int) func(i int) []cut {
	return func(i int) []cut { return []cut{inBytes(at+i*n/8*4, i*n%8, 1<<n-1)} }
}

// An IQ1_S chunk ends with two words. The high nibbles of the second are each a delta's sign over a scale.
func highIQ1S(i int) []cut {
	return [][]cut{{inBytes(16, 0, 7)}, {inBytes(16, 3, 7)}, {inBytes(16, 6, 3), inBytes(20, 1, 4)}, {inBytes(20, 0, 7)}}[i]
}

func deltaIQ1S(g int) []cut { return []cut{{u32, 20, 8*g + 7, 1}} }

// An IQ1_M chunk ends with eight 3-bit scales, in fields of two bytes and one.
func scaleIQ1M(g int) []cut {
	switch {
	case g < 5:
		return twice(cut{u16, 24, 3 * g, 7})
	case g > 5:
		return twice(cut{u8, 26, 3*g - 16, 7})
	}
	return twice(cut{u16, 24, 15, 1}, cut{u8, 26, -1, 6})
}

// In IQ2_XS, an even group's scale is over its signs, and an odd one's is over the indices' high bits.
func scaleIQ2XS(g int) []cut {
	if g%2 == 0 {
		return twice(cut{u32, 4*g + 4, 28, 15})
	}
	return twice(cut{u32, 32, 4 * g, 15})
}

// lowAt is the offset of the low bytes of indices 4i to 4i+3.
func (c *codebook) lowAt(i int) int {
	if c.signs == noSigns {
		return 4 * i
	}
	return 4*i + 4*(i*c.entryLen/8)
}

// signsAt is the offset of the signs of the chunk's g'th 32 weights.
func (c *codebook) signsAt(g int) int { return c.lowAt((g+1)*8/c.entryLen) - 4 }

// signBits gives the shift and the mask that take the signs of the entry that starts with weight i from their word to their places.
func (c *codebook) signBits(i int) (shift int, mask uint32) {
	if c.entryLen == 4 {
		return i%32/8 + i%8 - 3, 0x08080808
	}
	return i%32/8 - 2, 0x44444444
}

// index is all of the chunk's n'th index.
func (c *codebook) index(n int) []cut {
	cuts := []cut{{u32, c.lowAt(n / 4), n % 4 * 8, 0xff}}
	if c.high != nil {
		for _, h := range c.high(n / 4) {
			cuts = append(cuts, cut{u32, h.at, h.shift + n%4*8 - 8, h.mask & 0xff << 8})
		}
	}
	return cuts
}
