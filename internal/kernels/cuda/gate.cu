// y = silu(gate * norm(x)) * (up * norm(x)). The product's panels come from the two matrices in turn, so one thread has
// both factors of an output. product.cuh splits the work.
//
// nvcc:each WEIGHTS F32 F16 Q8_0 Q4_0 Q5_0 Q4_K Q6_K BF16 Q4_1 Q5_1 Q5_K Q3_K Q2_K IQ4_NL IQ4_XS MXFP4
#include "exact.cuh"
#include "product.cuh"

struct Gate {
    Product product;
    const Line* gate;
    const Line* up; // null if it has another type than gate: then y already holds its product
    float* y;       // [rows, y_cols]
    int y_cols, outputs;
};

template <bool OneRow> DEVICE void gate(const Gate& a) {
    const int paired = a.up != nullptr;
    const Tile tile = multiply<WEIGHTS, OneRow>(a.product, blockIdx.x, [&](int panel) {
        return (panel & paired ? a.up : a.gate) + size_t(panel >> paired) * a.product.geometry.panel_lines;
    });
    tile.each(1 + paired, [&](int row, int panel, int lane) {
        const int output = (panel >> paired) * PanelRows + lane;
        if (output >= a.outputs) return;
        float& y = a.y[size_t(row) * a.y_cols + output];
        // Half of the warp adds up its factors in the other order, which spreads the reads over all the banks.
        const int swap = threadIdx.x / (WarpSize / 2) & paired;
        const float first = tile.sum(row, panel + swap, lane), second = paired ? tile.sum(row, panel + 1 - swap, lane) : y;
        y = exact::silu(swap ? second : first) * (swap ? first : second);
    });
}

KERNEL(ProductThreads, ProductBlocksPerSM) gate_row(const Gate a) { gate<true>(a); }
KERNEL(ProductThreads, ProductBlocksPerSM) gate_tile(const Gate a) { gate<false>(a); }
