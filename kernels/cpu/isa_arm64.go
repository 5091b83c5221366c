package cpu

import (
	features "golang.org/x/sys/cpu"

	"github.com/lockstep/lockstep/tensor"
)

var isas = []*isa{{
	name: "NEON with dot products", lanes: 4, tile: 4,
	supported: features.ARM64.HasASIMDDP,
	matmuls: map[tensor.Type]matmulKernel{
		tensor.F32: matmulF32NEON, tensor.F16: matmulF16NEON,
		tensor.Q8_0: matmulQ80NEON, tensor.Q4_0: matmulQ40NEON, tensor.Q5_0: matmulQ50NEON,
		tensor.Q4_K: matmulQ4KNEON, tensor.Q6_K: matmulQ6KNEON,
		tensor.BF16: matmulBF16NEON, tensor.Q4_1: matmulQ41NEON, tensor.Q5_1: matmulQ51NEON,
		tensor.Q5_K: matmulQ5KNEON, tensor.Q3_K: matmulQ3KNEON, tensor.Q2_K: matmulQ2KNEON,
		tensor.IQ4_NL: matmulIQ4NLNEON, tensor.IQ4_XS: matmulIQ4XSNEON, tensor.MXFP4: matmulMXFP4NEON,
		tensor.IQ1_S: matmulIQ1SNEON, tensor.IQ1_M: matmulIQ1MNEON,
		tensor.IQ2_XXS: matmulIQ2XXSNEON, tensor.IQ2_XS: matmulIQ2XSNEON, tensor.IQ2_S: matmulIQ2SNEON,
		tensor.IQ3_XXS: matmulIQ3XXSNEON, tensor.IQ3_S: matmulIQ3SNEON,
	},
	unpackers: map[tensor.Type]unpacker{
		tensor.IQ1_S:   {unpackIQ1SNEON, unpackedIQ1SNEON},
		tensor.IQ1_M:   {unpackIQ1MNEON, unpackedIQ1MNEON},
		tensor.IQ2_XXS: {unpackIQ2XXSNEON, unpackedIQ2XXSNEON},
		tensor.IQ2_XS:  {unpackIQ2XSNEON, unpackedIQ2XSNEON},
		tensor.IQ2_S:   {unpackIQ2SNEON, unpackedIQ2SNEON},
		tensor.IQ3_XXS: {unpackIQ3XXSNEON, unpackedIQ3XXSNEON},
		tensor.IQ3_S:   {unpackIQ3SNEON, unpackedIQ3SNEON},
	},
	quantizers:   [forms]quantizeKernel{copyRuns, quantizeBlocksNEON, quantizeSuperblocksNEON},
	attendTile:   attendTileNEON,
	attendBlocks: attendBlocksNEON,
	ceilings:     ceilingKernels{ceilingInt8NEON, ceilingF32NEON},
}}
