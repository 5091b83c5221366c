// The matmuls of a mixture of experts, on dp4a. Only the chosen experts' weights are read.
//
// nvcc:each WEIGHTS F32 F16 Q8_0 Q4_0 Q5_0 Q4_K Q6_K BF16 Q4_1 Q5_1 Q5_K Q3_K Q2_K IQ4_NL IQ4_XS MXFP4 IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S
#include "glu.cuh"
#include "route.cuh"
#include "rowwise.cuh"

static_assert(RouteThreads == GemvThreads);
using Run = WEIGHTS::Activations;

// The grid is a matmul's blocks by expert tiles, or for a single row by its choices.
struct MoE {
    GLU glu; // for the first expert, and all places
    Gating gating;
    Router router;
    const ExpertTile* tiles;
    Prefetch prefetch; // for a single row
    int expert_lines, plain;
};

// narrowed returns the matmul of one expert, on the places from first on. A block is then one of glu.cu's.
DEVICE GLU narrowed(const MoE& a, int expert, size_t first) {
    GLU own = a.glu;
    own.gemv.activations = static_cast<const Run*>(own.gemv.activations) + first * own.gemv.geometry.runs;
    own.y += first * own.y_cols;
    own.gate += size_t(expert) * a.expert_lines;
    if (own.up) own.up += size_t(expert) * a.expert_lines;
    return own;
}

KERNEL(GemvThreads, 1) moe_tile(const MoE a) {
    await_inputs(); // even which weights to read is an input
    const ExpertTile& tile = a.tiles[blockIdx.y];
    GLU own = narrowed(a, tile.expert, tile.first);
    own.gemv.input.count = &tile.count;
    glu<WEIGHTS, false, true>(own, nullptr, a.plain, a.gating.of_expert(tile.expert, own.outputs));
}

// moe_glu_row has every block route the row for itself, which is quicker than a launch. The first leaves the choices for
// moe_down_row, and those of each expert prefetch what that will read.
KERNEL(GemvThreads, GemvBlocksPerSM) moe_glu_row(const MoE a) {
    await_inputs();
    const int* ranked = a.router.top_k(0);
    const int expert = ranked[blockIdx.y];
    const Gating gating = a.gating.of_expert(expert, a.glu.outputs);
    if (gating.gate_bias && threadIdx.x < 2) { // or the block would end by waiting for DRAM
        prefetch_line((threadIdx.x ? gating.up_bias : gating.gate_bias) + blockIdx.x * (a.glu.gemv.block_panels >> !!a.glu.up) * PanelRows, 0);
    }
    glu<WEIGHTS, true, true>(narrowed(a, expert, a.router.position(ranked, expert)), nullptr, a.plain, gating);
    a.prefetch.share(blockIdx.x, gridDim.x, expert);
    if (blockIdx.x + blockIdx.y == 0 && threadIdx.x >= GemvThreads - WarpSize) a.router.weigh(0, ranked);
}

struct MoEDown {
    Gemv gemv; // of one expert; the input has a row for each choice
    Router router;
    const Line* down;
    const float* bias; // [experts, width], or null
    float* y;
    Epilogue epilogue; // of y
    Prefetch prefetch;
    int expert_lines;
};

// moe_down_row multiplies and combines. A block takes the same panels of all the chosen experts, as if they were one wide matrix.
KERNEL(GemvThreads, GemvBlocksPerSM) moe_down_row(const MoEDown a) {
    __shared__ float weights[MaxUsed];
    await_inputs();
    const Gemv& p = a.gemv;
    const unsigned runs = p.geometry.runs, used = a.router.used, lane = threadIdx.x % WarpSize;
    const Tile tile = find_tile<WEIGHTS, true>(p, blockIdx.x, used * runs);
    const auto stored = [&](int panel, unsigned run, int piece, int row) {
        const Line* lines = a.down + size_t(a.router.chosen[run / runs]) * a.expert_lines + size_t(panel) * p.geometry.panel_lines;
        return locate<WEIGHTS>(lines, p.geometry, row, run % runs * WEIGHTS::Pieces + piece);
    };
    const auto bias = [&](int choice, int panel) { return a.bias + (a.router.chosen[choice] * p.panels + panel) * PanelRows; };
    multiply_tile<WEIGHTS, false>(tile, dynamic_shared<Run>(), &a.prefetch, stored, [&] {
        const auto load = [&](unsigned run) { return InputRow(p.input, min(run / runs, used - 1)).load<true>(run % runs * RunLen + 8 * lane).x; };
        const float weight = a.router.weights[min(threadIdx.x, used - 1)];
        if (a.bias && threadIdx.x < used) prefetch_line(bias(threadIdx.x, tile.first_panel), 0);
        Eight next = load(threadIdx.x / WarpSize);
#pragma unroll 1
        for (int run = threadIdx.x / WarpSize; run < tile.runs; run += NormWarps) {
            const Eight x = next;
            next = load(run + NormWarps);
            fill_run(dynamic_shared<Run>()[run], x, lane);
        }
        if (threadIdx.x < used) weights[threadIdx.x] = weight;
        __syncthreads(); // teams read runs that other warps quantized
    });
    tile.each(1, [&](int, int panel, int row) {
        float y = 0;
#pragma unroll 1
        for (int i = 0; i < used; i++) {
            const float added = a.bias ? bias(i, panel)[row] : -0.0f; // adding -0 changes no bit
            y = __fmaf_rn(weights[i], tile.sum(0, panel, row, i * runs, runs) + added, y);
        }
        a.y[panel * PanelRows + row] = y;
        if (a.epilogue) a.epilogue.apply(0, panel * PanelRows + row, y);
    });
}
