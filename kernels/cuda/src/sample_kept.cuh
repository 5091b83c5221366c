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
        for (uint32_t i = threadIdx.x; i < count; i += Threads) {
            const Key key = (*this)[i];
            if (keys.has(key)) visit(key);
        }
    }
};

struct Kept {
    Row row; // with no penalties left to apply
    Workspace* workspace;
    Range<Key> keys;
    bool few; // they are down to one for each thread, and the row need not be read again
    Key own;  // this thread's then, or NoKey

    // for_each calls visit(token, logit) in some thread for each kept token that is wanted. A logit below one that is not is not.
    template <class Wanted, class Visit> DEVICE void for_each(Wanted wanted, Visit visit) const {
        if (few) {
            if (keys.has(own) && wanted(logit_of(own))) visit(token_of(own), logit_of(own));
            return;
        }
        const float floor = logit_of(keys.high);
#pragma unroll 1
        for (uint32_t first = warp_id(); first < row.chunks(); first += Threads) {
            const uint32_t chunk = first + lane_id() * Warps; // a lane looks at one of its warp's next chunks
            const float best = chunk < row.chunks() ? workspace->summaries[chunk].best() : -INFINITY;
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

    // weigh also deals the tokens to the threads, if they are few.
    DEVICE Sums weigh(Scale scale, bool with_surprise) {
        Sums sums = {};
        uint32_t place = 0;
        const uint32_t listed = compact([&](auto append) {
            for_each([](float) { return true; }, [&](uint32_t token, float z) {
                scale.add(sums, z, with_surprise);
                if (place < Threads && (place = append()) < Threads) shared().keys[place] = key_of(token, z);
            });
        });
        if ((few = listed <= Threads)) own = threadIdx.x < listed ? shared().keys[threadIdx.x] : NoKey;
        return {block_sum(sums.weight), with_surprise ? block_sum(sums.surprise) : 0}; // after these barriers, the list may be reused
    }

    // extent returns the first and the last key of the tokens that have at least this score and this weight, from 0 to 2^60.
    // With none, they cross.
    DEVICE Range<Key> extent(const Order& order, float score, uint64_t weight) const {
        const float depth = weight == 0 ? INFINITY : (__clzll(weight) - 22) * 0.7f; // exp(-depth) * 2^40 is under half the weight
        Range<Key> found = {NoKey, 0};
        const auto wanted = [&](float z) { return order.ceiling(z) >= score && order.scale.depth(z) <= depth; };
        for_each(wanted, [&](uint32_t token, float z) {
            if (order.score(z) < score || (weight > 0 && order.scale.weight(z) < weight)) return;
            found = {min(found.low, key_of(token, z)), max(found.high, key_of(token, z))};
        });
        return {block_min(found.low), ~block_min(~found.high)};
    }

    // list_goal lists a band of tokens in which a running sum along an order reaches a goal, and sets the tally before it. If the
    // sum never does, the band is empty.
    //
    // Like the CPU, it tries one band of scores after another. It tallies each in equal slices too, so that of a band that is too long
    // for shared memory, a second pass need list only one slice.
    DEVICE Band list_goal(const Order& order, Measure measure, uint64_t goal, Tally& before) const {
        constexpr float FirstDepth = 4, Step = 3, LastDepth = 28; // in units of T
        constexpr uint32_t AllSlices = Bins;
        const float unit = measure == Count || order.typical ? 1 : 1 / order.scale.inv_temp;
        Histogram& histogram = shared().histogram;
        Band band = {workspace->runs};
        float from = 0, to = few ? INFINITY : FirstDepth, above = INFINITY;
        uint32_t slice = AllSlices;
#pragma unroll 1
        for (;;) {
            const float low = to > LastDepth ? -FLT_MAX : fmaxf(order.top() - to * unit, -FLT_MAX);
            const float origin = order.top() - from * unit, slices = Bins / fminf(to - from, 16) / unit;
            const auto slice_of = [&](float score) { return min(__float2uint_rz((origin - score) * slices), Bins - 1); };
            const auto wanted = [&](float z) { return order.ceiling(z) >= low && slice_of(order.ceiling(z)) <= slice; };
            const bool whole = slice == AllSlices;
            uint32_t place = 0;
            uint64_t weight = 0;
            histogram.clear();
            band.count = compact([&](auto append) {
                for_each(wanted, [&](uint32_t token, float z) {
                    const float score = order.score(z);
                    if (score < low || score >= above || (!whole && slice_of(score) != slice)) return;
                    if (!whole || place < RunLen) band.put(place = append(), key_of(token, score));
                    if (!whole) return;
                    const uint64_t own = measure == Count ? 0 : order.scale.weight(z);
                    histogram.add(slice_of(score), {1, own, own});
                    weight += own;
                });
            });
            if (!whole) return band;

            Tally through;
            if (band.count <= RunLen) {
                weight = block_sum(weight); // its barriers also keep the next band from resetting the count too soon
                through = before + Tally{band.count, weight, weight};
                if (through[measure] >= goal) return band;
            } else {
                const Bin own = line_up<Bins>(before, {}, histogram.read(Bins), through);
                if (through[measure] >= goal) {
                    const Bin chosen = choose(own, measure, goal);
                    before = chosen.before, slice = chosen.number;
                    continue;
                }
            }
            if (to > LastDepth) return {};
            before = through, above = low, from = to, to = band.count > RunLen ? INFINITY : to + Step;
        }
    }

    // cross returns the token at which a running sum along an order reaches a goal above 0, with a key in that order. If the sum
    // never does, the key is NoKey.
    DEVICE Bin cross(const Order& order, Measure measure, uint64_t goal) const {
        Tally before = {};
        const Band band = list_goal(order, measure, goal, before);
        if (band.count == 0) return {{NoKey, NoKey}};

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
