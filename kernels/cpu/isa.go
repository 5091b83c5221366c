//go:build amd64 || arm64

package cpu

import "github.com/lockstep/lockstep/tensor"

//go:generate go run -C gen . matmul
//go:generate go run -C gen . lookup
//go:generate go run -C gen . quantize
//go:generate go run -C gen . attention
//go:generate go run -C gen . rowwise

// An isa is the kernels for one instruction set. Weights and activations are laid out to suit it.
type isa struct {
	name         string
	supported    bool // by this processor
	lanes        int  // in a vector, so also the rows in a panel of weights
	tile         int  // the most tokens or queries in one call of a kernel
	matmuls      map[tensor.Type]matmulKernel
	unpackers    map[tensor.Type]unpacker // for long prompts, and for every type with a codebook
	quantizers   [forms]quantizeKernel
	attendTile   attendKernel
	attendBlocks attendBlocksKernel
	ceilings     ceilingKernels
}

// A matmulKernel multiplies two panels, at w and wPanel bytes later, by a tile of activations. The second panel's
// outputs go yPanel bytes after the first's, and each token's go yStride bytes after the last's.
type matmulKernel func(y *float32, yPanel, yStride int, w *byte, wPanel int, x *byte, tokens, cols int)

// An unpacker is a matmul in two steps. The first writes out two panels ready to multiply, and returns the bytes that they take.
// The second has those as its w, and needs a full tile unless the type has a codebook.
type unpacker struct {
	unpack   func(dst, w *byte, wPanel, cols int) int
	multiply matmulKernel
}

// A quantizeKernel writes n activations as records that lie stride bytes apart.
type quantizeKernel func(dst *byte, stride int, x *float32, n int)

// An attendKernel sets a partial at dst for each query, over the first count keys of a tile, and prefetches next.
type attendKernel func(dst, q, scores *float32, keys, values, next *uint16, queries, count, dim int, scale float32)

// An attendBlocksKernel does the same for a Q8_0 cache. Its dim is a whole number of blocks.
type attendBlocksKernel func(dst, q, scores *float32, keys, values *byte, scales *uint16, next *byte, queries, count, dim int, scale float32)

// maxTile is the largest tile of any instruction set.
const maxTile = 6

// Supported reports whether this machine can run the back end.
func Supported() bool { return bestISA() != nil }

func bestISA() *isa {
	for _, set := range isas {
		if set.supported {
			return set
		}
	}
	return nil
}
