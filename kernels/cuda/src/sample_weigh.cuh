// What the sampler knows of one token: its place in the ranking, and its weights.
#pragma once

#include "exact.cuh"
#include "sample_row.cuh"

// A Key packs a logit and a token so that ascending keys are rank order: the largest logit first, and the lowest id
// first among equals. No two tokens have the same key, so ties need no further thought.
using Key = uint64_t;
constexpr int TokenBits = 20;
constexpr Key NoKey = Key(1) << 32 + TokenBits;

// descending turns the bits of a float into an integer that falls as the float rises. It is its own inverse.
DEVICE uint32_t descending(uint32_t bits) { return bits ^ uint32_t(~int32_t(bits) >> 31) >> 1; }

DEVICE Key key_of(uint32_t token, float z) {
    return Key(descending(__float_as_uint(z + 0.0f))) << TokenBits | token; // the sum turns -0 into +0
}
DEVICE int token_of(Key key) { return key % (1 << TokenBits); }
DEVICE float logit_of(Key key) { return __uint_as_float(descending(key >> TokenBits)); }

// compare returns a word whose top bit says that a < b. Shifting that bit into place costs less than a comparison and a choice.
DEVICE uint32_t compare(Key a, Key b) {
    uint32_t high;
    asm("{ .reg .b32 low; mov.b64 {low, %0}, %1; }" : "=r"(high) : "l"(a - b));
    return high;
}

// The three things that the sampler adds up along the ranking.
enum Measure {
    Count, // of tokens, for top-k
    Cut,   // the weight that top-p sees
    Draw,  // the weight in the draw: another under temp-last, and zero for a token that min-p drops
};

// A Tally is all three, for any set of tokens. They are integers, so the order of a sum does not matter.
struct Tally {
    uint32_t count;
    uint64_t cut, draw;

    DEVICE uint64_t operator[](Measure m) const { return m == Count ? count : m == Cut ? cut : draw; }
    DEVICE Tally operator+(Tally t) const { return {count + t.count, cut + t.cut, draw + t.draw}; }
    DEVICE Tally operator-(Tally t) const { return {count - t.count, cut - t.cut, draw - t.draw}; }
};

DEVICE Tally from_lane(Tally t, int lane) {
    return {from_lane(t.count, lane), from_lane(t.cut, lane), from_lane(t.draw, lane)};
}

constexpr float FullWeight = 0x1p40f; // of the best token

// A Softmax weighs tokens, given the best logit of their row.
struct Softmax {
    float best, inv_temp, cut_inv_temp;
    uint64_t min_p;

    DEVICE Softmax(float best, const Sequence& s) : best(best), inv_temp(s.inv_temp), cut_inv_temp(s.cut_inv_temp), min_p(s.min_p) {}

    // A token's Cut weight is FullWeight * exp(exponent), rounded down.
    DEVICE float exponent(float z) const { return (z - best) * cut_inv_temp; }

    // fraction is a weight over FullWeight, before rounding. A floor that rounds to 0 spares exp its branches.
    DEVICE float fraction(float z, float inv_t) const {
        const float x = fmaxf((z - best) * inv_t, -28);
        __builtin_assume(!(x < -87));
        __builtin_assume(!(x > 88));
        return exact::exp(x);
    }

    // weight is exact.Weight.
    DEVICE uint64_t weight(float z, float inv_t) const { return __float2ull_rz(fraction(z, inv_t) * FullWeight); }

    DEVICE Tally tally(float z) const {
        const uint64_t cut = weight(z, cut_inv_temp);
        return {1, cut, cut < min_p ? 0 : inv_temp == cut_inv_temp ? cut : weight(z, inv_temp)};
    }
    DEVICE Tally operator()(Key key) const { return tally(logit_of(key)); }
};

// weigh returns the Cut weight of a part of the row.
DEVICE uint64_t weigh(const Row& row, const Softmax& softmax, uint32_t part, uint32_t parts) {
    uint64_t sum = 0;
    row.for_part(part, parts, [&](uint32_t, Eight z) {
        uint32_t high = 0, low = 0; // 20 bits each, since two conversions to 32 bits are quicker than one to 64
#pragma unroll
        for (const float logit : z.v) {
            const float weight = softmax.fraction(logit, softmax.cut_inv_temp) * 0x1p20f;
            const uint32_t whole = weight;
            high += whole;
            low += uint32_t((weight - whole) * 0x1p20f);
        }
        sum += (uint64_t(high) << 20) + low;
    });
    return block_sum(sum);
}
