// The KV cache of one layer. For each head, a page holds the keys of 64 positions and then their values, in vectors of 16 bytes.
// A file that includes this is compiled once for each KV_TYPE.
//
// In F16, a vector is 8 dimensions. In Q8_0 it is 16, each a byte with 128 added, and the scales come before the keys.
#pragma once

#include <type_traits>

#include "batch.cuh"

constexpr int TileLen = 64; // positions in a page
constexpr int MaxHeadDim = 512;
constexpr int KVBlockLen = 32, BlockPairs = KVBlockLen / 2;

enum class KVType : uint8_t { F16, Q8_0 };
constexpr bool Quantized = KVType::KV_TYPE == KVType::Q8_0;

// Pair is two neighbouring dimensions as they are stored.
using Pair = std::conditional_t<Quantized, uint16_t, uint32_t>;
constexpr int VectorPairs = sizeof(uint4) / sizeof(Pair), VectorDims = 2 * VectorPairs;

// Scales is those of one block of a key and of its value, as F16.
struct Scales {
    uint32_t word;

    DEVICE uint16_t of(int side) const { return word >> 16 * side; }
    DEVICE void store(int side, uint16_t scale) { reinterpret_cast<uint16_t*>(&word)[side] = scale; }
};

// value_index is where a vector of a value lies among a page's keys and values. In F16 the values are [TileLen, vectors], for
// lanes that each take two dimensions. In Q8_0 such rows would be too short, so values are laid out as keys are.
DEVICE unsigned value_index(unsigned key, unsigned vector, unsigned vectors) {
    return Quantized ? (vectors + vector) * TileLen + key : (TileLen + key) * vectors + vector;
}

// scales_before returns the [blocks, TileLen] scales of a page's keys, which is where its part of the page starts.
DEVICE const Scales* scales_before(const uint4* keys, unsigned vectors) {
    return reinterpret_cast<const Scales*>(keys) - (Quantized ? vectors / 2 * TileLen : 0);
}

struct KV {
    uint4* pool;
    int heads, head_dim;
    KVType type; // by which the host chose the module

    DEVICE unsigned blocks() const { return Quantized ? ceil_div(head_dim, KVBlockLen) : 0; }
    DEVICE unsigned vectors() const { return Quantized ? 2 * blocks() : unsigned(head_dim) / VectorDims; } // in a key or value

    // keys is [vectors, TileLen], so that lanes which each take a key read whole lines.
    DEVICE uint4* keys(int page, int head) const {
        const unsigned scale_vectors = blocks() * (TileLen * sizeof(Scales) / sizeof(uint4));
        return pool + ((size_t(page) * heads + head) * (scale_vectors + 2 * TileLen * vectors()) + scale_vectors);
    }

    // These are at a position whose page is given. The side is 0 for the key and 1 for the value.

    DEVICE Pair& pair(int page, int head, unsigned pos, int side, unsigned pair) const {
        const unsigned key = pos % TileLen, vector = pair / VectorPairs;
        return reinterpret_cast<Pair*>(keys(page, head) + (side ? value_index(key, vector, vectors()) : vector * TileLen + key))[pair % VectorPairs];
    }

    DEVICE Scales& scales(int page, int head, unsigned pos, unsigned block) const {
        return const_cast<Scales*>(scales_before(keys(page, head), vectors()))[block * TileLen + pos % TileLen];
    }
};

// Encoded is a pair, and in Q8_0 its block's scale.
struct Encoded {
    Pair pair;
    uint16_t scale;
};

// encode rounds a pair as ref does. In Q8_0 a whole warp calls it, and each half of that brings a block.
DEVICE Encoded encode(float2 v) {
    if (!Quantized) return {Pair(to_half(v.x) | to_half(v.y) << 16), 0};

    constexpr uint32_t Tiny = (127 - 60) << 23, Infinity = 0xff << 23;
    constexpr uint16_t Zeros = 0x8080, HalfNaN = 0x7e00;
    uint32_t bits = max(__float_as_uint(v.x) & 0x7fffffff, __float_as_uint(v.y) & 0x7fffffff); // comparing bits puts NaN above every number
#pragma unroll
    for (int step = 1; step < BlockPairs; step *= 2) bits = max(bits, __shfl_xor_sync(AllLanes, bits, step));
    if (bits < Tiny || bits >= Infinity) return {Zeros, bits < Tiny ? uint16_t(0) : HalfNaN};

    // Adding 1.5 * 2^23 rounds to the nearest even integer, and leaves that in the low byte.
    const float largest = __uint_as_float(bits), factor = 127 / largest;
    const auto byte = [&](float x) { return __float_as_uint(x * factor + (0x1.8p23f + 128)); };
    return {Pair(__byte_perm(byte(v.x), byte(v.y), 0x40)), uint16_t(to_half(largest / 127))};
}

DEVICE float2 from_halves(uint32_t word) {
    float2 v;
    asm("{.reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}" : "=f"(v.x), "=f"(v.y) : "r"(word));
    return v;
}

// widen returns pair i of a word, without any scale. A byte becomes the low bits of 2^23, which costs less than a conversion.
DEVICE float2 widen(uint32_t word, int i = 0) {
    if (!Quantized) return from_halves(word);
    const auto byte = [&](int n) { return __uint_as_float(__byte_perm(word, __float_as_uint(0x1p23f), 0x7440 + n)) - (0x1p23f + 128); };
    return {byte(2 * i), byte(2 * i + 1)};
}

// widen_eight returns the i-th eight dimensions of a vector.
DEVICE Eight widen_eight(uint4 vector, int i = 0) {
    const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
    Eight e;
#pragma unroll
    for (int n = 0; n < 4; n++) {
        const float2 v = Quantized ? widen(words[2 * i + n / 2], n % 2) : widen(words[n]);
        e.v[2 * n] = v.x, e.v[2 * n + 1] = v.y;
    }
    return e;
}
