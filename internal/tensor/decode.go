package tensor

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// Decode fills dst with the weights at the start of src. The type is supported, or BF16.
//
// Every product below is exact in float32, so the only rounding is Q4_K's subtraction.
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
		var b Block
		for n := t.BlockLen(); len(dst) > 0; dst, src = dst[n:], src[t.BlockBytes():] {
			t.Unpack(&b, src)
			b.decode(t, dst[:n])
		}
	}
}

func (b *Block) decode(t Type, dst []float32) {
	for i := range dst {
		g, q := i/GroupLen, float32(b.Q[i])
		switch t {
		case Q4_K:
			dst[i] = float32(b.D*float32(b.Scales[g])*q) - float32(b.DMin*float32(b.Mins[g]))
		case Q6_K:
			dst[i] = b.D * float32(b.Scales[g]) * q
		default:
			dst[i] = b.D * q
		}
	}
}

func half(src []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(src)).Float32() }
