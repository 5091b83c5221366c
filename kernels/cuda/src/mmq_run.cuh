// One warp's product of one run, on tensor cores. Each layout has a multiply_run that gives ref's partial sums.
//
// Weights are A, and lie in shared memory just as in global memory, because a line is a fragment. Activations are B.
#pragma once

#include "mma.cuh"
#include "types.cuh"

// Every form of activations is 16 vectors of values, and then 2 of scales and sums. An odd stride puts eight
// neighbouring rows in different banks.
constexpr int RunVectors = 18, RowStride = RunVectors + 1;
static_assert(sizeof(BlockRun) == 16 * RunVectors && sizeof(SuperblockRun) == 16 * RunVectors);

// A run of a panel is its lines, and then its rows' extras and trailers.
template <class W> constexpr int PanelStride = W::Lines * PanelRows + 2 * W::Extras + W::HasTrailer;

DEVICE uint32_t rotate_right(uint32_t x, unsigned bits) { return __funnelshift_r(x, x, bits); }

// Staged is a run of a panel in shared memory, as a lane sees it: the words of its row g.
template <class W> struct Staged {
    const uint4* panel;
    const uint4* scales = nullptr; // its first vector, if that is in registers

    DEVICE uint32_t word(unsigned i) const {
        if (scales && i < 4) return i == 0 ? scales->x : i == 1 ? scales->y : i == 2 ? scales->z : scales->w;
        return reinterpret_cast<const uint32_t*>(panel + lane_g() + i / 4 * PanelRows)[i % 4];
    }
    DEVICE uint32_t extra(int i) const { return reinterpret_cast<const uint32_t*>(panel + W::Lines * PanelRows + 2 * i)[lane_g()]; }
    DEVICE uint32_t tail() const { return reinterpret_cast<const uint16_t*>(panel + PanelStride<W> - 1)[lane_g()]; }

    // fragment returns the four words from first on. Even if they straddle two lines, they meet each bank once.
    DEVICE uint32_t fragment(unsigned first) const {
        return Staged{panel + first / 4 * PanelRows}.word(first % 4 + lane_t());
    }

    // quads returns quads t and t+4 of the integers that start at a word.
    template <class I> DEVICE Strip quads(unsigned first) const {
        return {I::quad(*this, first, lane_t()), I::quad(*this, first, lane_t() + 4)};
    }

    // integers is quads for the layout's own, with fewer instructions where it can.
    DEVICE Strip integers(unsigned first) const {
        using I = typename W::Integers;
        constexpr int Shift = I::Shift, Low = 4 - Shift;
        if constexpr (I::Words == 8) {
            return {fragment(first), fragment(first + 4)};
        } else if constexpr (Shift == 0 || Low < 0) {
            return quads<I>(first);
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

// A layout that is dear to unpack spills registers if all eight steps of a run are unrolled.
template <class W> constexpr int UnrolledSteps = W::Extras > 0 ? 1 : 8;
template <int Bits> constexpr int UnrolledSteps<Q4Q5_1<Bits>> = 1;

template <class W> constexpr bool StartsWithScales = false;
template <int Bits> constexpr bool StartsWithScales<Q4Q5_K<Bits>> = true;
template <> constexpr bool StartsWithScales<Q6_K> = true;

template <class Scale> struct Scaled : Strip {
    Scale scale;
};

// Patch is a warp's share of a matmul: PanelCount panels of weights by RowCount rows of the batch.
template <class W, int PanelCount, int RowCount> struct Patch {
    static constexpr int Panels = PanelCount, Rows = RowCount, Octets = Rows / 8;

    // A lane's results, for row g of each panel, and rows 2t and 2t+1 of each eight of the batch.
    template <class T> using Results = T[Panels][Octets][2];

    const uint4* weights;     // [Panels, PanelStride]
    const uint4* activations; // [Rows, RowStride]

    // Every step needs a superblock's first vector, which holds its scales. A small patch has the registers to keep it.
    static constexpr bool KeepsScales = Panels == 2 && UnrolledSteps<W> == 8 && StartsWithScales<W>;
    uint4 scales[Panels];

    // The end of a loop keeps ptxas from starting on a large patch's superblock sums before it has the registers.
    static constexpr int Unrolled = Rows == 64 && StartsWithScales<W> ? 4 : HasCodebook<W> && Rows <= 16 ? 8 : UnrolledSteps<W>;

    DEVICE Patch(const uint4* weights, const uint4* activations) : weights(weights), activations(activations) {
#pragma unroll
        for (int i = 0; i < Panels; i++) scales[i] = KeepsScales ? weights[i * PanelStride<W> + lane_g()] : uint4{};
    }

    DEVICE Staged<W> panel(int i) const { return {weights + i * PanelStride<W>, KeepsScales ? &scales[i] : nullptr}; }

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
        if (Panels * Rows > 32) __syncwarp();
    }

    // sweep goes through the run, 32 bytes of activations at a time. For each step, fetch(panel, step) gives a panel's
    // weights, and f(step, first panel, octet, top, bottom, b) multiplies two panels by eight rows.
    template <class Fetch, class F> DEVICE void sweep(Fetch fetch, F f) const {
        const Vectors named = Vectors::at(activations) + (8 * (Octets > 1) * named_result() + named_row()) * RowStride + named_side();
#pragma unroll Unrolled
        for (int step = 0; step < 8; step++) {
            pace();
            Strip b[Octets];
            if constexpr (Octets == 1) {
                load_fragments(b[0], named + 2 * step);
            } else {
#pragma unroll
                for (int o = 0; o < Octets; o += 2) load_fragments(b[o], b[o + 1], named + (8 * o * RowStride + 2 * step));
            }
#pragma unroll
            for (int p = 0; p < Panels; p += 2) {
                const auto top = fetch(panel(p), step), bottom = fetch(panel(p + 1), step);
#pragma unroll
                for (int o = 0; o < Octets; o++) f(step, p, o, top, bottom, b[o]);
            }
        }
        pace();
    }

    template <class F> DEVICE void sweep_integers(F f) const {
        sweep([](Staged<W> w, int step) { return w.integers(W::start(step)); }, f);
    }

    // This one gives f each panel's integers together with what scale(panel, step) returns.
    template <class Scale, class F> DEVICE void sweep_integers(Scale scale, F f) const {
        sweep([&](Staged<W> w, int step) { return Scaled<decltype(scale(w, step))>{w.integers(W::start(step)), scale(w, step)}; }, f);
    }
};

// each_of_four calls f(half, i) for each place in a Four.
template <class F> DEVICE void each_of_four(F f) { f(0, 0), f(0, 1), f(1, 0), f(1, 1); }

// Each block of 32 needs its sum as a float, and a conversion runs at as little as an eighth of the rate of an
// addition. So the sum starts from the bits of a float whose last place is worth 2^-Shift. Subtracting that float
// leaves the exact sum, already shifted. Its size is below 2^20, so it never reaches the exponent.
template <bool Signed, int Shift> DEVICE Four<float> block_sums(Strip top, Strip bottom, Strip b) {
    constexpr int Origin = (127 + 23 - Shift) << 23 | 1 << 22;
    const Four<int> bits = mma_bytes<Signed>(top, bottom, b, {Origin, Origin, Origin, Origin});
    Four<float> sums;
    each_of_four([&](int h, int i) { sums.v[h][i] = __int_as_float(bits.v[h][i]) - __int_as_float(Origin); });
    return sums;
}

template <class Where, class P>
DEVICE void multiply_run(Blocks<Where>, const P& patch, typename P::Results<float>& partials) {
    using W = Blocks<Where>;

    const auto scale = [](Staged<W> w, int block) { return W::scale(w, block); };
    patch.sweep_integers(scale, [&](int block, int p, int o, auto top, auto bottom, Strip b) {
        const Four<float> sums = block_sums<true, W::Integers::Shift>(top, bottom, b);
        each_of_four([&](int h, int i) {
            const float both = (h ? bottom : top).scale * patch.template row<BlockRun>(o, i).scales[block];
            partials[p + h][o][i] = __fmaf_rn(sums.v[h][i], both, partials[p + h][o][i]);
        });
    });
}

template <int Bits, class P>
DEVICE void multiply_run(Q4Q5_1<Bits>, const P& patch, typename P::Results<float>& partials) {
    using W = Q4Q5_1<Bits>;

    patch.sweep_integers([&](int block, int p, int o, Strip top, Strip bottom, Strip b) {
        constexpr Strip ones{0x01010101, 0x01010101};
        const Four<float> sums = block_sums<false, W::Integers::Shift>(top, bottom, b), totals = block_sums<true, 0>(ones, ones, b);
        P::pace();
        each_of_four([&](int h, int i) {
            float& partial = partials[p + h][o][i];
            partial = W::add(patch.panel(p + h), patch.template row<BlockRun>(o, i), block, sums.v[h][i], totals.v[0][i], partial);
        });
    });
}

// This is for the superblocks that have a scale for each 32 weights.
template <class W, class P> DEVICE void multiply_run(W, const P& patch, typename P::Results<float>& partials) {
    typename P::Results<int> products = {};
    const auto scale = [](Staged<W> w, int group) { return W::scale(w, group); };
    patch.sweep_integers(scale, [&](int group, int p, int o, auto top, auto bottom, Strip b) {
        const Four<int> sums = mma_bytes<W::Integers::Signed>(top, bottom, b);
        each_of_four([&](int h, int i) {
            // A patch with only 128 registers spills unless ptxas is left to place the scales' loads.
            products[p + h][o][i] += (P::Rows < 64 ? scale(patch.panel(p + h), group) : (h ? bottom : top).scale) * sums.v[h][i];
        });
    });
    P::each([&](int p, int o, int i) {
        partials[p][o][i] = W::finish(patch.panel(p), patch.template row<SuperblockRun>(o, i), products[p][o][i]);
    });
}

// A scale covers only 16 weights, so each fragment is multiplied by itself.
template <int Bits, class P>
DEVICE void multiply_run(Q3Q6_K<Bits>, const P& patch, typename P::Results<float>& partials) {
    using W = Q3Q6_K<Bits>;

    typename P::Results<int> products = {};
    const auto scales = [](Staged<W> w, int pair) { return int2{W::scale(w, 2 * pair), W::scale(w, 2 * pair + 1)}; };
    patch.sweep_integers(scales, [&](int, int p, int o, auto top, auto bottom, Strip b) {
        const Four<int> left = mma_fragments(top.left, bottom.left, b.left);
        const Four<int> right = mma_fragments(top.right, bottom.right, b.right);
        each_of_four([&](int h, int i) {
            products[p + h][o][i] += (h ? bottom : top).scale.x * left.v[h][i];
            products[p + h][o][i] += (h ? bottom : top).scale.y * right.v[h][i];
        });
        if (o % 4 == 3 && (p == 0 || P::Octets > 4)) P::pace();
    });
    P::each([&](int p, int o, int i) {
        partials[p][o][i] = W::finish(patch.panel(p), patch.template row<SuperblockRun>(o, i), products[p][o][i]);
    });
}

template <class P> DEVICE void multiply_run(Q2_K, const P& patch, typename P::Results<float>& partials) {
    using W = Q2_K;

    // Two panels at a time, since there are two sums for each result.
#pragma unroll
    for (int first = 0; first < P::Panels; first += 2) {
        const Patch<W, 2, P::Rows> two(patch.panel(first).panel, patch.activations);
        Four<int> products[P::Octets] = {}, offsets[P::Octets] = {};
        const auto scaled = [](Staged<W> w, int pair) { return w.quads<W::Scaled>(pair); };
        two.sweep(scaled, [&](int pair, int, int o, Strip top, Strip bottom, Strip b) {
            const auto minimums = [&](int p) { return two.panel(p).template quads<W::Minimums>(pair); };
            products[o] = mma_bytes<true>(top, bottom, b, products[o]);
            offsets[o] = mma_bytes<true>(minimums(0), minimums(1), b, offsets[o]);
        });
        two.each([&](int p, int o, int i) {
            const SuperblockRun& a = patch.template row<SuperblockRun>(o, i);
            partials[first + p][o][i] = W::finish(two.panel(p), a, products[o].v[p][i], offsets[o].v[p][i]);
        });
    }
}

template <class F> constexpr int UnrolledSteps<IQ<F>> = 1;

template <class F, class P> DEVICE void multiply_run(IQ<F>, const P& patch, typename P::Results<float>& partials) {
    using W = IQ<F>;

    typename P::Results<int> products = {};
    const auto fetch = [](Staged<W> w, unsigned g) {
        const auto quad = [&](int side) { return W::lane_quad(w, Codebook<W>::shared(), g, side, lane_t()); };
        return Scaled<int2>{{quad(0), quad(1)}, {W::scale(w, g, 0), W::scale(w, g, 1)}};
    };
    patch.sweep(fetch, [&](int, int p, int o, auto top, auto bottom, Strip b) {
        const Four<int> left = W::ScaleLen == 32 ? mma_bytes<true>(top, bottom, b) : mma_fragments(top.left, bottom.left, b.left);
        const Four<int> right = W::ScaleLen == 32 ? Four<int>{} : mma_fragments(top.right, bottom.right, b.right);
        each_of_four([&](int h, int i) {
            products[p + h][o][i] += (h ? bottom : top).scale.x * left.v[h][i];
            products[p + h][o][i] += (h ? bottom : top).scale.y * right.v[h][i];
        });
        if (W::Extras == 2 ? o % 2 == 1 : o == 3 && p == 0) P::pace(); // the first for IQ2_XS and IQ1_M, which spill most readily
    });
    P::each([&](int p, int o, int i) {
        partials[p][o][i] = W::finish(patch.panel(p), patch.template row<SuperblockRun>(o, i), products[p][o][i]);
    });
}
