// y = f(gate * norm(x)) * (up * norm(x)). gemv.cuh splits the work.
//
// nvcc:each WEIGHTS F32 F16 Q8_0 Q4_0 Q5_0 Q4_K Q6_K BF16 Q4_1 Q5_1 Q5_K Q3_K Q2_K IQ4_NL IQ4_XS MXFP4 IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S
#include "glu.cuh"

// A run of IQ4_NL, looked up for several rows, needs a few more registers than two blocks leave.
template <class W> constexpr int TileBlocksPerSM = GemvBlocksPerSM;
template <> constexpr int TileBlocksPerSM<IQ4_NL> = 1;

struct Dense {
    GLU glu;
    Prefetch prefetch;
};

KERNEL(GemvThreads, GemvBlocksPerSM) glu_row(const Dense a) { glu<WEIGHTS, true>(a.glu, &a.prefetch); }
KERNEL(GemvThreads, TileBlocksPerSM<WEIGHTS>) glu_tile(const Dense a) { glu<WEIGHTS, false>(a.glu, &a.prefetch); }
