// The plan says, from the summaries alone, whether a short list of the heaviest tokens is sure to hold the answer.
// Every finisher has the same summaries, so all choose the same path without a word between them.
#pragma once

#include "sample_survey.cuh"

// The ways in which a job can go. Tests read them from its outcome.
enum Path : uint16_t {
    Greedy,
    Short,     // one block ranks the heavy tokens, and the estimated total decides top-p
    Reweighed, // the same, but the cut lay within the estimate's error, so that block weighed the whole row
    Summed,    // the same, but the finishers first add up the exact total
    Long,      // the finishers sort the whole row into bins
    Narrowed,  // one block applies each cut in turn, in sample_stages.cu
};

// A list of the heaviest tokens is long enough if it meets any one of these needs.
struct alignas(16) Needs {
    uint32_t count; // it has this many tokens; 0 if no count will do
    float share;    // it leaves out less than this share of the total weight
    float weight;   // it has every token that weighs this much, where the best weighs 1
};

// needs_of takes the number of tokens that a job lists, if any. With no cut, the list must reach the random point.
DEVICE Needs needs_of(const Sequence& s, uint32_t top, uint64_t random) {
    if (top > 0) return {top, 0, 0};
    if (s.top_k > 0) return {s.top_k, 0, 1 / FullWeight};
    const uint32_t left_out = s.has_top_p() ? ~s.top_p : s.min_p > 0 ? 0 : ~random >> 32;
    return {0, left_out * 0x1p-32f, max(s.min_p, 1ul) / FullWeight};
}

// Bounds are what the summaries prove of the heavy tokens: those within some depth of the best logit, in units of T.
struct alignas(16) Bounds {
    uint32_t fewest, most; // of the tokens; fewest is also the number of halves that have any
    int32_t spare;         // above 0 if the light tokens hold less than a given share of the total weight
};

// Giving up some of what is spare keeps its sum from overflowing.
DEVICE Bounds warp_sum(Bounds b) { return {warp_sum(b.fewest), warp_sum(b.most), __reduce_add_sync(AllLanes, min(b.spare, 1 << 25))}; }

// bound works in units of the weight at that depth, so a light token weighs less than 1 and a heavy one at least 1.
DEVICE Bounds bound(const Row& row, const Softmax& softmax, float depth, float share) {
    constexpr float Others = Half - 1; // the tokens of a half besides its best
    constexpr float Up = 1.01f;        // makes a product of two rough_exps an upper bound
    constexpr uint32_t Rounded = 64;   // more mass than rounding can have lost
    Bounds b = {};
    float spare = 0;
    for_each_summary(row, [&](uint32_t, Summary s) {
#pragma unroll
        for (const auto half : s.half) {
            const float height = softmax.exponent(half.best) + depth, best = rough_exp(height) * (Up / UnitMass);
            float light = half.mass * best;
            spare += light * (share / (Up * Rough * Rough));
            if (height >= 0) {
                // The mass of the others may all be light, or all in tokens that are just heavy.
                light = fminf(Others, (half.mass - uint32_t(UnitMass) + Rounded) * best);
                b.fewest++;
                b.most += 1 + uint32_t(light);
            }
            spare -= light;
        }
    });
    b.spare = __float2int_rd(64 * spare);
    return block_sum(b);
}

// The short path ranks at most RunLen tokens, from at most this many halves of chunks.
constexpr int MaxHeavyHalves = 256;

struct Plan {
    Path path;
    float depth; // of the short list
};

// make_plan searches for a depth whose list is sure to be long enough, and sure to fit. If there is one, the job takes
// the given path. The first such depth settles that, and only a block that may make the list looks for a better one.
DEVICE Plan make_plan(const Row& row, const Softmax& softmax, Needs needs, Path path, bool may_list) {
    Plan plan = {Long};
    float shallow = 0, deep = 32;     // beyond 28, every token is weightless
    float depth = 9.5f, reach = 2.5f; // the first try suits nearly every row of a language model at -t 0.7 -p 0.9
#pragma unroll 1
    while (deep - shallow > (plan.path == Long ? 0.4f : 1.5f)) {
        const Bounds heavy = bound(row, softmax, depth, needs.share);
        const bool has_count = needs.count > 0 && heavy.fewest >= needs.count;
        const bool enough = has_count || heavy.spare > 0 || rough_exp(-depth) < 0.98f * needs.weight;
        const bool fits = heavy.most <= RunLen && heavy.fewest <= MaxHeavyHalves;
        if (enough && fits) {
            plan = {path, depth};
            if (!may_list || heavy.fewest <= 3 * Warps + needs.count) break; // a shorter list would save little
        }
        if (!enough && !fits) break;
        if (enough) {
            deep = depth;
        } else {
            shallow = depth;
        }
        depth = fminf(fmaxf((shallow + deep) / 2, depth - reach), depth + reach);
        reach *= 2;
    }
    return plan;
}

// list_heavy puts the keys of the heavy tokens in shared memory, in place of the summaries, and returns their number.
DEVICE uint32_t list_heavy(const Row& row, const Softmax& softmax, float depth) {
    __shared__ uint16_t chunks[MaxHeavyHalves];
    const auto is_heavy = [&](float z) { return softmax.exponent(z) >= -depth; };
    const uint32_t n = compact([&](auto append) {
        for_each_summary(row, [&](uint32_t chunk, Summary s) {
            if (is_heavy(s.best())) chunks[append()] = chunk;
        });
    });
    return compact([&](auto append) {
        row.for_listed(chunks, n, [&](uint32_t first, Eight z) {
#pragma unroll
            for (int i = 0; i < Held; i++) {
                if (is_heavy(z.v[i])) shared().keys[append()] = key_of(token_at(first, i), z.v[i]);
            }
        });
    });
}
