package tensor

import "encoding/binary"

// GroupLen is the number of weights that share an entry of [Block.Scales] and [Block.Mins].
const GroupLen = 16

// Block is a quantized block of any type with its bits unpacked. Weight i, in group g = i/GroupLen, is
//
//	D*Scales[g]*Q[i] - DMin*Mins[g]
//
// The 32-wide types have only D and Q, and Q6_K has no DMin or Mins. Fields that a type lacks are left untouched.
type Block struct {
	D, DMin      float32
	Scales, Mins [256 / GroupLen]int8
	Q            [256]int8 // with the type's offset applied: Q4_0's lie in -8..7
}

// Unpack reads the block at the start of src. The type is quantized and supported.
func (t Type) Unpack(b *Block, src []byte) {
	switch t {
	case Q8_0:
		b.unpackQ80(src)
	case Q4_0:
		b.unpackQ40(src)
	case Q5_0:
		b.unpackQ50(src)
	case Q4_K:
		b.unpackQ4K(src)
	case Q6_K:
		b.unpackQ6K(src)
	default:
		panic("tensor: cannot unpack " + t.String())
	}
}

// Q8_0 is d, then 32 signed bytes.
func (b *Block) unpackQ80(src []byte) {
	b.D = half(src)
	for i, q := range src[2:34] {
		b.Q[i] = int8(q)
	}
}

// Q4_0 is d, then 16 bytes whose low nibbles are weights 0 to 15 and whose high nibbles are 16 to 31.
func (b *Block) unpackQ40(src []byte) {
	b.D = half(src)
	for i, q := range src[2:18] {
		b.Q[i] = int8(q&15) - 8
		b.Q[i+16] = int8(q>>4) - 8
	}
}

// Q5_0 is d, a word with the fifth bit of each weight, then nibbles as in Q4_0.
func (b *Block) unpackQ50(src []byte) {
	b.D = half(src)
	fifth := binary.LittleEndian.Uint32(src[2:])
	for i, q := range src[6:22] {
		b.Q[i] = int8(q&15|byte(fifth>>i&1)<<4) - 16
		b.Q[i+16] = int8(q>>4|byte(fifth>>(i+16)&1)<<4) - 16
	}
}

// Q4_K is d, dmin, 12 bytes with a 6-bit scale and minimum for each 32 weights, then 128 bytes of nibbles.
// Each 32 of those bytes hold 64 weights, the low nibbles first.
func (b *Block) unpackQ4K(src []byte) {
	b.D, b.DMin = half(src), half(src[2:])
	packed := src[4:16]
	set := func(j int, scale, minimum byte) {
		b.Scales[2*j], b.Scales[2*j+1] = int8(scale), int8(scale)
		b.Mins[2*j], b.Mins[2*j+1] = int8(minimum), int8(minimum)
	}
	for j := range 4 {
		scale, minimum, shared := packed[j], packed[j+4], packed[j+8]
		set(j, scale&63, minimum&63)
		set(j+4, shared&15|scale>>6<<4, shared>>4|minimum>>6<<4)
	}
	for i, q := range src[16:144] {
		at := i/32*64 + i%32
		b.Q[at] = int8(q & 15)
		b.Q[at+32] = int8(q >> 4)
	}
}

// Q6_K is 128 bytes of low nibbles, 64 bytes of top bit pairs, 16 signed scales, then d.
// Each half of the block is laid out alone.
func (b *Block) unpackQ6K(src []byte) {
	b.D = half(src[208:])
	for g, scale := range src[192:208] {
		b.Scales[g] = int8(scale)
	}
	for h := range 2 {
		low, top, q := src[64*h:], src[128+32*h:], b.Q[128*h:]
		for i := range 32 {
			q[i] = int8(low[i]&15|top[i]&3<<4) - 32
			q[i+32] = int8(low[i+32]&15|top[i]>>2&3<<4) - 32
			q[i+64] = int8(low[i]>>4|top[i]>>4&3<<4) - 32
			q[i+96] = int8(low[i+32]>>4|top[i]>>6<<4) - 32
		}
	}
}
