package main

// This file describes each type's layout, as ../formats.go writes it. The kernels of every instruction set follow from it.

// A format is one type of weights. A row of them is a series of runs, and a run is a series of chunks and then a tail.
// Offsets are those within one row's chunk.
type format struct {
	name                  string
	chunkLen              int    // weights: 1 for floats, 32 for blocks, and more for superblocks
	chunkBytes, tailBytes int    // for each row
	number                number // of a float weight, of the scale that ends a block, or of the one that starts a tail
	integers
	codebook *codebook // if weights are looked up, in which case they have no quad
	eights   bool      // it needs the records with sums of eight activations

	addend bool // a block has an F16 before its scale, which is added to each weight

	// A superblock has a small integer scale for each group of a chunk: its bits less the offset.
	groupLen    int
	scale       func(group int) []cut
	scaleOffset int
	// minimums gives those of a chunk, with offsets from the tail's start. Each value is two groups', as int16.
	// The tail has dmin after d.
	minimums func(chunk int) [][]cut
}

// A number is a way to store a float.
type number int

const (
	f16 number = iota
	f32
	bf16
	e8m0 // a byte e, for 2^(e-128)
)

func (n number) bytes() int { return [...]int{f16: 2, f32: 4, bf16: 2, e8m0: 1}[n] }

// integers says what a quantized type multiplies the activations by.
type integers struct {
	depth  int               // in bits
	quad   func(i int) []cut // the bits of weights i to i+3 of the chunk, a byte each
	table  []int8            // what the bits stand for, if not for themselves
	offset int               // a power of two that makes any integer unsigned. With fewer than 8 bits, they include it
}

// wholeBytes is the offset of integers that take all of a byte's range.
const wholeBytes = 128

// A cut is some bits of a field: (field >> shift) & mask. A value is the union of its cuts.
type cut struct {
	width     width
	at, shift int    // a negative shift is to the left
	mask      uint32 // 0 keeps all
}

// A width says how a field fills its lane.
type width int

const (
	u32 width = iota
	u16
	u8
	s8
	twoU8 // each in a half of the lane
)

// inBytes cuts the same bits from each of four bytes.
func inBytes(at, shift int, mask uint32) cut { return cut{u32, at, shift, mask * 0x01010101} }

var (
	nonlinear = []int8{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	twiceE2M1 = []int8{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}
)

var formats = []format{
	{name: "F32", chunkLen: 1, chunkBytes: 4, number: f32},
	{name: "F16", chunkLen: 1, chunkBytes: 2},
	{name: "BF16", chunkLen: 1, chunkBytes: 2, number: bf16},

	{name: "Q80", chunkLen: 32, chunkBytes: 34, integers: integers{8, signedBytes, nil, wholeBytes}},
	{name: "Q40", chunkLen: 32, chunkBytes: 18, integers: integers{4, nibbles, nil, 8}},
	{name: "Q41", chunkLen: 32, chunkBytes: 20, integers: integers{4, nibbles, nil, 0}, addend: true},
	{name: "Q50", chunkLen: 32, chunkBytes: 22, integers: integers{5, withBit(4, 16, nibbles), nil, 16}},
	{name: "Q51", chunkLen: 32, chunkBytes: 24, integers: integers{5, withBit(4, 16, nibbles), nil, 0}, addend: true},
	{name: "IQ4NL", chunkLen: 32, chunkBytes: 18, integers: integers{4, nibbles, nonlinear, wholeBytes}},
	{name: "MXFP4", chunkLen: 32, chunkBytes: 17, integers: integers{4, nibbles, twiceE2M1, 16}, number: e8m0},

	{
		name: "Q2K", chunkLen: 64, chunkBytes: 20, tailBytes: 4, integers: integers{2, bitPairs, nil, 0},
		groupLen: 16, scale: scaleQ2K, minimums: minimumsQ2K,
	}, {
		name: "Q3K", chunkLen: 64, chunkBytes: 27, tailBytes: 2, integers: integers{3, withBit(2, 16, bitPairs), nil, 4},
		groupLen: 16, scale: fourScales(24), scaleOffset: 32,
	}, {
		name: "Q4K", chunkLen: 64, chunkBytes: 34, tailBytes: 8, integers: integers{4, wideNibbles, nil, 0},
		groupLen: 32, scale: headerScale(32), minimums: headerMinimums(34),
	}, {
		name: "Q5K", chunkLen: 64, chunkBytes: 42, tailBytes: 8, integers: integers{5, withBit(4, 32, wideNibbles), nil, 0},
		groupLen: 32, scale: headerScale(40), minimums: headerMinimums(42),
	}, {
		name: "Q6K", chunkLen: 64, chunkBytes: 52, tailBytes: 2, integers: integers{6, sixBits, nil, 32},
		groupLen: 16, scale: func(g int) []cut { return []cut{{width: s8, at: 48 + g}} },
	}, {
		name: "IQ4XS", chunkLen: 128, chunkBytes: 67, tailBytes: 2, integers: integers{4, nibbles, nonlinear, wholeBytes},
		groupLen: 32, scale: fourScales(64), scaleOffset: 32,
	},
}

// recordBytes is the size of a record of the activations that the format needs.
func (f format) recordBytes() int {
	switch f.chunkLen {
	case 1:
		return floatRecordBytes
	case 32:
		return blockRecordBytes
	}
	if f.eights {
		return eightRecordBytes
	}
	return superRecordBytes
}

// recordScale is where a superblock's record holds the activations' scale.
func (f format) recordScale() int {
	if f.eights {
		return eightScale
	}
	return superScale
}

func signedBytes(i int) []cut { return []cut{{at: i}} }

// Each 16 bytes of nibbles hold 32 weights, the low nibbles first. Wide ones hold 64 in 32 bytes.
func nibbles(i int) []cut     { return []cut{inBytes(i/32*16+i%16, i%32/16*4, 0x0f)} }
func wideNibbles(i int) []cut { return []cut{inBytes(i%32, i/32*4, 0x0f)} }

// Four bytes of bit pairs hold 16 weights, the lowest pairs first.
func bitPairs(i int) []cut { return []cut{inBytes(i/16*4, i%16/2, 0x03)} }

// withBit adds one more bit to each weight. From an offset on, four bytes hold those of 32 weights, the lowest bits first.
func withBit(bit, at int, others func(i int) []cut) func(i int) []cut {
	return func(i int) []cut { return append(others(i), inBytes(at+i/32*4, i%32/4-bit, 1<<bit)) }
}

// sixBits has 16 weights in 12 bytes, whose low six bits are the first 12. Each of the other four is in the top bits of
// three bytes, four apart.
func sixBits(i int) []cut {
	at := i / 16 * 12
	if i%16 < 12 {
		return []cut{inBytes(at+i%16, 0, 0x3f)}
	}
	return []cut{inBytes(at, 6, 0x03), inBytes(at+4, 4, 0x0c), inBytes(at+8, 2, 0x30)}
}

// fourScales are six bits each, in fields of two bytes and one. The last has the bits that the others leave.
func fourScales(at int) func(group int) []cut {
	return func(g int) []cut {
		return [][]cut{
			{{u16, at, 0, 63}}, {{u16, at, 6, 63}}, {{u8, at + 2, 0, 63}}, {{u16, at, 12, 0}, {u8, at + 2, 2, 0x30}},
		}[g]
	}
}

// A Q2_K chunk ends with a byte for each of groups 0, 2, 1 and 3: its minimum over its scale.
func scaleQ2K(g int) []cut { return []cut{{u32, 16, g/2*8 + g%2*16, 15}} }

func minimumsQ2K(chunk int) [][]cut {
	at := (chunk-3)*20 - 4
	return [][]cut{{{u32, at, 4, 0x000f000f}}, {{u32, at, 12, 0x000f000f}}}
}

// A chunk of Q4_K or Q5_K ends with a header, which is a byte for each group: its scale, under the top two bits of its
// minimum. The tail ends with the minimums' low nibbles: those of chunk c are nibble c of two 16-bit words.
func headerScale(at int) func(group int) []cut {
	return func(g int) []cut { return []cut{{u16, at, 8 * g, 63}} }
}

func headerMinimums(chunkBytes int) func(chunk int) [][]cut {
	return func(c int) [][]cut {
		return [][]cut{{{twoU8, (c-3)*chunkBytes - 2, 2, 0x00300030}, {u32, 4, 4 * c, 0x000f000f}}}
	}
}

// groupAt returns the group of a superblock's chunk that starts with the given weight.
func (f format) groupAt(first, length int) group {
	g := group{weight: first, first: first % superRecordLen, length: length, offset: f.offset}
	for i := g.first; i < g.first+length; i += 16 {
		g.sums = append(g.sums, superSums+i/4)
	}
	return g
}

// totalsAt is where a record holds the two sums of activations that a value of minimums multiplies.
func (f format) totalsAt(pair int) int {
	if f.groupLen == 32 {
		return superTotals
	}
	return superGroups + 4*pair
}
