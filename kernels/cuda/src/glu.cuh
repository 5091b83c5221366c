// The gated linear unit, for glu.cu and moe.cu. Its panels come from the two matrices in turn, so one thread has both
// factors of an output.
#pragma once

#include "gating.cuh"
#include "gemv.cuh"

struct GLU {
    Gemv gemv;
    const Line* gate;
    const Line* up; // null if it has another type than gate: then y already holds its product
    float* y;       // [rows, y_cols]
    int y_cols, outputs;
    exact::Activation activation;
};

// If plain, y is just the product with the matrix gate.
template <class W, bool OneRow, bool Waited = false>
DEVICE void glu(const GLU& a, const Prefetch* prefetch, bool plain = false, Gating gating = {}) {
    const int paired = a.up != nullptr;
    const Tile tile = multiply<W, OneRow, Waited>(a.gemv, blockIdx.x, prefetch, [&](int panel) {
        return (panel & paired ? a.up : a.gate) + size_t(panel >> paired) * a.gemv.geometry.panel_lines;
    });
    tile.each(1 + paired, [&](int row, int panel, int lane) {
        const int output = (panel >> paired) * PanelRows + lane;
        if (output >= a.outputs) return;
        float& y = a.y[size_t(row) * a.y_cols + output];
        const Gating::Biases biases = gating.biases(output);
        // Half of the warp adds up its factors in the other order, which spreads the reads over all the banks.
        const int swap = threadIdx.x / (WarpSize / 2) & paired;
        const float first = tile.sum(row, panel + swap, lane), second = paired ? tile.sum(row, panel + 1 - swap, lane) : plain ? 0 : y;
        y = plain ? first : gating.apply(a.activation, swap ? second : first, swap ? first : second, biases);
    });
}
