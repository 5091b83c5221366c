package tensor

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
)

// A scaleField is one of the half floats in a quantized block.
type scaleField struct {
	offset int     // in bytes
	spread float32 // the weights' standard deviation is about this many times the field, when all other bits are random
	signed bool
}

var scaleFields = map[Type][]scaleField{
	Q8_0: {{0, 74, true}},
	Q4_0: {{0, 4.6, true}},
	Q5_0: {{0, 9.2, true}},
	Q4_K: {{0, 260, false}, {2, 260 / 7.5, false}}, // the mean nibble is 7.5, so this dmin centres the weights
	Q6_K: {{208, 1370, true}},
	Q4_1: {{0, 4.6, false}, {2, -4.6 / 7.5, false}},
	Q5_1: {{0, 9.2, false}, {2, -9.2 / 15.5, false}},
	Q5_K: {{0, 527, false}, {2, 527 / 15.5, false}},
	Q3_K: {{108, 43, true}},
	Q2_K: {{80, 14, false}, {82, 14 / 1.5, false}},

	IQ4_NL: {{0, 68, true}},
	IQ4_XS: {{0, 1260, true}},

	IQ3_S: {{0, 138, true}}, IQ3_XXS: {{0, 142, true}},
	IQ2_S: {{0, 56, true}}, IQ2_XS: {{0, 55, true}}, IQ2_XXS: {{0, 53, true}},
	IQ1_S: {{0, 7.3, true}},
}

// Random returns a matrix of a supported type, with weights of about the given standard deviation, for a test or a benchmark.
// Quantized blocks get random bits, so they reach every value that the type can hold.
// The same generator gives the same bytes on every machine.
func Random(t Type, rows, cols int, rng *rand.Rand, deviation float32) Tensor {
	if !t.Supported() {
		panic("tensor: cannot make random weights of " + t.String())
	}
	m := Tensor{Type: t, Shape: []int{cols, rows}}
	m.Data = make([]byte, m.Bytes())
	t.randomize(m.Data, rng, deviation)
	return m
}

func (t Type) randomize(dst []byte, rng *rand.Rand, deviation float32) {
	size := t.BlockBytes()
	if !t.Quantized() {
		const uniformSpread = 3.4641 // a uniform distribution this wide has a standard deviation of 1
		for ; len(dst) > 0; dst = dst[size:] {
			t.Encode(dst, []float32{(uniform(rng) - 0.5) * uniformSpread * deviation})
		}
		return
	}
	var word [8]byte
	for i := 0; i < len(dst); i += len(word) {
		binary.LittleEndian.PutUint64(word[:], rng.Uint64())
		copy(dst[i:], word[:])
	}
	for fields := scaleFields[t]; len(dst) > 0; dst = dst[size:] {
		scale := (uniform(rng) + 0.5) * deviation
		if t == MXFP4 { // its scale is a power of two, and its spread is 5.85
			dst[0] = byte((math.Float32bits(scale/5.85)+1<<22)>>23) + 1
		}
		if t == IQ1_M { // its d is the top nibbles of four words, and its spread is that of IQ1_S
			putHalf(word[:], scale/7.3)
			for j := range 4 {
				dst[49+2*j] = dst[49+2*j]&15 | word[j/2]>>(j%2*4)<<4
			}
		}
		for _, f := range fields {
			if f.signed && rng.Uint64()&1 == 1 {
				scale = -scale
			}
			putHalf(dst[f.offset:], scale/f.spread)
		}
	}
}

// uniform returns a multiple of 2^-24 in [0, 1).
func uniform(rng *rand.Rand) float32 { return float32(rng.Uint64()>>40) / (1 << 24) }
