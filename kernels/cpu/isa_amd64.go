package cpu

import (
	features "golang.org/x/sys/cpu"

	"github.com/lockstep/lockstep/tensor"
)

// isas lists the instruction sets, best first. GODEBUG=cpu.avx512f=off hides AVX-512.
var isas = []*isa{avx512, avx2}

var x86 = &features.X86

var avx2 = &isa{
	name: "AVX2", lanes: 8, tile: 4,
	supported: x86.HasAVX2 && x86.HasFMA, // every such processor also has F16C
	matmuls: map[tensor.Type]matmulKernel{
		tensor.F32: matmulF32AVX2, tensor.F16: matmulF16AVX2,
		tensor.Q8_0: matmulQ80AVX2, tensor.Q4_0: matmulQ40AVX2, tensor.Q5_0: matmulQ50AVX2,
		tensor.Q4_K: matmulQ4KAVX2, tensor.Q6_K: matmulQ6KAVX2,
		tensor.BF16: matmulBF16AVX2, tensor.Q4_1: matmulQ41AVX2, tensor.Q5_1: matmulQ51AVX2,
		tensor.Q5_K: matmulQ5KAVX2, tensor.Q3_K: matmulQ3KAVX2, tensor.Q2_K: matmulQ2KAVX2,
		tensor.IQ4_NL: matmulIQ4NLAVX2, tensor.IQ4_XS: matmulIQ4XSAVX2, tensor.MXFP4: matmulMXFP4AVX2,
		tensor.IQ1_S: matmulIQ1SAVX2, tensor.IQ1_M: matmulIQ1MAVX2,
		tensor.IQ2_XXS: matmulIQ2XXSAVX2, tensor.IQ2_XS: matmulIQ2XSAVX2, tensor.IQ2_S: matmulIQ2SAVX2,
		tensor.IQ3_XXS: matmulIQ3XXSAVX2, tensor.IQ3_S: matmulIQ3SAVX2,
	},
	unpackers: map[tensor.Type]unpacker{
		tensor.Q8_0:   {unpackQ80AVX2, unpackedQ80AVX2},
		tensor.Q4_0:   {unpackQ40AVX2, unpackedQ40AVX2},
		tensor.Q4_1:   {unpackQ41AVX2, unpackedQ41AVX2},
		tensor.Q5_0:   {unpackQ50AVX2, unpackedQ50AVX2},
		tensor.Q5_1:   {unpackQ51AVX2, unpackedQ51AVX2},
		tensor.IQ4_NL: {unpackIQ4NLAVX2, unpackedIQ4NLAVX2},
		tensor.MXFP4:  {unpackMXFP4AVX2, unpackedMXFP4AVX2},
		tensor.Q2_K:   {unpackQ2KAVX2, unpackedQ2KAVX2},
		tensor.Q3_K:   {unpackQ3KAVX2, unpackedQ3KAVX2},
		tensor.Q4_K:   {unpackQ4KAVX2, unpackedQ4KAVX2},
		tensor.Q5_K:   {unpackQ5KAVX2, unpackedQ5KAVX2},
		tensor.Q6_K:   {unpackQ6KAVX2, unpackedQ6KAVX2},
		tensor.IQ4_XS: {unpackIQ4XSAVX2, unpackedIQ4XSAVX2},

		tensor.IQ1_S:   {unpackIQ1SAVX2, unpackedIQ1SAVX2},
		tensor.IQ1_M:   {unpackIQ1MAVX2, unpackedIQ1MAVX2},
		tensor.IQ2_XXS: {unpackIQ2XXSAVX2, unpackedIQ2XXSAVX2},
		tensor.IQ2_XS:  {unpackIQ2XSAVX2, unpackedIQ2XSAVX2},
		tensor.IQ2_S:   {unpackIQ2SAVX2, unpackedIQ2SAVX2},
		tensor.IQ3_XXS: {unpackIQ3XXSAVX2, unpackedIQ3XXSAVX2},
		tensor.IQ3_S:   {unpackIQ3SAVX2, unpackedIQ3SAVX2},
	},
	quantizers:   [forms]quantizeKernel{copyRuns, quantizeBlocksAVX2, quantizeSuperblocksAVX2, quantizeEightsAVX2},
	attendTile:   attendTileAVX2,
	attendBlocks: attendBlocksAVX2,
	ceilings:     ceilingKernels{ceilingInt8AVX2, ceilingF32AVX2},
}

var avx512 = &isa{
	name: "AVX-512", lanes: 16, tile: 6,
	supported: x86.HasAVX512F && x86.HasAVX512BW && x86.HasAVX512DQ && x86.HasAVX512VL && x86.HasAVX512VNNI &&
		avx2.supported,
	matmuls: map[tensor.Type]matmulKernel{
		tensor.F32: matmulF32AVX512, tensor.F16: matmulF16AVX512,
		tensor.Q8_0: matmulQ80AVX512, tensor.Q4_0: matmulQ40AVX512, tensor.Q5_0: matmulQ50AVX512,
		tensor.Q4_K: matmulQ4KAVX512, tensor.Q6_K: matmulQ6KAVX512,
		tensor.BF16: matmulBF16AVX512, tensor.Q4_1: matmulQ41AVX512, tensor.Q5_1: matmulQ51AVX512,
		tensor.Q5_K: matmulQ5KAVX512, tensor.Q3_K: matmulQ3KAVX512, tensor.Q2_K: matmulQ2KAVX512,
		tensor.IQ4_NL: matmulIQ4NLAVX512, tensor.IQ4_XS: matmulIQ4XSAVX512, tensor.MXFP4: matmulMXFP4AVX512,
		tensor.IQ1_S: matmulIQ1SAVX512, tensor.IQ1_M: matmulIQ1MAVX512,
		tensor.IQ2_XXS: matmulIQ2XXSAVX512, tensor.IQ2_XS: matmulIQ2XSAVX512, tensor.IQ2_S: matmulIQ2SAVX512,
		tensor.IQ3_XXS: matmulIQ3XXSAVX512, tensor.IQ3_S: matmulIQ3SAVX512,
	},
	unpackers: map[tensor.Type]unpacker{
		tensor.IQ1_S:   {unpackIQ1SAVX512, unpackedIQ1SAVX512},
		tensor.IQ1_M:   {unpackIQ1MAVX512, unpackedIQ1MAVX512},
		tensor.IQ2_XXS: {unpackIQ2XXSAVX512, unpackedIQ2XXSAVX512},
		tensor.IQ2_XS:  {unpackIQ2XSAVX512, unpackedIQ2XSAVX512},
		tensor.IQ2_S:   {unpackIQ2SAVX512, unpackedIQ2SAVX512},
		tensor.IQ3_XXS: {unpackIQ3XXSAVX512, unpackedIQ3XXSAVX512},
		tensor.IQ3_S:   {unpackIQ3SAVX512, unpackedIQ3SAVX512},
	},
	quantizers:   [forms]quantizeKernel{copyRuns, quantizeBlocksAVX512, quantizeSuperblocksAVX512},
	attendTile:   attendTileAVX512,
	attendBlocks: attendBlocksAVX512,
	ceilings:     ceilingKernels{ceilingInt8AVX512, ceilingF32AVX512},
}
