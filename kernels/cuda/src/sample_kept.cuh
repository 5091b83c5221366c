// The tokens that the cuts so far have kept, when a cut may drop the best ones too. They are a range of keys. One block passes
// over them as often as it needs, and reads only the chunks whose best logit says that they may matter.
#pragma once

#include <float.h>

#include "sample_cross.cuh"

constexpr uint32_t LastToken = (1 << TokenBits) - 1;

// down_to returns the last key that a logit can have.
DEVICE Key down_to(float z) { return key_of(LastToken, fmaxf(z, -FLT_MAX)); }

// Sums are those of a softmax: exact.Weight and exact.Surprise.
struct Sums {
    uint64_t weight, surprise;

    DEVICE Sums of_block() const { return {block_sum(weight), block_sum(surprise)}; }
};

// A Scale weighs tokens against the best that is still kept.
struct Scale {
    float best, inv_temp;

    // depth is exact.Depth.
    DEVICE float depth(float z) const { return fminf((best - z) * inv_temp, 32); }

    DEVICE float fraction(float z) const {
        const float x = -depth(z);
        __builtin_assume(!(x < -87));
        __builtin_assume(!(x > 88));
        return exact::exp(x);
    }
    DEVICE uint64_t weight(float z) const { return __float2ull_rz(fraction(z) * FullWeight); }

    DEVICE void add(Sums& sums, float z, bool with_surprise) const {
        sums.weight += weight(z);
        if (with_surprise) sums.surprise += __float2ull_rz(fraction(z) * depth(z) * FullWeight);
    }
};

// An Order ranks tokens by a score, highest first: their logit or, for typical sampling, minus their distance from the mean depth.
struct Order {
    Scale scale;
    bool typical;
    float mean;

    DEVICE float top() const { return typical ? 0 : scale.best; }
    DEVICE float score(float z) const { return typical ? -fabsf(mean - scale.depth(z)) : z; }

    // ceiling bounds the scores of all logits up to z.
    DEVICE float ceiling(float z) const { return typical ? mean - scale.depth(z) : z; }
};

// A Band is a list of keys in some Order, for split. The first RunLen are in shared memory, which nearly always means all of
// them, and the rest are in the workspace.
struct Band {
    Run* runs;
    uint32_t count;

    DEVICE void put(uint32_t i, Key key) const {
        if (i < RunLen) {
            shared().keys[i] = key;
        } else {
            runs[i / RunLen].keys[i % RunLen] = key;
        }
    }
    DEVICE Key operator[](uint32_t i) const { return i < RunLen ? shared().keys[i] : runs[i / RunLen].keys[i % RunLen]; }

    template <class Visit> DEVICE void for_each(Range<Key> keys, Visit visit) const {
#pragma unroll 1
        for (uint32_t i = threadIdx.x; i < min(count, RunLen); i += Threads) {
            if (keys.has(shared().keys[i])) visit(shared().keys[i]);
        }
#pragma unroll 1
        for (uint32_t run = 1; run * RunLen < count; run++) {
            Key held[Held]; // all the loads are on their way before the first is needed
#pragma unroll
            for (int j = 0; j < Held; j++) {
                const uint32_t i = j * Threads + threadIdx.x;
                held[j] = run * RunLen + i < count ? runs[run].keys[i] : ~Key{};
            }
#pragma unroll
            for (const Key key : held) {
                if (keys.has(key)) visit(key);
            }
        }
    }
};

struct Kept {
    Row row; // with no penalties left to apply
    Workspace* workspace;
    Range<Key> keys;

    // for_each calls visit(token, logit) in some thread for each kept token that is wanted. A logit below one that is not is not.
    template <class Wanted, class Visit> DEVICE void for_each(Wanted wanted, Visit visit) const {
        const float floor = logit_of(keys.high);
#pragma unroll 1
        for (uint32_t first = warp_id(); first < row.chunks(); first += Threads) {
            const uint32_t own = first + lane_id() * Warps; // a lane looks at one of its warp's next chunks
            const float best = own < row.chunks() ? workspace->summaries[own].best() : -INFINITY;
            uint32_t chunks = __ballot_sync(AllLanes, best >= floor && wanted(best));
            const auto next = [&](uint32_t) {
                const uint32_t lane = __ffs(chunks) - 1;
                chunks &= chunks - 1;
                return first + lane * Warps;
            };
            row.for_each(0, __popc(chunks), 1, next, [&](uint32_t token, Eight z) {
#pragma unroll
                for (int i = 0; i < Held; i++) {
                    if (z.v[i] >= floor && wanted(z.v[i]) && keys.has(key_of(token_at(token, i), z.v[i]))) visit(token_at(token, i), z.v[i]);
                }
            });
        }
    }

    DEVICE Sums weigh(Scale scale, bool with_surprise) const {
        Sums sums = {};
        for_each([](float) { return true; }, [&](uint32_t, float z) { scale.add(sums, z, with_surprise); });
        return sums.of_block();
    }

    // extent returns the first and the last key of the tokens that have at least this score and this weight, from 0 to 2^60.
    // With none, they cross.
    DEVICE Range<Key> extent(const Order& order, float score, uint64_t weight) const {
        const float depth = weight == 0 ? INFINITY : (__clzll(weight) - 22) * 0.7f; // exp(-depth) * 2^40 is under half the weight
        Range<Key> own = {NoKey, 0};
        const auto wanted = [&](float z) { return order.ceiling(z) >= score && order.scale.depth(z) <= depth; };
        for_each(wanted, [&](uint32_t token, float z) {
            if (order.score(z) < score || order.scale.weight(z) < weight) return;
            own = {min(own.low, key_of(token, z)), max(own.high, key_of(token, z))};
        });
        return {block_min(own.low), ~block_min(~own.high)};
    }

    // cross returns the token at which a running sum along an order reaches a goal above 0, with a key in that order. If the sum
    // never does, the key is NoKey. Like the CPU, it lists one band of scores after another until one holds the goal.
    DEVICE Bin cross(const Order& order, Measure measure, uint64_t goal) const {
        constexpr int Bands = 10;
        const float unit = measure == Count || order.typical ? 1 : 1 / order.scale.inv_temp;
        Band band = {workspace->runs};
        Tally before = {};
        float above = INFINITY;
#pragma unroll 1
        for (int i = 1;; i++) {
            const float low = i < Bands ? fmaxf(order.top() - (3 * i + 1) * unit, -FLT_MAX) : -FLT_MAX;
            uint64_t weight = 0;
            band.count = compact([&](auto append) {
                for_each([&](float z) { return order.ceiling(z) >= low; }, [&](uint32_t token, float z) {
                    const float score = order.score(z);
                    if (score < low || score >= above) return;
                    band.put(append(), key_of(token, score));
                    if (measure != Count) weight += order.scale.weight(z);
                });
            });
            weight = block_sum(weight); // its barriers also let every thread read the count before the next band resets it
            const Tally through = before + Tally{band.count, weight, weight};
            if (through[measure] >= goal) break;
            if (i == Bands) return {{NoKey, NoKey}};
            before = through, above = low;
        }

        const auto tally = [&](Key key) {
            const uint64_t weight = order.scale.weight(order.typical ? row.logits[token_of(key)] : logit_of(key));
            return Tally{1, weight, weight};
        };
        Bin bin = {{0, NoKey}, before, before + Tally{band.count}};
        Tally end;
#pragma unroll 1
        do {
            bin = choose(split(band, tally, bin.keys, bin.count(), bin.before, end), measure, goal);
        } while (!bin.is_token());
        return bin;
    }
};
