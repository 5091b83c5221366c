// How a block of the file becomes its part of a Piece. No value changes, and neither does the number of bytes.
//
// Each type has a place(w, b, f), which puts block b of a piece into w. Package tensor describes the file's blocks.
#pragma once

#include <type_traits>

#include "types.cuh"

constexpr uint32_t EachByte = 0x01010101;

// Block is some bytes of the file in registers, so its offsets must be constants.
struct Block {
    const uint32_t* words;
    int start, end; // in bytes; past the end of a short piece lies garbage

    DEVICE uint32_t word(int at) const {
        at += start;
        return at % 4 == 0 ? words[at / 4] : __funnelshift_r(words[at / 4], words[at / 4 + 1], at % 4 * 8);
    }
    DEVICE uint32_t half(int at) const { return word(at) & 0xffff; }

    // field returns the same few bits of four bytes: the nth field of that width, from the low end.
    DEVICE uint32_t field(int at, int width, int n) const { return word(at) >> width * n & ((1 << width) - 1) * EachByte; }

    // These return a byte for each of weights 4q to 4q+3 of 32, from 16 bytes of nibbles and from a word of fifth bits.
    DEVICE uint32_t nibbles(int at, int q) const { return field(at + q % 4 * 4, 4, q / 4); }
    DEVICE uint32_t fifths(int at, int q) const { return (word(at) >> 4 * q & 15) * 0x02040810 & 0x10 * EachByte; }

    // So does this for group g of a superblock, from fields that run through 32 bytes before they move up.
    DEVICE uint32_t striped(int at, int width, int g, int q) const { return field(at + g * width / 8 * 32 + 4 * q, width, g % (8 / width)); }
};

// File is a piece as the file has it. A piece of floats counts as one block.
template <class W> struct File {
    static constexpr int PieceBytes = 16 * W::Lines + 4 * W::Extras + 2 * W::HasTrailer, Words = ceil_div(PieceBytes, 4);
    static constexpr int Blocks = std::is_same_v<typename W::Activations, BlockRun> ? RunLen / 32 : 1, BlockBytes = PieceBytes / Blocks;
    // A row is a whole number of Units, so Align is all that a piece's address promises.
    static constexpr int Unit = std::is_same_v<typename W::Activations, FloatRun> ? PieceBytes / W::PieceLen : BlockBytes;
    static constexpr int Align = (Unit | 16) & -(Unit | 16);

    uint32_t words[Words + 1];

    // skew is how far into a vector a piece starts. The mask lets the compiler use wide loads, and drop the shifts.
    static DEVICE unsigned skew(unsigned start) { return start & (16 - Align); }

    DEVICE void load(const uint4* vectors, unsigned skew) {
        const uint32_t* from = reinterpret_cast<const uint32_t*>(vectors) + skew / 4;
        constexpr int Spanned = ceil_div(PieceBytes + (Align < 4 ? 4 - Align : 0), 4);
#pragma unroll
        for (int i = 0; i <= Words; i++) words[i] = i < Spanned ? from[i] : 0;
#pragma unroll
        for (int i = 0; Align < 4 && i < Words; i++) words[i] = __funnelshift_r(words[i], words[i + 1], skew % 4 * 8);
    }
};

// store is the inverse of Piece::load.
template <class W> DEVICE void store(const Piece<W>& w, const Stored& s) {
    Line* lines = reinterpret_cast<Line*>(const_cast<uint4*>(s.first));
#pragma unroll
    for (int i = 0; i < W::Lines; i++) {
        if (!W::MayBeShort || i < s.lines) *lines[i].rows = {w.word(4 * i), w.word(4 * i + 1), w.word(4 * i + 2), w.word(4 * i + 3)};
    }
#pragma unroll
    for (int i = 0; i < W::Extras; i++) const_cast<uint32_t*>(s.extras)[i * PanelRows] = w.extra(i);
    if (W::HasTrailer) *const_cast<uint16_t*>(s.trailer) = w.tail();
}

// keep copies words of a block as they are.
template <int Count> DEVICE void keep(uint32_t* to, Block f, int at) {
#pragma unroll
    for (int i = 0; i < Count; i++) to[i] = f.word(at + 4 * i);
}

template <class W> DEVICE uint32_t* extras(Piece<W>& w) { return w.words + 4 * W::Lines; }

// pack is the inverse of quad in integers.cuh. It takes integers as the file has them: in the low bits of each byte, and
// with half their range added if they are signed and narrower than that.
template <int Bits, bool Signed> DEVICE void pack(Packed<Bits, Signed>, uint32_t* words, int q, uint32_t quad) {
    if constexpr (Bits == 8) {
        words[q] = quad;
    } else {
        constexpr int Top = Bits < 4 ? 2 : 4, Low = Bits - Top;
        if (Signed) quad ^= EachByte << Bits - 1;
        const uint32_t top = quad >> Low & ((1 << Top) - 1) * EachByte;
        words[Top == 4 ? q % 4 : q / 4] |= top << (Top == 4 ? 4 - q / 4 * 4 : 6 - q % 4 * 2);
        if constexpr (Low > 0) words[Top + q * Low / 8] |= (quad & ((1 << Low) - 1) * EachByte) << q * Low % 8;
    }
}

template <uint32_t... Values> DEVICE void pack(Table<Values...>, uint32_t* words, int q, uint32_t quad) {
    words[q % 4] |= __byte_perm(quad | quad >> 4, 0, q < 4 ? 0x4420 : 0x2044);
}

// integers places the 32 of group g, given each quad(q).
template <class W, class Quad> DEVICE void integers(Piece<W>& w, int g, Quad quad) {
#pragma unroll
    for (int q = 0; q < 8; q++) pack(typename W::Integers{}, w.words + W::start(g), q, quad(q));
}

// groups places a superblock's, given each quad(g, q).
template <class W, class Quad> DEVICE void groups(Piece<W>& w, Quad quad) {
#pragma unroll
    for (int g = 0; g < RunLen / 32; g++) integers(w, g, [&](int q) { return quad(g, q); });
}

// paired places a block that starts with its scale.
template <class W, class Quad> DEVICE void paired(Piece<W>& w, int b, Block f, Quad quad) {
    w.words[b / 2 * W::PairWords] |= f.half(0) << b % 2 * 16;
    integers(w, b, quad);
}

template <int Bytes, bool Brain> DEVICE void place(Piece<Floats<Bytes, Brain>>& w, int, Block f) {
    keep<32>(w.words, f, 0);
    if (f.end == sizeof w.words) return;
#pragma unroll
    for (int i = 0; i < 32; i++) w.words[i] &= 4 * i + 2 < f.end ? ~0u : 4 * i < f.end ? 0xffff : 0;
}

DEVICE void place(Piece<Q8_0>& w, int b, Block f) {
    paired(w, b, f, [&](int q) { return f.word(2 + 4 * q); });
}

DEVICE void place(Piece<Q5_0>& w, int b, Block f) {
    paired(w, b, f, [&](int q) { return f.nibbles(6, q) | f.fifths(2, q); });
}

DEVICE void place(Piece<Q4_0>& w, int b, Block f) {
    paired(w, b, f, [&](int q) { return f.nibbles(2, q); });
}

DEVICE void place(Piece<IQ4_NL>& w, int b, Block f) {
    paired(w, b, f, [&](int q) { return f.nibbles(2, q); });
}

DEVICE void place(Piece<MXFP4>& w, int b, Block f) {
    extras(w)[b / 4] |= (f.word(0) & 0xff) << b % 4 * 8;
    integers(w, b, [&](int q) { return f.nibbles(1, q); });
}

DEVICE void place(Piece<Q5_1>& w, int b, Block f) {
    w.words[Q5_1::start(b) - 1] = f.word(0);
    integers(w, b, [&](int q) { return f.nibbles(8, q) | f.fifths(4, q); });
}

DEVICE void place(Piece<Q4_1>& w, int b, Block f) {
    w.words[Q4_1::start(b) - 1] = f.word(0);
    integers(w, b, [&](int q) { return f.nibbles(4, q); });
}

DEVICE void place(Piece<Q6_K>& w, int, Block f) {
    keep<4>(w.words, f, 192);
    w.trailer = f.half(208);
    groups(w, [&](int g, int q) { return f.field(g / 4 * 64 + g % 2 * 32 + 4 * q, 4, g / 2 % 2) | f.striped(128, 2, g, q) << 4; });
}

DEVICE void place(Piece<Q5_K>& w, int, Block f) {
    keep<4>(w.words, f, 0);
    groups(w, [&](int g, int q) { return f.striped(48, 4, g, q) | f.striped(16, 1, g, q) << 4; });
}

DEVICE void place(Piece<Q4_K>& w, int, Block f) {
    keep<4>(w.words, f, 0);
    groups(w, [&](int g, int q) { return f.striped(16, 4, g, q); });
}

DEVICE void place(Piece<Q3_K>& w, int, Block f) {
    keep<3>(extras(w), f, 96);
    w.trailer = f.half(108);
    groups(w, [&](int g, int q) { return f.striped(32, 2, g, q) | f.striped(0, 1, g, q) << 2; });
}

DEVICE void place(Piece<Q2_K>& w, int, Block f) {
    keep<4>(w.words, f, 0);
    keep<1>(extras(w), f, 80);
    groups(w, [&](int g, int q) { return f.striped(16, 2, g, q); });
}

DEVICE void place(Piece<IQ4_XS>& w, int, Block f) {
    keep<2>(extras(w), f, 0);
    groups(w, [&](int g, int q) { return f.nibbles(8 + 16 * g, q); });
}

// bits_at returns a field of a block, which must lie within four bytes.
DEVICE uint32_t bits_at(Block f, int byte, int bit, int width) { return f.word(byte + bit / 8) >> bit % 8 & (1 << width) - 1; }

// join_indices makes Indices of each index(j).
template <int Bits, class Index> DEVICE Indices<Bits> join_indices(Index index) {
    uint64_t all = 0;
#pragma unroll
    for (int j = 0; j < 4; j++) all |= uint64_t(index(j)) << Bits * j;
    return {uint32_t(all), uint32_t(all >> 32)};
}

// join_signs makes a word of the signs(j) of each eight weights, for IQ2 or else for IQ3.
template <bool InOrder, class Signs> DEVICE uint32_t join_signs(Signs signs) {
    const auto spread = [](uint32_t four) { return InOrder ? ((four | four << 6) & 0x303) * 9 & 0x1111 : four * 0x204081 & EachByte; };
    uint32_t word = 0;
#pragma unroll
    for (int j = 0; j < 4; j++) word |= (spread(signs(j) & 15) | spread(signs(j) >> 4) << (InOrder ? 16 : 4)) << j;
    return word;
}

// to_parities is the inverse of from_parities, given seven of the signs.
DEVICE uint32_t to_parities(uint32_t signs) {
    signs ^= signs << 4, signs ^= signs << 8, signs ^= signs << 16;
    return signs & 0x0fffffff;
}

// each_group calls f(g) for each, and places a d that starts the block.
template <class W, class F> DEVICE void each_group(Piece<W>& w, Block block, F f) {
    if (W::HasTrailer) w.trailer = block.half(0);
#pragma unroll
    for (int g = 0; g < RunLen / 32; g++) f(g);
}

// scale_and_signs is for a word of the XXS types.
template <bool InOrder> DEVICE uint32_t scale_and_signs(uint32_t word) {
    return to_parities(join_signs<InOrder>([&](int j) { return word >> 7 * j & 127; })) | (word & 0xf0000000);
}

DEVICE void place(Piece<IQ3_S>& w, int, Block f) {
    keep<1>(extras(w) + 2, f, 106);
    each_group(w, f, [&](int g) {
#pragma unroll
        for (int side = 0; side < 2; side++) {
            const int first = 8 * g + 4 * side;
            const auto i = join_indices<9>([&](int j) { return bits_at(f, 2 + first + j, 0, 8) | bits_at(f, 66, first + j, 1) << 8; });
            w.words[2 * g + side] = i.low, extras(w)[side] |= i.high << 4 * g;
        }
        w.words[16 + g] = join_signs<false>([&](int j) { return bits_at(f, 74 + 4 * g + j, 0, 8); });
    });
}

DEVICE void place(Piece<IQ3_XXS>& w, int, Block f) {
    keep<16>(w.words, f, 2);
    each_group(w, f, [&](int g) { w.words[16 + g] = scale_and_signs<false>(f.word(66 + 4 * g)); });
}

DEVICE void place(Piece<IQ2_S>& w, int, Block f) {
    each_group(w, f, [&](int g) {
        const auto i = join_indices<10>([&](int j) { return bits_at(f, 2 + 4 * g + j, 0, 8) | bits_at(f, 66 + g, 2 * j, 2) << 8; });
        w.words[2 * g] = i.low;
        w.words[2 * g + 1] = join_signs<true>([&](int j) { return bits_at(f, 34 + 4 * g + j, 0, 8); });
        w.words[16 + g / 2] |= (i.high | bits_at(f, 74 + g, 0, 8) << 8) << g % 2 * 16;
    });
}

DEVICE void place(Piece<IQ2_XS>& w, int, Block f) {
    keep<2>(extras(w), f, 66);
    each_group(w, f, [&](int g) {
        const auto i = join_indices<9>([&](int j) { return f.half(2 + 8 * g + 2 * j) & 511; });
        w.words[2 * g] = i.low;
        w.words[2 * g + 1] = to_parities(join_signs<true>([&](int j) { return f.half(2 + 8 * g + 2 * j) >> 9; })) | i.high << 28;
    });
}

DEVICE void place(Piece<IQ2_XXS>& w, int, Block f) {
    each_group(w, f, [&](int g) { w.words[2 * g] = f.word(2 + 8 * g), w.words[2 * g + 1] = scale_and_signs<true>(f.word(6 + 8 * g)); });
}

DEVICE void place(Piece<IQ1_M>& w, int, Block f) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const uint32_t four = f.half(48 + 2 * i);
        extras(w)[i / 2] |= (four & 0xfff) << i % 2 * 12 | four >> 12 << 24 + i % 2 * 4;
    }
    each_group(w, f, [&](int g) {
        const uint32_t nibbles = f.half(32 + 2 * g);
        const auto i = join_indices<11>([&](int j) { return bits_at(f, 4 * g + j, 0, 8) | (nibbles >> 4 * j & 7) << 8; });
        const uint32_t deltas = (nibbles >> 3 & 0x1111) * 0x1248 & 0xf000;
        w.words[g] = i.low, w.words[8 + g / 2] |= (i.high | deltas) << g % 2 * 16;
    });
}

DEVICE void place(Piece<IQ1_S>& w, int, Block f) {
    each_group(w, f, [&](int g) {
        const uint32_t rest = f.half(34 + 2 * g);
        const auto i = join_indices<11>([&](int j) { return bits_at(f, 2 + 4 * g + j, 0, 8) | (rest >> 3 * j & 7) << 8; });
        w.words[g] = i.low, w.words[8 + g / 2] |= (i.high | (rest & 0xf000)) << g % 2 * 16;
    });
}
