// The matmul for one row (GEMV) or a few, on dp4a, under matmul.cu and glu.cu. llama.cpp calls its own MMVQ.
//
// A block takes a few panels of weights and a tile of the batch's rows. Its unit of work is one run of one panel, which
// a team of eight threads holds in registers while it meets each row of the tile. The partial sums go to shared memory,
// and one thread for each output then adds them in order. Each weight is read once for a tile, so bandwidth sets the
// speed of a single row, and dp4a that of a full tile.
#pragma once

#include "prefetch.cuh"
#include "types.cuh"

constexpr int GemvThreads = NormLanes, Teams = GemvThreads / PanelRows;
constexpr int GemvBlocksPerSM = 2; // leaves 128 registers to a thread

struct Gemv {
    Input input;
    const void* activations; // [rows, runs] from quantize.cu; the kernels for one row do without
    Geometry geometry;
    int panels, block_panels; // in all, and for each block
    int tiles, tile_rows;
};

// Tile is a block's share of a matmul.
struct Tile {
    int first_row, rows;
    int first_panel, panels;
    int runs;
    float* partials; // [rows, runs, panels, PanelRows]

    // sum returns one output. Rows and panels are counted as in the whole matmul.
    DEVICE float sum(int row, int panel, int lane) const { return sum(row, panel, lane, 0, runs); }

    DEVICE float sum(int row, int panel, int lane, int first_run, int count) const {
        const float* p = partials + (((row - first_row) * runs + first_run) * panels + panel - first_panel) * PanelRows + lane;
        float y = 0;
#pragma unroll 8
        for (int run = 0; run < count; run++) y += p[run * panels * PanelRows];
        return y;
    }

    // each deals the calls of f(row, panel, lane) to the block's threads, for every step-th panel.
    template <class F> DEVICE void each(int step, F f) const {
        const unsigned width = unsigned(panels) / step * PanelRows;
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < rows * width; i += GemvThreads) {
            f(first_row + i / width, first_panel + i % width / PanelRows * step, i % PanelRows);
        }
    }
};

// find_tile returns a block's share of rows that have the given runs. Shared memory holds a single row's activations, and
// then the partial sums. Blocks that share weights are neighbours in the grid, so that all but the first find them in the L2 cache.
template <class W, bool OneRow> DEVICE Tile find_tile(const Gemv& p, unsigned block, int runs) {
    const int first_panel = (OneRow ? block : block / p.tiles) * p.block_panels;
    const int first_row = OneRow ? 0 : block % p.tiles * p.tile_rows;
    const int rows = OneRow ? 1 : max(0, min(p.tile_rows, *p.input.count - first_row));
    float* const partials = reinterpret_cast<float*>(dynamic_shared<typename W::Activations>() + (OneRow ? runs : 0));
    return {first_row, rows, first_panel, min(p.block_panels, p.panels - first_panel), runs, partials};
}

// multiply_tile computes a tile's partial sums. stored(panel, run, piece, lane) says where weights lie, and prepare() makes
// the activations ready while the first of them arrive.
template <class W, bool Waits, class Locate, class Prepare>
DEVICE void multiply_tile(const Tile& tile, const typename W::Activations* activations, const Prefetch* prefetch, Locate stored, Prepare prepare) {
    // Neighbouring teams take the same run of neighbouring panels, so they read the same activations.
    const unsigned units = tile.runs * tile.panels, lane = threadIdx.x % PanelRows;
    unsigned unit = threadIdx.x / PanelRows, run, piece = 0;
    Piece<W> weights;
    const auto fetch = [&] {
        run = unit / tile.panels;
        weights.load(stored(tile.first_panel + unit - run * tile.panels, run, piece, lane));
    };
    Codebook<W>::fetch();
    if (unit < units) fetch();
    if (Waits) await_inputs();
    if (prefetch) prefetch->share();
    prepare(), Codebook<W>::await();
    while (unit < units) {
#pragma unroll 1
        for (int row = 0; row < tile.rows; row++) {
            float& partial = tile.partials[(row * units + unit) * PanelRows + lane];
            partial = W::dot(weights, activations[row * tile.runs + run], piece, piece == 0 ? 0 : partial);
        }
        piece = (piece + 1) % W::Pieces;
        if (piece == 0) unit += Teams;
        if (unit < units) fetch();
    }
    __syncthreads(); // each output's thread reads the partial sums of many teams
}

// multiply computes one block's partial sums. panel_at gives the address of each panel of the matmul.
//
// For OneRow, every block normalizes and quantizes the row for itself while its first weights arrive, to save a launch.
// It asks for those weights even before the kernel that computes the row has ended, unless it has Waited for that already.
template <class W, bool OneRow, bool Waited = false, class PanelAt>
DEVICE Tile multiply(const Gemv& p, unsigned block, const Prefetch* prefetch, PanelAt panel_at) {
    using Run = typename W::Activations;
    if (!OneRow && !Waited) await_inputs();
    const Tile tile = find_tile<W, OneRow>(p, block, p.geometry.runs);
    if (tile.rows == 0) return tile;
    const Run* const staged = static_cast<const Run*>(p.activations) + size_t(tile.first_row) * tile.runs;
    const auto stored = [&](int panel, int run, int piece, int lane) {
        return locate<W>(panel_at(panel), p.geometry, lane, run * W::Pieces + piece);
    };
    multiply_tile<W, OneRow && !Waited>(tile, OneRow ? dynamic_shared<Run>() : staged, prefetch, stored, [&] {
        if (!OneRow) return;
        quantize_runs(dynamic_shared<Run>(), p.input, 0, 0, tile.runs);
        __syncthreads(); // teams read runs that other warps quantized
    });
    return tile;
}
