package cpu

import (
	features "golang.org/x/sys/cpu"

	"github.com/lockstep/lockstep/internal/tensor"
)

var isas = []*isa{{
	name: "NEON with dot products", lanes: 4, tile: 4,
	supported: features.ARM64.HasASIMDDP,
	products: map[tensor.Type]productKernel{
		tensor.F32: productF32NEON, tensor.F16: productF16NEON,
		tensor.Q8_0: productQ80NEON, tensor.Q4_0: productQ40NEON, tensor.Q5_0: productQ50NEON,
		tensor.Q4_K: productQ4KNEON, tensor.Q6_K: productQ6KNEON,
	},
	quantizers: [...]quantizeKernel{copyRuns, quantizeBlocksNEON, quantizeSuperblocksNEON},
	attendTile: attendTileNEON,
}}
