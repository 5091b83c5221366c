// y = W * norm(x), or y += W * x, where W is a stack of matrices of one type. gemv.cuh splits the work.
//
// nvcc:each WEIGHTS F32 F16 Q8_0 Q4_0 Q5_0 Q4_K Q6_K BF16 Q4_1 Q5_1 Q5_K Q3_K Q2_K IQ4_NL IQ4_XS MXFP4 IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S
#include "matmul.cuh"

KERNEL(GemvThreads, GemvBlocksPerSM) matmul_row(const MatMul a) { matmul<WEIGHTS, true>(a, blockIdx.x, &a.prefetch); }
KERNEL(GemvThreads, GemvBlocksPerSM) matmul_tile(const MatMul a) { matmul<WEIGHTS, false>(a, blockIdx.x, &a.prefetch); }
