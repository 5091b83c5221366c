// The matmuls of a mixture of experts on tensor cores. A tile's rows are one of route.cu's expert tiles.
#pragma once

#include "mmq.cuh"
#include "route.cuh"

struct MoEMMQ {
    MMQ mmq; // for the first expert, and all places
    const ExpertTile* tiles;
    const int* picks; // the row of activations of each place, or null if each has its own
    Gating gating;
    int expert_lines;
};

// An expert has any number of rows. So every warp has all of a tile's, and skips each 16 that are not there.
struct Ragged : Shape<2, 64, 1, false> {
    template <class W> static DEVICE void add_run(const uint4* weights, const uint4* activations, int rows, float (&sums)[2][8][2]) {
        using Half = Patch<W, 2, 32>;
        using Quarter = Patch<W, 2, 16>;
#pragma unroll 1
        for (int first = 0; first < rows; first += 32, activations += 32 * RowStride) {
            typename Half::Results<float> partials = {};
            if (rows - first > 16) {
                multiply_run(W{}, Half(weights, activations), partials);
            } else {
                typename Quarter::Results<float> few = {};
                multiply_run(W{}, Quarter(weights, activations), few);
                Quarter::each([&](int p, int o, int i) { partials[p][o][i] = few[p][o][i]; });
            }
            Half::each([&](int p, int o, int i) {
                if (first == 0) sums[p][o][i] += partials[p][o][i];
                if (first != 0) sums[p][o + 4][i] += partials[p][o][i];
            });
        }
    }
};

template <class W> DEVICE void expert_tile(const MoEMMQ& a) {
    await_inputs(); // even which weights to read is an input
    const ExpertTile tile = a.tiles[blockIdx.x];
    mmq<W, Ragged>(a.mmq, blockIdx.y, a.mmq.prefetch,
                   {tile.first, tile.count, size_t(tile.expert) * a.expert_lines, a.picks, a.gating, &a.tiles[blockIdx.x].expert});
}
