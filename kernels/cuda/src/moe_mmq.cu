// Experts with quantized weights, on integer tensor cores.
//
// nvcc:each WEIGHTS Q8_0 Q4_0 Q5_0 Q4_K Q6_K Q4_1 Q5_1 Q5_K Q3_K Q2_K IQ4_NL IQ4_XS MXFP4 IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S
#include "moe_mmq.cuh"

KERNEL(MaxMMQThreads, MMQBlocksPerSM) moe_mmq(const MoEMMQ a) { expert_tile<WEIGHTS>(a); }
