// The sampler's memory: what a row's blocks leave for each other, and what one block keeps for itself.
#pragma once

#include "sample_bins.cuh"

constexpr int MaxChunks = (1 << TokenBits) / Chunk;

// A Summary describes each half of a chunk.
struct alignas(16) Summary {
    struct {
        float best;    // logit
        uint32_t mass; // roughly, where the best logit weighs UnitMass
    } half[2];

    DEVICE float best() const { return fmaxf(half[0].best, half[1].best); }
};
constexpr float UnitMass = 0x1p23f;

// A Run holds the keys of its tokens above -Inf, as the long path files them.
struct Run {
    uint16_t starts[Bins + 4]; // where each bin starts among the keys, where the last ends, and padding
    Key keys[RunLen];          // by bin
};

// A Workspace belongs to one job at a time, in global memory. Its sums and tickets are zero between launches.
struct Workspace {
    unsigned long long count[Bins], cut[Bins], draw[Bins]; // each bin's tally, on the long path
    unsigned long long total;                              // the row's exact weight, if the short path needs it
    uint32_t epoch;                                        // counts the surveys
    uint32_t surveyed, finished;                           // tickets
    Summary summaries[MaxChunks];
    union {
        uint2 masses[MaxChunks]; // of the halves again, to within Slack
        Key bests[MaxChunks];    // for a greedy row
    };
    Run runs[];

    // Every thread of a block calls these two.
    DEVICE void add_total(uint64_t part) {
        if (threadIdx.x == 0) atomicAdd(&total, part);
    }
    DEVICE uint64_t take_total() {
        const uint64_t sum = total;
        __syncthreads(); // every thread has read it
        if (threadIdx.x == 0) total = 0;
        return sum;
    }

    DEVICE void add(int bin, Tally t) {
        if (t.count == 0) return;
        atomicAdd(&count[bin], t.count);
        atomicAdd(&cut[bin], t.cut);
        atomicAdd(&draw[bin], t.draw);
    }

    DEVICE Tally take(int bin) {
        const Tally t = {uint32_t(count[bin]), cut[bin], draw[bin]};
        count[bin] = cut[bin] = draw[bin] = 0;
        return t;
    }
};

// Shared memory serves first for planning, and then for ranking.
union Shared {
    struct {
        uint16_t missing[MaxChunks]; // chunks with no summary yet
        Summary summaries[MaxChunks];
    };
    struct {
        Key keys[RunLen];
        union { Splitters<Bins> row_splitters; Splitters<Few> splitters; }; // for filing, and then for crossing
        Histogram histogram;
    };
};
static_assert(sizeof(Shared) == 18 * MaxChunks, "as sample.go has it");
static_assert(offsetof(Shared, histogram) + sizeof(Histogram) <= 58 << 10, "all that Turing has room for");

DEVICE Shared& shared() { return *dynamic_shared<Shared>(); }
