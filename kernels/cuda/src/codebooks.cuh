// The layouts of the IQ1, IQ2 and IQ3 types, whose integers are entries of a codebook, with signs. layout.cuh says what a layout has.
//
// A block keeps the codebook in shared memory, where an entry is one word. A lookup meets a bank at random, so it takes about
// three passes. Those passes, and about five instructions for each quad, make a weight dearer here than in any other type.
#pragma once

#include "layout.cuh"
#include "mma.cuh"

// The host fills this in as the module loads: see codebook.go.
template <int Entries> __device__ uint4 codebook[Entries / 4];

// Codebook brings a layout's to shared memory. Every thread of a block calls fetch, and later waits for the copies and meets the others.
template <class W, class = void> struct Codebook {
    static DEVICE void fetch() {}
    static DEVICE void await() {}
};

template <class W> struct Codebook<W, decltype(void(W::Entries))> {
    static DEVICE uint4* shared() {
        __shared__ uint4 entries[W::Entries / 4];
        return entries;
    }
    static DEVICE void fetch() {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < W::Entries / 4; i += blockDim.x) copy_weights_async(Vectors::at(shared()) + i, codebook<W::Entries> + i);
    }
    static DEVICE void await() {
        commit_copies(), await_copies();
        __syncthreads(); // any thread may look up any entry
    }
};

template <class T> DEVICE uint32_t look_up(const uint4* entries, uint32_t byte) {
    return *reinterpret_cast<const T*>(reinterpret_cast<const char*>(entries) + byte);
}

// permute is prmt itself. Unlike __byte_perm it does not mask its picks, and a pick's top bit spreads the sign of its byte.
DEVICE uint32_t permute(uint32_t low, uint32_t high, uint32_t picks) {
    uint32_t bytes;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(picks));
    return bytes;
}

// Indices is four of them, which fill a word and go on into the low end of another.
template <int Bits> struct Indices {
    uint32_t low, high;

    // byte returns where entry j starts. It is quickest if the compiler knows whether j is Early, which is below 2.
    DEVICE uint32_t byte(unsigned j, bool early) const {
        if (Bits == 8) return dp4a<false>(low, 4 << 8 * j, 0);
        return (early ? low << 2 >> Bits * j : __funnelshift_r(low, high, Bits * j - 2)) & (4 << Bits) - 4;
    }
};

// A word of signs has a nibble for each of eight weights, and in that a bit for each of the four eights of a group. In some types
// each eight has an even number of negative weights. They store the running parities instead, of which the last is always 0, and
// keep something else in its place. from_parities gives the signs back.
DEVICE uint32_t from_parities(uint32_t word) { return (word & 0x0fffffff) ^ word << 4; }

DEVICE int odd_scale(uint32_t field, int bits = 4) { return 2 * (field & (1 << bits) - 1) + 1; }

// Each format has these, where g counts groups of 32 weights and side is a half of one:
//
//   Entries, ScaleLen      in its codebook, and the weights that share a scale
//   Unit                   what a d of 1 is worth
//   scale(w, g, side)
//   half(w, entries, g, side)            its 16 integers, as four quads
//   lane_quad(w, entries, g, side, t)    one of those, where only side is known to the compiler
struct Coded : WholeRun {
    using Activations = SuperblockRun;
    static constexpr bool HasTrailer = true;

    template <class Words> static DEVICE uint32_t d(const Words& w) { return w.tail(); }
};

// In IQ1 and IQ2 an entry is eight nibbles, each of which picks one of three levels.
template <class F> struct Octets : F {
    static constexpr float Unit = 0.125f;

    template <class Words> static DEVICE uint4 half(const Words& w, const uint4* entries, int g, int side) {
        const auto eight = [&](int j) {
            const uint32_t picks = F::picks(w, g, j, 0, look_up<uint32_t>(entries, F::indices(w, g).byte(j, side == 0)));
            return uint2{F::levels(w, g, j, picks), F::levels(w, g, j, picks >> 16)};
        };
        const uint2 first = eight(2 * side), second = eight(2 * side + 1);
        return {first.x, first.y, second.x, second.y};
    }

    template <class Words> static DEVICE uint32_t lane_quad(const Words& w, const uint4* entries, unsigned g, int side, unsigned t) {
        const unsigned j = 2 * side + t / 2;
        return F::levels(w, g, j, F::picks(w, g, j, t % 2, look_up<uint16_t>(entries, F::indices(w, g).byte(j, side == 0) | t % 2 * 2)));
    }
};

// A group of IQ2 is a word of indices and a word of signs. A sign joins its pick, and so takes the level from the other pool.
template <int Bits> struct IQ2 : Coded {
    static constexpr int Entries = 1 << Bits, ScaleLen = Bits == 8 ? 32 : 16, Lines = Bits == 10 ? 5 : 4, Extras = Bits == 9 ? 2 : 0;

    // IQ2_XXS has its scale over its signs. IQ2_XS has the rest of its indices there, and its scales are its extras. IQ2_S
    // has all of its signs, and a last vector with 16 bits for each group: the rest of its indices, and then two scales.
    template <class Words> static DEVICE uint32_t rest(const Words& w, unsigned g) {
        return Bits == 10 ? w.word(16 + g / 2) >> g % 2 * 16 : w.word(2 * g + 1) >> 28;
    }
    template <class Words> static DEVICE int scale(const Words& w, unsigned g, int side) {
        if constexpr (Bits == 9) return odd_scale(w.extra(g / 4) >> g % 4 * 8 >> 4 * side);
        return odd_scale(rest(w, g) >> (Bits == 10 ? 8 + 4 * side : 0));
    }
    template <class Words> static DEVICE Indices<Bits> indices(const Words& w, unsigned g) { return {w.word(2 * g), rest(w, g)}; }

    // picks takes entry j of a group, from one of its halves on.
    template <class Words> static DEVICE uint32_t picks(const Words& w, unsigned g, unsigned j, unsigned half, uint32_t entry) {
        const uint32_t signs = Bits == 10 ? w.word(2 * g + 1) : from_parities(w.word(2 * g + 1));
        return entry | (__funnelshift_r(signs, signs, 16 * half + j - 2) & 0x44444444);
    }
    template <class Words> static DEVICE uint32_t levels(const Words&, unsigned, unsigned, uint32_t picks) {
        return permute(0x2b1908, 0xd5e7f8, picks); // 8, 25 and 43, and their negatives
    }
};

// IQ1 is a word of indices for each group, and then 16 bits for each: the rest of those, and four more. In IQ1_S these are a scale
// under the sign of the delta. In IQ1_M they are four such signs, and each extra is eight scales under a byte of d.
template <bool Medium> struct IQ1 : Coded {
    static constexpr int Entries = 2048, ScaleLen = Medium ? 16 : 32, Lines = 3, Extras = Medium ? 2 : 0;
    static constexpr bool HasTrailer = !Medium;

    template <class Words> static DEVICE uint32_t d(const Words& w) {
        if constexpr (Medium) return permute(w.extra(0), w.extra(1), 0x73);
        return w.tail();
    }
    template <class Words> static DEVICE uint32_t rest(const Words& w, unsigned g) { return w.word(8 + g / 2) >> g % 2 * 16; }
    template <class Words> static DEVICE int scale(const Words& w, unsigned g, int side) {
        if constexpr (Medium) return odd_scale(w.extra(g / 4) >> g % 4 * 6 >> 3 * side, 3);
        return odd_scale(rest(w, g) >> 12, 3);
    }
    template <class Words> static DEVICE Indices<11> indices(const Words& w, unsigned g) { return {w.word(g), rest(w, g)}; }

    template <class Words> static DEVICE uint32_t picks(const Words&, unsigned, unsigned, unsigned, uint32_t entry) { return entry; }
    template <class Words> static DEVICE uint32_t levels(const Words& w, unsigned g, unsigned j, uint32_t picks) {
        const bool down = rest(w, g) & (Medium ? 0x1000 << j : 0x8000);
        return permute(down ? 0x07fff7 : 0x0901f9, 0, picks); // -9, -1 and 7, or -7, 1 and 9
    }
};

// In IQ3 an entry is a quad. A group is a word of indices for each side, and a word of signs in which weights k and k + 4 share a byte.
// IQ3_XXS has its scale over its signs. IQ3_S's extras have a nibble for each group: the rest of each side's indices, and the scale.
template <int Bits> struct IQ3 : Coded {
    static constexpr int Entries = 1 << Bits, ScaleLen = 32, Lines = 6, Extras = Bits == 9 ? 3 : 0;
    static constexpr float Unit = Bits == 9 ? 1 : 0.25f;

    template <class Words> static DEVICE int scale(const Words& w, unsigned g, int) {
        if constexpr (Bits == 9) return odd_scale(w.extra(2) >> 4 * g);
        return odd_scale(w.word(16 + g) >> 28);
    }
    template <class Words> static DEVICE Indices<Bits> indices(const Words& w, unsigned g, int side) {
        if constexpr (Bits == 9) return {w.word(2 * g + side), w.extra(side) >> 4 * g};
        return {w.word(2 * g + side), 0};
    }

    template <class Words> static DEVICE uint32_t with_signs(const Words& w, unsigned g, int side, unsigned t, uint32_t entry) {
        const uint32_t signs = Bits == 9 ? w.word(16 + g) : from_parities(w.word(16 + g));
        const uint32_t negative = permute(signs << (7 - 2 * side - t / 2 - t % 2 * 4), 0, 0xba98); // 255 in each such byte
        // IQ3_S's levels are odd. Otherwise 1 is added to each complement, and 0xfefefeff is 1/255. No level is 0, so none carries.
        return Bits == 9 ? entry ^ (negative & 0xfefefefe) : (entry ^ negative) + negative * 0xfefefeff;
    }

    template <class Words> static DEVICE uint4 half(const Words& w, const uint4* entries, int g, int side) {
        const auto quad = [&](int t) { return with_signs(w, g, side, t, look_up<uint32_t>(entries, indices(w, g, side).byte(t, t < 2))); };
        return {quad(0), quad(1), quad(2), quad(3)};
    }

    template <class Words> static DEVICE uint32_t lane_quad(const Words& w, const uint4* entries, unsigned g, int side, unsigned t) {
        const Indices<Bits> i = indices(w, g, side);
        const uint32_t byte = Bits == 8 ? i.byte(t, false) : 4 * (__funnelshift_r(i.low, i.high, Bits * t) & Entries - 1);
        return with_signs(w, g, side, t, look_up<uint32_t>(entries, byte));
    }
};

template <class W, class = void> constexpr bool HasCodebook = false;
template <class W> constexpr bool HasCodebook<W, decltype(void(W::Entries))> = true;

// IQ makes a layout of a format.
template <class F> struct IQ : F {
    template <class Words> static DEVICE float weight(const Words& w, int i) {
        const int8_t integer = F::lane_quad(w, codebook<F::Entries>, i / 32, i / 16 % 2, i / 4 % 4) >> i % 4 * 8;
        return from_half(F::d(w)) * F::Unit * float(F::scale(w, i / 32, i / 16 % 2)) * float(integer);
    }

    static DEVICE float dot(const Piece<IQ>& w, const SuperblockRun& a, int, float) {
        int products = 0, sum = 0;
#pragma unroll
        for (int h = 0; h < RunLen / 16; h++) {
            const uint4 q = F::half(w, Codebook<IQ>::shared(), h / 2, h % 2);
            const int4 x = reinterpret_cast<const int4*>(a.quads)[h];
            sum = dp4a<true>(q.w, x.w, dp4a<true>(q.z, x.z, dp4a<true>(q.y, x.y, dp4a<true>(q.x, x.x, sum))));
            if (F::ScaleLen == 16 || h % 2 == 1) products += F::scale(w, h / 2, h % 2) * sum, sum = 0;
        }
        return finish(w, a, products);
    }

    template <class Words> static DEVICE float finish(const Words& w, const SuperblockRun& a, int products) {
        return a.scale * (from_half(F::d(w)) * F::Unit * float(products));
    }
};
