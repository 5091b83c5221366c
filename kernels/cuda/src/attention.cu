// out = softmax(q * K * scale) * V, for each row over its sequence up to its own position, or the last window of that.
//
// A block takes one row and a few query heads that share a key head, and works through spans of 256 keys. When the rows
// are too few to fill the GPU, blocks split the spans (flash-decoding), and the last to finish folds what they all found.
// A short context is bound by latency, so its blocks take one query each. A long one is bound by bandwidth, so they
// take as many as share a key head, and read each key and value once.
//
// nvcc:each KV_TYPE F16 Q8_0
#include "attention_span.cuh"
#include "rope.cuh"
#include "ticket.cuh"

// The grid is rows by sets of query heads by splits.
struct Attend {
    Batch batch;
    KV kv;
    Heads in;        // if it has a rope, the batch has one row, and rope.cu has not run
    float2* out;     // [rows, heads, head_dim/2]
    float2* spans;   // [rows, heads, max_spans] of head_dim/2 outputs and then the maximum and sum, if there are splits
    unsigned* tickets; // [rows, sets]
    const float* sinks; // [heads], or null
    int heads, group, group_sets; // of queries: in all, for each key head, and the blocks that share those
    int max_spans, window;
    int prefetch_lines; // of each tile
    int prompt_rows; // a sequence with as many in the batch is left to the kernels of prompt.cuh
    int shared; // there are no keys and values to store
    float scale;
};

// fold_spans has a warp fold, in order, the spans of 32 pairs of one head. Each lane works out the factors of one span,
// from the maxima before it, which leaves only two multiply-adds a span in the chain.
DEVICE Partial fold_spans(const float2* spans, int count, unsigned pairs, unsigned pair) {
    constexpr int InFlight = 8;
    const int lane = threadIdx.x % WarpSize, stride = pairs + 1;
    const auto load = [&](float2 (&outs)[InFlight], int first) {
#pragma unroll
        for (int i = 0; i < InFlight; i++) outs[i] = first + i < count ? spans[(first + i) * stride + pair] : float2{-0.0f, -0.0f};
    };
    float2 next[InFlight];
    load(next, 0);
    Partial p = {{-0.0f, -0.0f}, -INFINITY, 0}; // adding -0 changes no bit
#pragma unroll 1
    for (int group = 0; group < count; group += WarpSize) {
        const float2 own = group + lane < count ? spans[(group + lane) * stride + pairs] : float2{-INFINITY, 0};
        float best = fmaxf(own.x, p.max);
#pragma unroll
        for (int step = 1; step < WarpSize; step *= 2) best = fmaxf(best, __shfl_up_sync(AllLanes, best, step));
        const float earlier = __shfl_up_sync(AllLanes, best, 1);
        const float keep = exact::exp((lane == 0 ? p.max : earlier) - best), add = exact::exp(own.x - best);
        p.max = __shfl_sync(AllLanes, best, WarpSize - 1);
#pragma unroll 1
        for (int first = 0; first < WarpSize && group + first < count; first += InFlight) {
            float2 outs[InFlight];
#pragma unroll
            for (int i = 0; i < InFlight; i++) outs[i] = next[i];
            load(next, group + first + InFlight);
#pragma unroll
            for (int i = 0; i < InFlight; i++) {
                const auto of_span = [&](float x) { return __shfl_sync(AllLanes, x, first + i); };
                p.add(outs[i], of_span(own.y), of_span(keep), of_span(add));
            }
        }
    }
    return p;
}

// Attention is one block's work.
template <int Queries> struct Attention {
    const Attend& a;
    const int pos, table;
    const unsigned pairs = unsigned(a.kv.head_dim) / 2;
    const unsigned kv_head = blockIdx.y / a.group_sets, skipped = (blockIdx.y - kv_head * a.group_sets) * Queries;
    const unsigned first_head = kv_head * a.group + skipped, heads = min(Queries, a.group - skipped);
    const int oldest = max(pos - a.window + 1, 0), start = oldest & -SpanLen; // where its spans count from
    const int spans = ceil_div(pos + 1 - start, SpanLen), splits = min(spans, int(gridDim.z));

    // Dynamic shared memory is each warp's ring, the queries, each tile's output, each thread's total so far, and the values' scales.
    DEVICE int padded_pairs() const { return ceil_div(a.kv.head_dim, KeyDims) * KeyDims / 2; }
    DEVICE float2* queries() const { return dynamic_shared<float2>() + 2 * AttendThreads * ring_stages() * LaneVectors; }
    DEVICE float2* outs() const { return queries() + Queries * padded_pairs(); }
    DEVICE Partial* totals() const { return reinterpret_cast<Partial*>(outs() + SpanTiles * Queries * pairs); }
    DEVICE uint16_t* value_scales() const { return reinterpret_cast<uint16_t*>(totals() + Queries * pairs); }

    DEVICE size_t head_index(int query) const { return size_t(blockIdx.x) * a.heads + first_head + query; }
    DEVICE float2* found(int query) const { return a.spans + head_index(query) * a.max_spans * (pairs + 1); }

    // stream returns that of the warp's tile in a span. The row's own key is left out, unless rope.cu has stored it.
    DEVICE Stream stream(int span) const {
        const int first = start + span * SpanLen + threadIdx.x / TileLen * TileLen, end = pos + !makes_kv();
        const int page = first < end ? from_batch(a.batch.pages[table + first / TileLen]) : 0;
        uint4* const ring = dynamic_shared<uint4>() + threadIdx.x / WarpSize * ring_stages() * ChunkVectors;
        return {a.kv.keys(page, kv_head), int(a.kv.vectors()), max(oldest - first, 0), min(end - first, TileLen), ring};
    }

    DEVICE bool makes_kv() const { return a.in.rope && !a.shared; }

    // read_row brings the queries from first on to shared memory, and the new key and value to fresh if that is not null.
    // Every block that needs those two works them out, and the first stores them.
    DEVICE void read_row(int first, Fresh* fresh) const {
#pragma unroll 1
        for (int i = first + threadIdx.x / WarpSize; i < Queries + (fresh ? 2 : 0); i += AttendThreads / WarpSize) {
            const int side = i - Queries; // 0 for the key and 1 for the value
            const auto put = [&](unsigned pair, float2 v) {
                if (side < 0) {
                    queries()[(pair / 4 * Queries + i) * 4 + pair % 4] = v;
                } else {
                    const Encoded e = encode(v);
                    fresh->pairs[side][pair] = e.pair;
                    if (Quantized && pair % BlockPairs == 0) fresh->scales[pair / BlockPairs].store(side, e.scale);
                }
            };
            const bool exists = i < heads || side >= 0;
            if (exists) a.in.read(blockIdx.x, side < 0 ? first_head + i : a.heads + side * a.kv.heads + kv_head, pairs, side < 1 ? pos : -1, put);
#pragma unroll 1
            for (unsigned pair = (!exists ? 0 : Quantized ? padded_pairs() : pairs) + threadIdx.x % WarpSize; pair < padded_pairs(); pair += WarpSize) put(pair, {});
        }
    }

    DEVICE void store(const Fresh* fresh) const {
        if (const unsigned pair = threadIdx.x; fresh && skipped == 0 && pair < a.kv.vectors() * VectorPairs) {
            const int page = a.batch.pages[table + pos / TileLen];
#pragma unroll
            for (int side = 0; side < 2; side++) a.kv.pair(page, kv_head, pos, side, pair) = fresh->pairs[side][pair];
            if (Quantized && pair < a.kv.blocks()) a.kv.scales(page, kv_head, pos, pair) = fresh->scales[pair];
        }
    }

    DEVICE void finish(unsigned query, unsigned pair, Partial p) const {
        if (a.sinks) p.fold({{-0.0f, -0.0f}, a.sinks[first_head + query], 1});
        a.out[head_index(query) * pairs + pair] = {p.out.x / p.sum, p.out.y / p.sum};
    }

    // attend_spans takes every splits-th span. Alone, it finishes the row.
    DEVICE void attend_spans(Stream next) const {
        __shared__ Softmax softmax[SpanTiles][Queries];
        __shared__ Fresh own_kv;
#pragma unroll 1
        for (int s = blockIdx.z; s < spans; s += splits) {
            const int first = start + s * SpanLen;
            Fresh* const fresh = makes_kv() && s == spans - 1 ? &own_kv : nullptr;
            const Span<Queries> span{softmax, reinterpret_cast<Eight*>(queries()), outs(), value_scales(), fresh, next, pairs,
                                     max(oldest - first, 0), min(pos + 1 - first, SpanLen)};
            if (span.busy()) span.stream.start();
            read_row(s == blockIdx.z ? 0 : Queries, fresh);
            if (s + splits < spans) next = stream(s + splits);
            __syncthreads(); // the queries are in place, and the last span has been folded
            allow_next(); // only now, since the next kernel's loads would hold up those of the queries
            store(fresh);
            if (span.busy()) span.score(a.scale);
            __syncthreads(); // a warp reads the scores of two
            if (span.busy()) span.weigh();
            __syncthreads(); // a thread reads all of its tile's weights
            if (span.busy()) span.sum_values();
            if (s + splits < spans) next.prefetch(a.prefetch_lines);
            __syncthreads(); // a thread reads every tile's sums
            each_pair([&](unsigned query, unsigned pair) {
                if (pair < pairs) keep(s, query, pair, span.fold_tiles(query, pair));
            });
        }
    }

    // each_pair deals the pairs of the block's heads to its threads, so that a warp has one head. Its last lanes may have none.
    template <class F> DEVICE void each_pair(F f) const {
        const unsigned query = threadIdx.x / WarpSize % Queries, lane = threadIdx.x % WarpSize;
#pragma unroll 1
        for (unsigned first = threadIdx.x / WarpSize / Queries * WarpSize; query < heads && first < pairs; first += AttendThreads / Queries) {
            f(query, first + lane);
        }
    }

    // keep adds a span's partial to the block's total, or leaves it for the last block.
    DEVICE void keep(int span, unsigned query, unsigned pair, Partial p) const {
        if (splits > 1) {
            float2* const own = found(query) + span * (pairs + 1);
            own[pair] = p.out;
            if (pair == 0) own[pairs] = {p.max, p.sum};
            return;
        }
        Partial& total = totals()[query * pairs + pair];
        if (span > 0) {
            const Partial next = p;
            p = total;
            p.fold(next);
        }
        span == spans - 1 ? finish(query, pair, p) : void(total = p);
    }

    DEVICE void merge_splits() const {
        each_pair([&](unsigned query, unsigned pair) {
            const Partial p = fold_spans(found(query), spans, pairs, min(pair, pairs - 1));
            if (pair < pairs) finish(query, pair, p);
        });
    }
};

template <int Queries> DEVICE void attend(const Attend& a) {
    const Row& row = a.batch.rows[blockIdx.x];
    const int count = from_batch(*a.batch.count);
    const Attention<Queries> block{a, from_batch(row.pos), from_batch(row.table)};
    const bool works = blockIdx.x < count && from_batch(row.rows) < a.prompt_rows && blockIdx.z < block.splits;
    const Stream stream = works ? block.stream(blockIdx.z) : Stream{};
    stream.prefetch(a.prefetch_lines); // while the queries are still being computed
    await_inputs(false);
    if (!works) return;
    block.attend_spans(stream);
    if (block.splits > 1 && last_to_arrive(a.tickets + blockIdx.x * gridDim.y + blockIdx.y, block.splits)) block.merge_splits();
}

KERNEL(AttendThreads, 3) attention_1(const Attend a) { attend<1>(a); }
KERNEL(AttendThreads, 2) attention_2(const Attend a) { attend<2>(a); }
KERNEL(AttendThreads, 2) attention_4(const Attend a) { attend<4>(a); }
KERNEL(AttendThreads, 2) attention_8(const Attend a) { attend<8>(a); }
