// One block's attention over one span of 256 keys, for a few queries that share a key head.
//
// Each float sum is a chain in ref's order, so the work is dealt out by what is independent. Two warps take each tile.
// A thread first scores one key, and then sums two dimensions of the values. Each warp streams its own keys and values
// through a ring in shared memory, a chunk at a time, so only the softmax needs barriers.
#pragma once

#include "exact.cuh"
#include "kv.cuh"
#include "mma.cuh"
#include "prefetch.cuh"

constexpr int SpanTiles = 4, SpanLen = SpanTiles * TileLen, AttendThreads = SpanLen;

// A chunk is 32 dimensions of a warp's keys, or 64 dimensions of 16 values. In Q8_0 it is twice as much of either.
constexpr int LaneVectors = 4, ChunkVectors = LaneVectors * WarpSize, Stages = 4;
constexpr int KeyDims = LaneVectors * VectorDims, ChunkBlocks = KeyDims / KVBlockLen;
constexpr int ValueVectors = WarpSize / VectorPairs, ValueKeys = ChunkVectors / ValueVectors, ValueChunks = TileLen / ValueKeys;
constexpr int ScaleStride = SpanLen + 4; // puts two blocks' scales of a value in different banks

// ring_stages is Stages, or 2 on Turing, which has less shared memory and makes each copy at once. To ptxas it is a constant.
DEVICE unsigned ring_stages() {
    unsigned stages;
    asm("mov.u32 %0, %1;\n\t//sm_75 mov.u32 %0, 2;" : "=r"(stages) : "n"(Stages));
    return stages;
}

// Partial is two dimensions of a softmax over some of the keys, not yet divided by its sum.
struct alignas(16) Partial {
    float2 out;
    float max, sum;

    // add takes in the next keys, given the factors that bring both sides to the greater maximum.
    DEVICE void add(float2 next_out, float next_sum, float keep, float add) {
        out = {__fmaf_rn(next_out.x, add, out.x * keep), __fmaf_rn(next_out.y, add, out.y * keep)};
        sum = __fmaf_rn(next_sum, add, sum * keep);
    }

    // fold is a step of online softmax.
    DEVICE void fold(const Partial& next) {
        const float best = fmaxf(max, next.max);
        add(next.out, next.sum, exact::exp(max - best), exact::exp(next.max - best));
        max = best;
    }
};

// Softmax is one query's scores for one tile, and then their weights. Its size staggers them across the banks.
struct alignas(16) Softmax {
    float weights[TileLen], max, sum;
};

// Fresh is a row's own key and value, in shared memory, while the cache does not have them yet.
struct alignas(16) Fresh {
    Pair pairs[2][MaxHeadDim / 2];
    Scales scales[MaxHeadDim / KVBlockLen];
};

// Stream is a warp's share of its tile in the cache. Keys that the row cannot see may hold NaN, so they arrive as zeros.
// In Q8_0 those stand for -128, with a scale of zero. A sum of such whole multiples is never -0, so adding either zero changes no bit.
struct Stream {
    const uint4* keys; // and then the values
    int vectors;       // in a head
    int first, end;    // the keys to read
    uint4* ring;       // shared [Stages, ChunkVectors]

    DEVICE int key_chunks() const { return ceil_div(vectors, LaneVectors); }
    DEVICE int chunks() const { return key_chunks() + ceil_div(vectors, 2 * ValueVectors) * ValueChunks; }

    // prefetch has the tile's two warps start its first lines on their way to the L2 cache, which needs no room here.
    DEVICE void prefetch(int lines) const {
#pragma unroll 1
        for (int line = threadIdx.x % TileLen; first < end && line < lines; line += TileLen) prefetch_line(scales_before(keys, vectors), line);
    }

    DEVICE void copy(unsigned chunk) const {
        const unsigned lane = threadIdx.x % WarpSize, v = chunk - key_chunks();
        const bool of_keys = chunk < key_chunks();
        const int key = of_keys ? threadIdx.x % TileLen : v % ValueChunks * ValueKeys + lane / ValueVectors;
        const int key_step = of_keys ? 0 : WarpSize / ValueVectors;
        const int vector = of_keys ? chunk * LaneVectors : (v / ValueChunks * 2 + threadIdx.x % TileLen / WarpSize) * ValueVectors + lane % ValueVectors;
        const uint4* from = keys + (of_keys ? vector * TileLen + key : value_index(key, vector, vectors));
        const Vectors to = Vectors::at(ring) + ((chunk & ring_stages() - 1) * ChunkVectors + lane);
        if (chunk < chunks()) {
#pragma unroll
            for (int i = 0; i < LaneVectors; i++, from += of_keys ? TileLen : WarpSize / ValueVectors * (Quantized ? 1 : vectors)) {
                copy_async(to + i * WarpSize, from, key + i * key_step >= first && key + i * key_step < end && vector + i * of_keys < vectors);
            }
        }
        commit_copies();
    }

    // scales returns those of the thread's key, and of its value.
    DEVICE Scales scales(int block) const {
        const int key = threadIdx.x % TileLen;
        return key >= first && key < end && 2 * block < vectors ? scales_before(keys, vectors)[block * TileLen + key] : Scales{};
    }

    DEVICE void start() const {
#pragma unroll 1
        for (int chunk = 0; chunk < ring_stages() - 1; chunk++) copy(chunk);
    }

    // take waits for a chunk, and refills the stage of the one before.
    DEVICE uint4* take(unsigned chunk) const {
        await_copies<Stages - 2>();
        __syncwarp(); // a lane reads values that others copied, and none still reads the last chunk
        copy(chunk + ring_stages() - 1);
        return ring + (chunk & ring_stages() - 1) * ChunkVectors;
    }
};

template <int Queries> struct Span {
    Softmax (*softmax)[Queries]; // shared [SpanTiles]
    const Eight* queries;        // shared [head_dim / 8, Queries], and zeros up to a whole chunk
    float2* outs;                // shared [SpanTiles, Queries, head_dim / 2]
    uint16_t* value_scales;      // shared [blocks up to a whole chunk, ScaleStride], in Q8_0
    const Fresh* fresh;          // or null
    Stream stream;
    unsigned pairs;      // in a head
    int first_key, keys; // the row sees from the first up to the second

    DEVICE int first_tile() const { return unsigned(first_key) / TileLen; }
    DEVICE int tiles() const { return ceil_div(keys, TileLen); }
    DEVICE unsigned own_tile() const { return threadIdx.x / TileLen; }
    DEVICE bool busy() const { return own_tile() >= first_tile() && own_tile() < tiles(); }
    DEVICE bool sees(int key) const { return key >= first_key && key < keys; }

    DEVICE void score(float scale) const {
        float scores[Queries] = {};
#pragma unroll 1
        for (int chunk = 0; chunk < stream.key_chunks(); chunk++) {
            const bool own = fresh && threadIdx.x == keys - 1;
            Scales scales[ChunkBlocks];
#pragma unroll
            for (int b = 0, block = chunk * ChunkBlocks; Quantized && b < ChunkBlocks; b++, block++) scales[b] = own ? fresh->scales[block] : stream.scales(block);
            const uint4* key = stream.take(chunk) + threadIdx.x % WarpSize;
            int step = WarpSize;
            if (own) key = reinterpret_cast<const uint4*>(fresh->pairs[0]) + chunk * LaneVectors, step = 1;
#pragma unroll 1
            for (int b = 0; b < ChunkBlocks; b++) {
                const int block = chunk * ChunkBlocks + b;
                if (!Quantized) {
                    score_block(scores, key, step, block);
                    continue;
                }
                const Scales d = b == 0 ? scales[0] : scales[ChunkBlocks - 1];
                float dots[Queries] = {};
                score_block(dots, key + 2 * b * step, step, block);
#pragma unroll
                for (int q = 0; q < Queries; q++) scores[q] = __fmaf_rn(dots[q], from_half(d.of(0)), scores[q]);
                value_scales[block * ScaleStride + threadIdx.x] = d.of(1);
            }
        }
#pragma unroll
        for (int q = 0; q < Queries; q++) {
            softmax[own_tile()][q].weights[threadIdx.x % TileLen] = sees(threadIdx.x) ? scores[q] * scale : -INFINITY;
        }
    }

    // score_block adds the products of 32 dimensions, whose vectors lie a step apart.
    DEVICE void score_block(float (&sums)[Queries], const uint4* key, int step, int block) const {
        constexpr int Eights = KVBlockLen / 8, VectorEights = VectorDims / 8;
#pragma unroll
        for (int i = 0; i < Eights; i++) {
            const uint4 vector = key[i / VectorEights * step];
            const Eight k = widen_eight(vector, i % VectorEights);
#pragma unroll
            for (int q = 0; q < Queries; q++) {
                const Eight query = queries[(block * Eights + i) * Queries + q];
#pragma unroll
                for (int d = 0; d < 8; d++) sums[q] = __fmaf_rn(query.v[d], k.v[d], sums[q]);
            }
        }
    }

    // A warp turns one query's scores for its tile into weights. An unseen key's is -0, since adding that changes no bit.
    DEVICE void weigh() const {
        const int key = own_tile() * TileLen + threadIdx.x % WarpSize * 2;
#pragma unroll 1
        for (int q = threadIdx.x % TileLen / WarpSize; q < Queries; q += TileLen / WarpSize) {
            Softmax& s = softmax[own_tile()][q];
            float2& scores = reinterpret_cast<float2*>(s.weights)[threadIdx.x % WarpSize];
            float best = fmaxf(scores.x, scores.y);
#pragma unroll
            for (int step = 1; step < WarpSize; step *= 2) best = fmaxf(best, __shfl_xor_sync(AllLanes, best, step));
            const float2 weights = {exact::exp(scores.x - best), exact::exp(scores.y - best)};
            scores = {sees(key) ? weights.x : -0.0f, sees(key + 1) ? weights.y : -0.0f};
            if (threadIdx.x % WarpSize == 0) s.max = best;
        }
    }

    // sum_values goes through the tile once for every 128 dimensions. Each lane also adds up one query's weights.
    DEVICE void sum_values() const {
        Softmax* const tile = softmax[own_tile()];
#pragma unroll 1
        for (unsigned pair = threadIdx.x % TileLen, chunk = stream.key_chunks(); chunk < stream.chunks(); pair += TileLen) {
            float2 out[Queries] = {};
            float sum = 0;
#pragma unroll 1
            for (int first = 0; first < TileLen; first += ValueKeys) {
                Pair* const values = reinterpret_cast<Pair*>(stream.take(chunk++)) + threadIdx.x % WarpSize;
                const unsigned own = keys - 1 - own_tile() * TileLen - first;
                if (fresh && own < ValueKeys && pair < pairs) values[own * WarpSize] = fresh->pairs[1][pair];
                const uint16_t* const scales = value_scales + (pair / BlockPairs * ScaleStride + own_tile() * TileLen + first);
                if (pair / WarpSize * WarpSize < pairs) sum_chunk(out, sum, tile, first, values, scales);
            }
            if (pair < Queries) tile[pair].sum = sum;
            if (pair >= pairs) continue;
#pragma unroll
            for (int q = 0; q < Queries; q++) outs[(own_tile() * Queries + q) * pairs + pair] = out[q];
        }
    }

    static DEVICE void sum_chunk(float2 (&out)[Queries], float& sum, const Softmax* tile, int first, const Pair* values, const uint16_t* scales) {
#pragma unroll
        for (int i = 0; i < ValueKeys; i += 4) {
            const auto weights = [&](int q) { return *reinterpret_cast<const float4*>(tile[q].weights + first + i); };
            const float4 own = weights(threadIdx.x % Queries);
            sum = sum + own.x + own.y + own.z + own.w;
            float2 v[4];
#pragma unroll
            for (int j = 0; j < 4; j++) v[j] = widen(values[(i + j) * WarpSize]);
            const uint2 halves = Quantized ? *reinterpret_cast<const uint2*>(scales + i) : uint2{};
#pragma unroll
            for (int q = 0; q < Queries; q++) {
                float4 w = weights(q);
                if (Quantized) {
                    const float2 low = from_halves(halves.x), high = from_halves(halves.y);
                    w = {w.x * low.x, w.y * low.y, w.z * high.x, w.w * high.y};
                }
                add(out[q], w.x, v[0]), add(out[q], w.y, v[1]), add(out[q], w.z, v[2]), add(out[q], w.w, v[3]);
            }
        }
    }

    static DEVICE void add(float2& out, float weight, float2 v) { out = {__fmaf_rn(weight, v.x, out.x), __fmaf_rn(weight, v.y, out.y)}; }

    // A thread folds the tiles for two dimensions of one query.
    DEVICE Partial fold_tiles(unsigned query, unsigned pair) const {
        const auto partial = [&](int tile) {
            return Partial{outs[(tile * Queries + query) * pairs + pair], softmax[tile][query].max, softmax[tile][query].sum};
        };
        Partial p = partial(first_tile());
#pragma unroll 1
        for (int tile = first_tile() + 1; tile < tiles(); tile++) p.fold(partial(tile));
        return p;
    }
};
