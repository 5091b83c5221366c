// One warp's product of one run, on tensor cores. Each layout has a multiply_run that gives ref's partial sums.
//
// Weights are A, and lie in shared memory just as in global memory, because a line is a fragment. Activations are B.
#pragma once

#include "layout.cuh"
#include "mma.cuh"

// Every form of activations is 16 vectors of values, and then 2 of scales and sums. An odd stride puts eight
// neighbouring rows in different banks.
constexpr int RunVectors = 18, RowStride = RunVectors + 1;
static_assert(sizeof(BlockRun) == 16 * RunVectors && sizeof(SuperblockRun) == 16 * RunVectors);

// A run of a panel is its lines, and then one vector with its rows' trailers.
template <class W> constexpr int PanelStride = W::Lines * PanelRows + W::HasTrailer;

DEVICE uint32_t rotate_right(uint32_t x, unsigned bits) { return __funnelshift_r(x, x, bits); }

// Staged is a run of a panel in shared memory, as a lane sees it: the words of its row g.
template <class W> struct Staged {
    const uint4* panel;

    DEVICE uint32_t word(unsigned i) const {
        return reinterpret_cast<const uint32_t*>(panel + lane_g() + i / 4 * PanelRows)[i % 4];
    }
    DEVICE uint32_t tail() const { return reinterpret_cast<const uint16_t*>(panel + W::Lines * PanelRows)[lane_g()]; }

    // fragment returns the four words from first on. Even if they straddle two lines, they meet each bank once.
    DEVICE uint32_t fragment(unsigned first) const {
        return Staged{panel + first / 4 * PanelRows}.word(first % 4 + lane_t());
    }

    // integers unpacks the 32 that start at a word: quads t and t+4, as Packed::quad gives them.
    DEVICE Strip integers(unsigned first) const {
        constexpr int Shift = W::Integers::Shift, Low = 4 - Shift;
        if constexpr (Shift == 0) {
            return {fragment(first), fragment(first + 4)};
        } else {
            const auto low_bits = [&](int side) -> uint32_t {
                if (Low == 0) return 0;
                const uint32_t own = rotate_right(word(first + 4 + side * Low / 2), Low * lane_t() - Shift);
                return rotate_right(own, side * Low % 2 * 4) & ((1 << Low) - 1 << Shift) * 0x01010101;
            };
            const uint32_t nibbles = fragment(first);
            return {(nibbles & 0xf0f0f0f0) | low_bits(0), (nibbles << 4 & 0xf0f0f0f0) | low_bits(1)};
        }
    }
};

// Patch is a warp's share of a product: so many panels of weights by so many rows of the batch.
template <class W, int PanelCount, int RowCount> struct Patch {
    static constexpr int Panels = PanelCount, Rows = RowCount, Octets = Rows / 8;

    // A lane's results, for row g of each panel, and rows 2t and 2t+1 of each eight of the batch.
    template <class T> using Results = T[Panels][Octets][2];

    const uint4* weights;     // [Panels, PanelStride]
    const uint4* activations; // [Rows, RowStride]

    DEVICE Staged<W> panel(int i) const { return {weights + i * PanelStride<W>}; }

    template <class Run> DEVICE const Run& row(int octet, int i) const {
        return *reinterpret_cast<const Run*>(activations + (8 * octet + 2 * lane_t() + i) * RowStride);
    }

    // each calls f(panel, octet, i) for each of a lane's results.
    template <class F> static DEVICE void each(F f) {
#pragma unroll
        for (int i = 0; i < Panels * Octets * 2; i++) f(i / 2 / Octets, i / 2 % Octets, i % 2);
    }

    // pace protects no data. It keeps ptxas from loading so far ahead that a large patch spills.
    static DEVICE void pace() {
        if (Panels > 2) __syncwarp();
    }

    // sweep goes through the run, 32 bytes of activations at a time. For each step, fetch(panel, step) gives a panel's
    // weights, and f(step, first panel, octet, top, bottom, b) multiplies two panels by eight rows.
    template <class Fetch, class F> DEVICE void sweep(Fetch fetch, F f) const {
        const Vectors named = Vectors::at(activations) + (8 * named_result() + named_row()) * RowStride + named_side();
#pragma unroll
        for (int step = 0; step < 8; step++) {
            pace();
            Strip b[Octets];
#pragma unroll
            for (int o = 0; o < Octets; o += 2) load_fragments(b[o], b[o + 1], named + (8 * o * RowStride + 2 * step));
#pragma unroll
            for (int p = 0; p < Panels; p += 2) {
                const Strip top = fetch(panel(p), step), bottom = fetch(panel(p + 1), step);
#pragma unroll
                for (int o = 0; o < Octets; o++) f(step, p, o, top, bottom, b[o]);
            }
        }
        pace();
    }

    template <class F> DEVICE void sweep_integers(F f) const {
        sweep([](Staged<W> w, int step) { return w.integers(W::start(step)); }, f);
    }
};

// each_of_four calls f(half, i) for each place in a Four.
template <class F> DEVICE void each_of_four(F f) { f(0, 0), f(0, 1), f(1, 0), f(1, 1); }

// Each block of 32 needs its sum as a float, and a conversion runs at as little as an eighth of the rate of an
// addition. So the sum starts from the bits of a float whose last place is worth 2^-Shift. Subtracting that float
// leaves the exact sum, already shifted. Its size is below 2^20, so it never reaches the exponent.
template <int Bits, class P>
DEVICE void multiply_run(Blocks<Bits>, const P& patch, typename P::Results<float>& partials) {
    using W = Blocks<Bits>;
    constexpr int Origin = (127 + 23 - W::Integers::Shift) << 23 | 1 << 22;

    patch.sweep_integers([&](int block, int p, int o, Strip top, Strip bottom, Strip b) {
        const Four<int> sums = mma_bytes<true>(top, bottom, b, {Origin, Origin, Origin, Origin});
        each_of_four([&](int h, int i) {
            const float sum = __int_as_float(sums.v[h][i]) - __int_as_float(Origin);
            const float scale = W::scale(patch.panel(p + h), block) * patch.template row<BlockRun>(o, i).scales[block];
            partials[p + h][o][i] = __fmaf_rn(sum, scale, partials[p + h][o][i]);
        });
    });
}

template <int Bits, class P>
DEVICE void multiply_run(OffsetSuperblock<Bits>, const P& patch, typename P::Results<float>& partials) {
    using W = OffsetSuperblock<Bits>;

    typename P::Results<int> products = {};
    patch.sweep_integers([&](int group, int p, int o, Strip top, Strip bottom, Strip b) {
        const Four<int> sums = mma_bytes<false>(top, bottom, b);
        each_of_four([&](int h, int i) {
            products[p + h][o][i] += W::one(patch.panel(p + h), W::Scales, group) * sums.v[h][i];
        });
    });
    P::each([&](int p, int o, int i) {
        partials[p][o][i] = W::finish(patch.panel(p), patch.template row<SuperblockRun>(o, i), products[p][o][i]);
    });
}

// A scale covers only 16 weights, so each fragment is multiplied by itself.
template <int Bits, class P>
DEVICE void multiply_run(CentredSuperblock<Bits>, const P& patch, typename P::Results<float>& partials) {
    using W = CentredSuperblock<Bits>;

    typename P::Results<int> products = {};
    patch.sweep_integers([&](int pair, int p, int o, Strip top, Strip bottom, Strip b) {
        const Four<int> left = mma_fragments(top.left, bottom.left, b.left);
        const Four<int> right = mma_fragments(top.right, bottom.right, b.right);
        each_of_four([&](int h, int i) {
            products[p + h][o][i] += W::scale(patch.panel(p + h), 2 * pair) * left.v[h][i];
            products[p + h][o][i] += W::scale(patch.panel(p + h), 2 * pair + 1) * right.v[h][i];
        });
        if (p == 0 && o == P::Octets - 1) P::pace();
    });
    P::each([&](int p, int o, int i) {
        partials[p][o][i] = W::finish(patch.panel(p), patch.template row<SuperblockRun>(o, i), products[p][o][i]);
    });
}
