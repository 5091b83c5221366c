package tensor

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// Decode dequantizes the weights at the start of src into dst, a whole number of blocks. It panics unless the type is
// supported.
//
// Every product below is exact in float32, so the only rounding is the subtraction of a minimum.
func (t Type) Decode(dst []float32, src []byte) {
	switch t {
	case F32:
		for i := range dst {
			dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(src[4*i:]))
		}
	case F16:
		for i := range dst {
			dst[i] = half(src[2*i:])
		}
	case BF16:
		for i := range dst {
			dst[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(src[2*i:])) << 16)
		}
	default:
		if !t.Supported() {
			panic("tensor: cannot decode " + t.String())
		}
		var b Block
		for n := t.BlockLen(); len(dst) > 0; dst, src = dst[n:], src[t.BlockBytes():] {
			t.Unpack(&b, src)
			b.decode(t, dst[:n])
		}
	}
}

func (b *Block) decode(t Type, dst []float32) {
	grouped, hasMinimums := t.BlockLen() > 32, t.HasMinimums()
	for g := range len(dst) / GroupLen {
		scale, minimum := b.D, b.DMin
		if grouped {
			scale, minimum = scale*float32(b.Scales[g]), minimum*float32(b.Mins[g])
		}
		if !hasMinimums {
			minimum = 0
		}
		group := (*[GroupLen]float32)(dst[g*GroupLen:])
		for i, q := range (*[GroupLen]int8)(b.Q[g*GroupLen:]) {
			group[i] = float32(scale*asFloat[uint8(q)]) - float32(minimum)
		}
	}
}

// asFloat has the value of each int8. Loading one is quicker than converting it.
var asFloat = func() (values [256]float32) {
	for i := range values {
		values[i] = float32(int8(i))
	}
	return values
}()

func half(src []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(src)).Float32() }
