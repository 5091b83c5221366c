// The one question that top-k, top-p and the draw all ask: at which token does a running sum along the ranking reach a
// goal? One block answers it by a weighted sample select: split into bins, keep the bin that holds the goal, and repeat.
#pragma once

#include "sample_members.cuh"

// A Bin is a stretch of the ranking, with the running sums at both of its ends.
struct alignas(16) Bin {
    Range<Key> keys;
    Tally before, through;
    uint32_t number;

    DEVICE uint32_t count() const { return through.count - before.count; }
    DEVICE bool is_token() const { return keys.low == keys.high; }
};

// line_up lays the threads' bins end to end, after a start. It returns this thread's, and sets end.
template <int N> DEVICE Bin line_up(Tally start, Range<Key> keys, Tally own, Tally& end) {
    const auto [through, all] = block_scan<N>(own);
    end = start + all;
    return {keys, start + through - own, start + through, threadIdx.x};
}

// choose takes a bin from each thread, and gives all of them the one in which a running sum reaches its goal.
DEVICE Bin choose(const Bin& own, Measure measure, uint64_t goal) {
    __shared__ Bin chosen;
    __syncthreads(); // every thread has read the last choice
    if (own.before[measure] < goal && goal <= own.through[measure]) chosen = own;
    __syncthreads(); // every thread reads this one next
    return chosen;
}

// pick_splitters samples the count members in a range: all of them if they are few, and otherwise at most one in 16.
template <class List> DEVICE void pick_splitters(const List& members, Range<Key> keys, uint32_t count) {
    Splitters<Few>& splitters = shared().splitters;
    const int shift = count <= Few ? 0 : max(4, 32 - __clz((count - 1) / Few));
    const uint32_t i = threadIdx.x, n = (count - 1 >> shift) + 1;
    const bool all_in_range = count == members.count;
    if (i < Few) splitters.sample[i] = all_in_range && i < n ? members[i << shift] : NoKey;
    if (all_in_range) {
        __syncthreads(); // the sample is complete
    } else {
        compact([&](auto append) {
            members.for_each(keys, [&](Key key) {
                const uint32_t place = append();
                if (place % (1 << shift) == 0) splitters.sample[place >> shift] = key;
            });
        });
    }
    splitters.sort(n);
}

// split deals the count members in a range into bins, and returns this thread's. If they are few, each bin is one token.
template <class List, class Weigh>
DEVICE Bin split(const List& members, const Weigh& tally_of, Range<Key> keys, uint32_t count, Tally start, Tally& end) {
    const Splitters<Few>& splitters = shared().splitters;
    Histogram& histogram = shared().histogram;
    if (count > Few) histogram.clear();
    pick_splitters(members, keys, count);

    Range<Key> own;
    Tally tally = {};
    if (count <= Few) {
        own.low = own.high = splitters.sorted[threadIdx.x % Few];
        if (threadIdx.x < count) tally = tally_of(own.low);
    } else {
        members.for_each(keys, [&](Key key) { histogram.add(splitters.bin(key), tally_of(key)); });
        __syncthreads(); // the bins are complete
        own = splitters.keys(threadIdx.x % Few);
        own = {max(own.low, keys.low), min(own.high, keys.high)};
        tally = histogram.read(Few);
    }
    return line_up<Few>(start, own, tally, end);
}

// A Ranking is the best tokens of a row in rank order, as far as anyone will ask.
class Ranking {
    Softmax softmax;
    Members members;
    bool filed;
    Bin own;

public:
    Tally total;

    // A ranking is of the tokens listed in shared memory or, if there are none, of those that the finishers have filed.
    DEVICE Ranking(const Softmax& softmax, Workspace* workspace, uint32_t runs, uint32_t listed)
        : softmax(softmax), members(workspace->runs, runs, listed), filed(listed == 0) {
        if (filed) {
            own = line_up<Bins>({}, {0, NoKey}, threadIdx.x < Bins ? workspace->take(threadIdx.x) : Tally{}, total);
        } else {
            own = split(members, softmax, {0, NoKey}, listed, {}, total);
        }
    }

    // cross returns the first token at which the running sum reaches a goal above 0, or else its total.
    DEVICE Bin cross(Measure measure, uint64_t goal) {
        goal = min(goal, total[measure]);
        Bin bin = choose(own, measure, goal);
        if (filed) members.open({bin.number, bin.number});
        Tally end;
        while (!bin.is_token()) bin = choose(split(members, softmax, bin.keys, bin.count(), bin.before, end), measure, goal);
        return bin;
    }

    // head gives thread i the key of rank i, for i below n, which is at most Few.
    DEVICE Key head(uint32_t n) {
        const Key last = cross(Count, n).keys.high;
        if (filed) members.open({0, choose(own, Count, n).number});
        Tally end;
        return split(members, softmax, {0, last}, n, {}, end).keys.high;
    }
};
