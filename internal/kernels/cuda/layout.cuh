// What the words of a run mean, for each type of weight. A layout has:
//
//   Activations            the form of activations that it is multiplied by
//   Lines, Pieces          vectors in a piece, and pieces in a run
//   MayBeShort, HasTrailer whether a row may end within a piece, and whether a run has 2 bytes outside its vectors
//   weight(w, i)           weight i of a piece, as tensor.Type.Decode gives it
//   dot(w, a, piece, p)    the run's partial sum, as ref's product gives it; p is that of the earlier pieces
#pragma once

#include "matrix.cuh"
#include "quantize.cuh"

// Packed is 32 integers of so many bits, in as many words. They unpack in quads: four integers, each at the top of a
// byte, where its sign is the byte's. No offset is left to subtract, and a dot product is just 2^Shift times too large.
//
// With 8 bits, a word is a quad. Otherwise word i of the first four holds the top nibbles of quads i and i + 4, which
// one lane of an mma needs together, and the rest hold the bits below those.
template <int Bits, bool Signed = true> struct Packed {
    static constexpr int Shift = 8 - Bits;

    // quad returns quad q of the integers that start at a word.
    template <class Words> static DEVICE uint32_t quad(const Words& w, int first, int q) {
        if constexpr (Bits == 8) {
            return w.word(first + q);
        } else {
            uint32_t bytes = w.word(first + q % 4) << q / 4 * 4 & 0xf0f0f0f0;
            if constexpr (constexpr int Low = Bits - 4; Low > 0) {
                const uint32_t low = w.word(first + 4 + q * Low / 8);
                const int at = q * Low % 8;
                bytes |= (at < Shift ? low << (Shift - at) : low >> (at - Shift)) & ((1 << Low) - 1 << Shift) * 0x01010101;
            }
            return bytes;
        }
    }

    template <class Words> static DEVICE float value(const Words& w, int first, int i) {
        const uint32_t byte = quad(w, first, i / 4) >> i % 4 * 8;
        return (Signed ? int(int8_t(byte)) : int(uint8_t(byte))) >> Shift;
    }

    // dot multiplies quads From up to To by the same quads of 32 activations.
    template <int From = 0, int To = 8, class Words> static DEVICE int dot(const Words& w, int first, const int* quads) {
        int sum = 0;
#pragma unroll
        for (int q = From; q < To; q += 4) {
            const int4 a = *reinterpret_cast<const int4*>(quads + q);
            sum = dp4a(quad(w, first, q), a.x, sum);
            sum = dp4a(quad(w, first, q + 1), a.y, sum);
            sum = dp4a(quad(w, first, q + 2), a.z, sum);
            sum = dp4a(quad(w, first, q + 3), a.w, sum);
        }
        return sum;
    }

    static DEVICE int dp4a(uint32_t weights, int activations, int sum) {
        if (Signed) return __dp4a(int(weights), activations, sum);
        asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(weights), "r"(activations)); // no intrinsic mixes signs
        return sum;
    }
};

// Floats are as the file has them.
template <int Bytes> struct Floats {
    using Activations = FloatRun;
    static constexpr int Lines = 8, PieceLen = 16 * Lines / Bytes, Pieces = RunLen / PieceLen;
    static constexpr bool MayBeShort = true, HasTrailer = false;

    template <class Words> static DEVICE float weight(const Words& w, int i) {
        return Bytes == 4 ? __uint_as_float(w.word(i)) : from_half(w.word(i / 2) >> i % 2 * 16);
    }

    static DEVICE float dot(const Piece<Floats>& w, const FloatRun& a, int piece, float p) {
#pragma unroll
        for (int i = 0; i < PieceLen; i += 4) {
            const float4 x = *reinterpret_cast<const float4*>(&a.x[piece * PieceLen + i]);
            p = __fmaf_rn(weight(w, i), x.x, p);
            p = __fmaf_rn(weight(w, i + 1), x.y, p);
            p = __fmaf_rn(weight(w, i + 2), x.z, p);
            p = __fmaf_rn(weight(w, i + 3), x.w, p);
        }
        return p;
    }
};

// Quantized layouts hold a whole run in one piece.
struct WholeRun {
    static constexpr int Pieces = 1, PieceLen = RunLen;
    static constexpr bool MayBeShort = false, HasTrailer = false;
};

// Blocks of 32 come in pairs, which keeps words aligned: a word with both scales, then each block's integers.
template <int Bits> struct Blocks : WholeRun {
    using Activations = BlockRun;
    using Integers = Packed<Bits>;
    static constexpr int PairWords = 1 + 2 * Bits, Lines = PairWords; // a run is four pairs, and a vector four words
    static constexpr bool MayBeShort = true;

    static DEVICE int start(int block) { return block / 2 * PairWords + 1 + block % 2 * Bits; }

    template <class Words> static DEVICE float scale(const Words& w, int block) {
        return from_half(w.word(block / 2 * PairWords) >> block % 2 * 16);
    }

    template <class Words> static DEVICE float weight(const Words& w, int i) {
        return scale(w, i / 32) * Integers::value(w, start(i / 32), i % 32);
    }

    static DEVICE float dot(const Piece<Blocks>& w, const BlockRun& a, int, float p) {
#pragma unroll
        for (int b = 0; b < RunLen / 32; b++) {
            const int products = Integers::dot(w, start(b), a.quads + 8 * b) >> Integers::Shift;
            p = __fmaf_rn(float(products), scale(w, b) * a.scales[b], p);
        }
        return p;
    }
};

// A superblock with minimums starts as in the file: d, dmin, and a 6-bit scale and minimum for each 32 weights.
// Unsigned integers follow.
template <int Bits> struct OffsetSuperblock : WholeRun {
    using Activations = SuperblockRun;
    using Integers = Packed<Bits, false>;
    static constexpr int Lines = 1 + 2 * Bits;
    enum Field { Scales, Minimums };

    static DEVICE int start(int group) { return 4 + group * Bits; }

    // four returns a field's bytes for groups 0 to 3, or 4 to 7.
    template <class Words> static DEVICE uint32_t four(const Words& w, Field f, int half) {
        const uint32_t own = w.word(1 + f);
        return half == 0 ? own & 0x3f3f3f3f : (w.word(3) >> 4 * f & 0x0f0f0f0f) | (own >> 2 & 0x30303030);
    }

    template <class Words> static DEVICE int one(const Words& w, Field f, int group) {
        return four(w, f, group / 4) >> group % 4 * 8 & 0xff;
    }

    template <class Words> static DEVICE float weight(const Words& w, int i) {
        const float d = from_half(w.word(0)), dmin = from_half(w.word(0) >> 16);
        const int g = i / 32;
        return d * float(one(w, Scales, g)) * Integers::value(w, start(g), i % 32) - dmin * float(one(w, Minimums, g));
    }

    static DEVICE float dot(const Piece<OffsetSuperblock>& w, const SuperblockRun& a, int, float) {
        int products = 0;
#pragma unroll
        for (int g = 0; g < RunLen / 32; g++) products += one(w, Scales, g) * Integers::dot(w, start(g), a.quads + 8 * g);
        return finish(w, a, products);
    }

    // finish turns the sum of the scaled products into the run's partial sum.
    template <class Words> static DEVICE float finish(const Words& w, const SuperblockRun& a, int products) {
        const int4 sums = *reinterpret_cast<const int4*>(a.sums);
        const int low = four(w, Minimums, 0), high = four(w, Minimums, 1);
        int offsets = __dp2a_lo(sums.x, low, __dp2a_hi(sums.y, low, 0));
        offsets = __dp2a_lo(sums.z, high, __dp2a_hi(sums.w, high, offsets));

        const float d = from_half(w.word(0)), dmin = from_half(w.word(0) >> 16);
        return a.scale * __fmaf_rn(d, float(products >> Integers::Shift), -(dmin * float(offsets)));
    }
};

// A superblock without minimums is a signed byte of scale for each 16 weights, then signed integers. Its d would
// cost a vector more, so it is the trailer.
template <int Bits> struct CentredSuperblock : WholeRun {
    using Activations = SuperblockRun;
    using Integers = Packed<Bits>;
    static constexpr int Lines = 1 + 2 * Bits;
    static constexpr bool HasTrailer = true;

    static DEVICE int start(int pair) { return 4 + pair * Bits; }

    template <class Words> static DEVICE int scale(const Words& w, int group) {
        return int8_t(w.word(group / 4) >> group % 4 * 8);
    }

    template <class Words> static DEVICE float weight(const Words& w, int i) {
        return from_half(w.tail()) * float(scale(w, i / 16)) * Integers::value(w, start(i / 32), i % 32);
    }

    static DEVICE float dot(const Piece<CentredSuperblock>& w, const SuperblockRun& a, int, float) {
        int products = 0;
#pragma unroll
        for (int pair = 0; pair < RunLen / 32; pair++) {
            products += scale(w, 2 * pair) * Integers::template dot<0, 4>(w, start(pair), a.quads + 8 * pair);
            products += scale(w, 2 * pair + 1) * Integers::template dot<4, 8>(w, start(pair), a.quads + 8 * pair);
        }
        return finish(w, a, products);
    }

    template <class Words> static DEVICE float finish(const Words& w, const SuperblockRun& a, int products) {
        return a.scale * (from_half(w.tail()) * float(products >> Integers::Shift));
    }
};

using F32 = Floats<4>;
using F16 = Floats<2>;
using Q8_0 = Blocks<8>;
using Q5_0 = Blocks<5>;
using Q4_0 = Blocks<4>;
using Q4_K = OffsetSuperblock<4>;
using Q6_K = CentredSuperblock<6>;
