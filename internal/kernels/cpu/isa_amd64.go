package cpu

import (
	features "golang.org/x/sys/cpu"

	"github.com/lockstep/lockstep/internal/tensor"
)

// isas lists the instruction sets, best first. GODEBUG=cpu.avx512f=off hides AVX-512.
var isas = []*isa{avx512, avx2}

var x86 = &features.X86

var avx2 = &isa{
	name: "AVX2", lanes: 8, tile: 4,
	supported: x86.HasAVX2 && x86.HasFMA, // every such processor also has F16C
	products: map[tensor.Type]productKernel{
		tensor.F32: productF32AVX2, tensor.F16: productF16AVX2,
		tensor.Q8_0: productQ80AVX2, tensor.Q4_0: productQ40AVX2, tensor.Q5_0: productQ50AVX2,
		tensor.Q4_K: productQ4KAVX2, tensor.Q6_K: productQ6KAVX2,
		tensor.BF16: productBF16AVX2, tensor.Q4_1: productQ41AVX2, tensor.Q5_1: productQ51AVX2,
		tensor.Q5_K: productQ5KAVX2, tensor.Q3_K: productQ3KAVX2, tensor.Q2_K: productQ2KAVX2,
		tensor.IQ4_NL: productIQ4NLAVX2, tensor.IQ4_XS: productIQ4XSAVX2, tensor.MXFP4: productMXFP4AVX2,
	},
	quantizers: [...]quantizeKernel{copyRuns, quantizeBlocksAVX2, quantizeSuperblocksAVX2},
	attendTile: attendTileAVX2,
}

var avx512 = &isa{
	name: "AVX-512", lanes: 16, tile: 6,
	supported: x86.HasAVX512F && x86.HasAVX512BW && x86.HasAVX512DQ && x86.HasAVX512VL && x86.HasAVX512VNNI &&
		avx2.supported,
	products: map[tensor.Type]productKernel{
		tensor.F32: productF32AVX512, tensor.F16: productF16AVX512,
		tensor.Q8_0: productQ80AVX512, tensor.Q4_0: productQ40AVX512, tensor.Q5_0: productQ50AVX512,
		tensor.Q4_K: productQ4KAVX512, tensor.Q6_K: productQ6KAVX512,
		tensor.BF16: productBF16AVX512, tensor.Q4_1: productQ41AVX512, tensor.Q5_1: productQ51AVX512,
		tensor.Q5_K: productQ5KAVX512, tensor.Q3_K: productQ3KAVX512, tensor.Q2_K: productQ2KAVX512,
		tensor.IQ4_NL: productIQ4NLAVX512, tensor.IQ4_XS: productIQ4XSAVX512, tensor.MXFP4: productMXFP4AVX512,
	},
	quantizers: [...]quantizeKernel{copyRuns, quantizeBlocksAVX512, quantizeSuperblocksAVX512},
	attendTile: attendTileAVX512,
}
