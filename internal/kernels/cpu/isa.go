//go:build amd64

package cpu

import (
	features "golang.org/x/sys/cpu"

	"github.com/lockstep/lockstep/internal/tensor"
)

//go:generate go run -C gen . product
//go:generate go run -C gen . quantize
//go:generate go run -C gen . attend
//go:generate go run -C gen . rowwise

// An isa is the kernels for one instruction set. Weights and activations are laid out to suit it.
type isa struct {
	name       string
	lanes      int // in a vector, so also the rows in a panel of weights
	tile       int // the most tokens or queries in one call of a kernel
	products   map[tensor.Type]productKernel
	quantizers [forms]quantizeKernel
	attendTile attendKernel
}

// A productKernel multiplies two panels, at w and wPanel bytes later, by a tile of activations. The second panel's
// outputs go yPanel bytes after the first's, and each token's go yStride bytes after the last's.
type productKernel func(y *float32, yPanel, yStride int, w *byte, wPanel int, x *byte, tokens, cols int)

// A quantizeKernel writes n activations as records that lie stride bytes apart.
type quantizeKernel func(dst *byte, stride int, x *float32, n int)

// An attendKernel sets a partial at dst for each query, over the first count keys of a tile, and prefetches next.
type attendKernel func(dst, q, scores *float32, keys, values, next *uint16, queries, count, dim int, scale float32)

var avx2 = &isa{
	name: "AVX2", lanes: 8, tile: 4,
	products: map[tensor.Type]productKernel{
		tensor.F32: productF32AVX2, tensor.F16: productF16AVX2,
		tensor.Q8_0: productQ80AVX2, tensor.Q4_0: productQ40AVX2, tensor.Q5_0: productQ50AVX2,
		tensor.Q4_K: productQ4KAVX2, tensor.Q6_K: productQ6KAVX2,
	},
	quantizers: [...]quantizeKernel{copyRuns, quantizeBlocksAVX2, quantizeSuperblocksAVX2},
	attendTile: attendTileAVX2,
}

var avx512 = &isa{
	name: "AVX-512", lanes: 16, tile: 6,
	products: map[tensor.Type]productKernel{
		tensor.F32: productF32AVX512, tensor.F16: productF16AVX512,
		tensor.Q8_0: productQ80AVX512, tensor.Q4_0: productQ40AVX512, tensor.Q5_0: productQ50AVX512,
		tensor.Q4_K: productQ4KAVX512, tensor.Q6_K: productQ6KAVX512,
	},
	quantizers: [...]quantizeKernel{copyRuns, quantizeBlocksAVX512, quantizeSuperblocksAVX512},
	attendTile: attendTileAVX512,
}

// maxTile is the largest tile of any instruction set.
const maxTile = 6

// Supported reports whether this machine can run the back end. Every processor with AVX2 and FMA also has F16C.
func Supported() bool { return features.X86.HasAVX2 && features.X86.HasFMA }

// bestISA chooses among the instruction sets. GODEBUG=cpu.avx512f=off makes it choose AVX2.
func bestISA() *isa {
	x := &features.X86
	if x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL && x.HasAVX512VNNI {
		return avx512
	}
	return avx2
}
