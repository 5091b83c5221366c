package tensor

import (
	"encoding/binary"
	"math"
)

// GroupLen is the number of weights that share an entry of [Block.Scales] and [Block.Mins].
const GroupLen = 16

// Block is a quantized block of any type with its bits unpacked. Weight i, in group g = i/GroupLen, is
//
//	D*Scales[g]*Q[i] - DMin*Mins[g]
//
// The 32-wide types have no Scales or Mins, which count as 1, and DMin needs [Type.HasMinimums].
// Fields that a type lacks are left untouched.
type Block struct {
	D, DMin      float32
	Scales, Mins [256 / GroupLen]int8
	Q            [256]int8 // with the type's offset or table applied: Q4_0's lie in -8..7
}

// Unpack reads the block at the start of src. The type is quantized and supported.
func (t Type) Unpack(b *Block, src []byte) {
	switch t {
	case Q8_0:
		b.unpackQ80(src)
	case Q4_0:
		b.unpackQ40(src)
	case Q4_1:
		b.unpackQ41(src)
	case Q5_0:
		b.unpackQ50(src)
	case Q5_1:
		b.unpackQ51(src)
	case IQ4_NL:
		b.unpackIQ4NL(src)
	case MXFP4:
		b.unpackMXFP4(src)
	case Q2_K:
		b.unpackQ2K(src)
	case Q3_K:
		b.unpackQ3K(src)
	case Q4_K:
		b.unpackQ4K(src)
	case Q5_K:
		b.unpackQ5K(src)
	case Q6_K:
		b.unpackQ6K(src)
	case IQ4_XS:
		b.unpackIQ4XS(src)
	case IQ3_S:
		b.unpackIQ3S(src)
	case IQ3_XXS:
		b.unpackIQ3XXS(src)
	case IQ2_S:
		b.unpackIQ2S(src)
	case IQ2_XS:
		b.unpackIQ2XS(src)
	case IQ2_XXS:
		b.unpackIQ2XXS(src)
	case IQ1_S:
		b.unpackIQ1S(src)
	case IQ1_M:
		b.unpackIQ1M(src)
	default:
		panic("tensor: cannot unpack " + t.String())
	}
}

// What a nibble stands for, in each type that has 16 bytes of them for 32 weights.
var (
	unsigned  = [16]int8{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	centred   = [16]int8{-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7}
	nonlinear = [16]int8{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	twiceE2M1 = [16]int8{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}
)

// nibbles reads 16 bytes, whose low nibbles are weights 0 to 15 and whose high nibbles are 16 to 31.
func nibbles(q []int8, src []byte, values *[16]int8) {
	for i, pair := range src[:16] {
		q[i], q[i+16] = values[pair&15], values[pair>>4]
	}
}

// fiveBits reads a word with the fifth bit of each of 32 weights, and then their nibbles.
func fiveBits(q []int8, src []byte, offset int8) {
	fifth := binary.LittleEndian.Uint32(src)
	for i, pair := range src[4:20] {
		q[i] = int8(pair&15|byte(fifth>>i&1)<<4) - offset
		q[i+16] = int8(pair>>4|byte(fifth>>(i+16)&1)<<4) - offset
	}
}

// Q8_0 is d, then 32 signed bytes.
func (b *Block) unpackQ80(src []byte) {
	b.D = half(src)
	for i, q := range src[2:34] {
		b.Q[i] = int8(q)
	}
}

// Q4_0 is d, then nibbles.
func (b *Block) unpackQ40(src []byte) {
	b.D = half(src)
	nibbles(b.Q[:], src[2:], &centred)
}

// Q4_1 is d, a number to add to each weight, then nibbles.
func (b *Block) unpackQ41(src []byte) {
	b.D, b.DMin = half(src), -half(src[2:])
	nibbles(b.Q[:], src[4:], &unsigned)
}

// Q5_0 and Q5_1 are Q4_0 and Q4_1 with a bit more.
func (b *Block) unpackQ50(src []byte) {
	b.D = half(src)
	fiveBits(b.Q[:], src[2:], 16)
}

func (b *Block) unpackQ51(src []byte) {
	b.D, b.DMin = half(src), -half(src[2:])
	fiveBits(b.Q[:], src[4:], 0)
}

// IQ4_NL is Q4_0 with values that lie closer together near zero.
func (b *Block) unpackIQ4NL(src []byte) {
	b.D = half(src)
	nibbles(b.Q[:], src[2:], &nonlinear)
}

// MXFP4 is a byte e, which stands for 2^(e-127), then nibbles that are tiny floats. Doubled, those are integers.
func (b *Block) unpackMXFP4(src []byte) {
	e := int32(src[0])
	b.D = math.Float32frombits(uint32(max((e-1)<<23, (e+1)<<21))) // the second is for the two denormals
	nibbles(b.Q[:], src[1:], &twiceE2M1)
}
