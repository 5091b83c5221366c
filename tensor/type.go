// Package tensor describes weights as GGUF stores them: element types, quantized blocks and shapes.
package tensor

import (
	"fmt"
	"slices"
)

// Type is an element type. The values are GGUF's.
type Type uint32

// The types that Lockstep runs.
//
//revive:disable:var-naming These are the names that everyone uses.
const (
	F32    Type = 0
	F16    Type = 1
	Q4_0   Type = 2
	Q4_1   Type = 3
	Q5_0   Type = 6
	Q5_1   Type = 7
	Q8_0   Type = 8
	Q2_K   Type = 10
	Q3_K   Type = 11
	Q4_K   Type = 12
	Q5_K   Type = 13
	Q6_K   Type = 14
	IQ4_NL Type = 20
	IQ4_XS Type = 23
	BF16   Type = 30
	MXFP4  Type = 39

	IQ2_XXS Type = 16
	IQ2_XS  Type = 17
	IQ3_XXS Type = 18
	IQ1_S   Type = 19
	IQ3_S   Type = 21
	IQ2_S   Type = 22
	IQ1_M   Type = 29
)

//revive:enable:var-naming

var supported = []Type{
	F32, F16, Q8_0, Q4_0, Q5_0, Q4_K, Q6_K, BF16, Q4_1, Q5_1, Q5_K, Q3_K, Q2_K, IQ4_NL, IQ4_XS, MXFP4,
	IQ3_S, IQ3_XXS, IQ2_S, IQ2_XS, IQ2_XXS, IQ1_S, IQ1_M,
}

// SupportedTypes lists the types that can be decoded, and that every back end can multiply by.
func SupportedTypes() []Type { return slices.Clone(supported) }

// A layout says how many bytes hold how many weights.
type layout struct {
	name           string
	weights, bytes int
}

// layouts covers the types that we cannot run too, so that such a file can be inspected and refused by name.
var layouts = [...]layout{
	F32: {"F32", 1, 4}, F16: {"F16", 1, 2}, BF16: {"BF16", 1, 2},
	Q4_0: {"Q4_0", 32, 18}, Q5_0: {"Q5_0", 32, 22}, Q8_0: {"Q8_0", 32, 34},
	Q4_1: {"Q4_1", 32, 20}, Q5_1: {"Q5_1", 32, 24}, IQ4_NL: {"IQ4_NL", 32, 18}, MXFP4: {"MXFP4", 32, 17},
	Q2_K: {"Q2_K", 256, 84}, Q3_K: {"Q3_K", 256, 110}, Q4_K: {"Q4_K", 256, 144}, Q5_K: {"Q5_K", 256, 176},
	Q6_K: {"Q6_K", 256, 210}, IQ4_XS: {"IQ4_XS", 256, 136},
	IQ1_S: {"IQ1_S", 256, 50}, IQ1_M: {"IQ1_M", 256, 56}, IQ3_XXS: {"IQ3_XXS", 256, 98}, IQ3_S: {"IQ3_S", 256, 110},
	IQ2_XXS: {"IQ2_XXS", 256, 66}, IQ2_XS: {"IQ2_XS", 256, 74}, IQ2_S: {"IQ2_S", 256, 82},

	9: {"Q8_1", 32, 36}, 15: {"Q8_K", 256, 292},
	24: {"I8", 1, 1}, 25: {"I16", 1, 2}, 26: {"I32", 1, 4}, 27: {"I64", 1, 8}, 28: {"F64", 1, 8},
	34: {"TQ1_0", 256, 54}, 35: {"TQ2_0", 256, 66},
	40: {"NVFP4", 64, 36}, 41: {"Q1_0", 128, 18}, 42: {"Q2_0", 64, 18}, 43: {"F8_E4M3", 1, 1},
	31: {"Q4_0_4_4", 32, 18}, 32: {"Q4_0_4_8", 32, 18}, 33: {"Q4_0_8_8", 32, 18}, // which llama.cpp has dropped
}

func (t Type) layout() layout {
	if t >= Type(len(layouts)) {
		return layout{}
	}
	return layouts[t]
}

// Known reports whether the size of the type's blocks is known. If it is not, every size below is 0.
func (t Type) Known() bool { return t.layout().name != "" }

// Supported reports whether the type is among [SupportedTypes].
func (t Type) Supported() bool { return slices.Contains(supported, t) }

func (t Type) String() string {
	if !t.Known() {
		return fmt.Sprintf("type %d", uint32(t))
	}
	return layouts[t].name
}

// BlockLen is the number of weights in a block: 1 for floats.
func (t Type) BlockLen() int { return t.layout().weights }

// BlockBytes is the size of a block.
func (t Type) BlockBytes() int { return t.layout().bytes }

// Quantized reports whether a type stores blocks of integers.
func (t Type) Quantized() bool { return t.BlockLen() > 1 }

// HasMinimums reports whether a type's integers are unsigned, with a minimum to subtract from each group.
func (t Type) HasMinimums() bool {
	return t == Q4_1 || t == Q5_1 || t == Q2_K || t == Q4_K || t == Q5_K
}

// Bytes is the size of n weights, which fill a whole number of blocks.
func (t Type) Bytes(n int) int { return n / max(t.BlockLen(), 1) * t.BlockBytes() }
