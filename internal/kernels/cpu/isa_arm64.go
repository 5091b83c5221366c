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
		tensor.BF16: productBF16NEON, tensor.Q4_1: productQ41NEON, tensor.Q5_1: productQ51NEON,
		tensor.Q5_K: productQ5KNEON, tensor.Q3_K: productQ3KNEON, tensor.Q2_K: productQ2KNEON,
		tensor.IQ4_NL: productIQ4NLNEON, tensor.IQ4_XS: productIQ4XSNEON, tensor.MXFP4: productMXFP4NEON,
	},
	quantizers: [...]quantizeKernel{copyRuns, quantizeBlocksNEON, quantizeSuperblocksNEON},
	attendTile: attendTileNEON,
}}
