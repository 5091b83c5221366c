// attn_out = softmax(q * K * scale) * V for many rows, on float tensor cores. Queries and softmax weights are rounded to
// F16, so the results are close to ref's and not equal.
//
// This is FlashAttention (Dao et al., 2022), and prompt.cuh splits the work. A warp keeps 16 queries and their outputs in
// registers, and meets the keys a step at a time. A step's values arrive while its keys are multiplied, and the next keys
// while its values are. Tensor cores and shared memory set the speed.
//
// A warp has the registers for a slice of 128 dimensions. A larger head takes several warps, which add up their scores.
//
// A Q8_0 cache is dequantized to F16 in shared memory, once for all of a block's queries.
//
// nvcc:each MAX_DIM 64 128 256 512
// nvcc:each KV_TYPE F16 Q8_0
#include <float.h>

#include "prompt.cuh"

constexpr int HeadVectors = MAX_DIM / 8; // smaller heads are filled with zeros
constexpr int Slices = ceil_div(MAX_DIM, 128), DimVectors = HeadVectors / Slices;
constexpr int Warps = Slices == 1 ? 4 : 8, ChunkThreads = Warps * WarpSize;
constexpr int StepKeys = MAX_DIM > 256 ? TileLen / 2 : TileLen, KeyOctets = StepKeys / 8; // so that a step fits any GPU's shared memory
constexpr int ValueStride = HeadVectors + 1; // odd, to put eight neighbouring keys in different banks

constexpr float Log2E = 1.44269504f; // the host has multiplied the scale by it

DEVICE unsigned first_vector() { return threadIdx.x / WarpSize % Slices * DimVectors; } // of the warp's slice

// Step is keys and values in shared memory. Those that the chunk does not see arrive as zeros: the cache may hold NaN
// there, and a tensor core cannot skip them.
struct Step {
    uint4 keys[HeadVectors * StepKeys]; // as in the cache, where eight keys are a fragment
    uint4 values[StepKeys * ValueStride];
    float4 scores[Warps][KeyOctets][WarpSize]; // of each slice; there is no room for them if a head is one

    DEVICE void copy_keys(const Chunk& chunk, const uint4* page, unsigned first, unsigned vectors) {
        const unsigned key = threadIdx.x % StepKeys, own = threadIdx.x / StepKeys;
        const uint4* const from = page + (own * TileLen + first % TileLen + key);
#pragma unroll
        for (int v = 0; v < HeadVectors; v += ChunkThreads / StepKeys) {
            copy_async(Vectors::at(keys) + threadIdx.x + v * StepKeys, from + v * TileLen, chunk.reads(first + key) && own + v < vectors);
        }
        commit_copies();
    }

    DEVICE void copy_values(const Chunk& chunk, const uint4* page, unsigned first, unsigned vectors) {
        const unsigned vector = threadIdx.x % HeadVectors, own = threadIdx.x / HeadVectors;
        const uint4* const from = page + ((TileLen + first % TileLen + own) * vectors + vector);
#pragma unroll
        for (int key = 0; key < StepKeys; key += ChunkThreads / HeadVectors) {
            const Vectors to = Vectors::at(values) + (own * ValueStride + vector) + key * ValueStride;
            copy_async(to, from + key * vectors, vector < vectors && chunk.reads(first + own + key));
        }
        commit_copies();
    }
};

// Dequantizer is a thread's share of a Q8_0 step: a few blocks of one key and of its value. Each vector of bytes arrives in the
// first of the two places that its halves will take, so the thread needs no barrier and no other room to dequantize it.
struct Dequantizer {
    static constexpr int Stride = ChunkThreads / StepKeys, Blocks = MAX_DIM / KVBlockLen / Stride;
    Scales scales[Blocks];

    static DEVICE unsigned key() { return threadIdx.x % StepKeys; }
    static DEVICE unsigned block(int i) { return threadIdx.x / StepKeys + i * Stride; }

    // place is that of a vector of halves, counting from the thread's first. The side is 0 for keys and 1 for values.
    static DEVICE int pitch(int side) { return side ? 1 : StepKeys; }
    static DEVICE uint4* place(Step& step, int side, int vector) {
        return (side ? step.values + (key() * ValueStride + 4 * block(0)) : step.keys + (4 * block(0) * StepKeys + key())) + vector * pitch(side);
    }

    // copy starts on one side. With the keys it loads the scales of both.
    DEVICE void copy(Step& step, int side, const Chunk& chunk, const uint4* page, unsigned first) {
        const unsigned vectors = chunk.a.kv.vectors(), slot = first % TileLen + key();
        const uint4* const from = page + (side ? value_index(slot, 2 * block(0), vectors) : 2 * block(0) * TileLen + slot);
        const Scales* const own = scales_before(page, vectors) + (block(0) * TileLen + slot);
#pragma unroll
        for (int i = 0; i < Blocks; i++) {
            const bool exists = chunk.reads(first + key()) && 2 * block(i) < vectors;
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const int v = 2 * i * Stride + half; // from the thread's first
                copy_async(Vectors::at(place(step, side, 0)) + 2 * v * pitch(side), from + v * TileLen, exists);
            }
            if (side == 0) scales[i] = exists ? own[i * Stride * TileLen] : Scales{};
        }
        commit_copies();
    }

    // A byte becomes the low bits of 1024 in F16, so only the product with the scale rounds.
    static DEVICE uint32_t halves(uint32_t word, int pair, uint32_t two_scales) {
        constexpr uint32_t Offsets = 0x64806480; // 1024 + 128, twice
        uint32_t x = __byte_perm(word, Offsets, pair ? 0x5352 : 0x5150);
        asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(x) : "r"(Offsets));
        asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(x) : "r"(two_scales));
        return x;
    }

    DEVICE void dequantize(Step& step, int side) const {
#pragma unroll
        for (int n = 0; n < 2 * Blocks; n++) {
            const int vector = n / 2 * 4 * Stride + n % 2 * 2;
            const uint32_t d = scales[n / 2].of(side) * 0x10001u;
            const uint4 q = *place(step, side, vector);
            *place(step, side, vector) = {halves(q.x, 0, d), halves(q.x, 1, d), halves(q.y, 0, d), halves(q.y, 1, d)};
            *place(step, side, vector + 1) = {halves(q.z, 0, d), halves(q.z, 1, d), halves(q.w, 0, d), halves(q.w, 1, d)};
        }
    }
};

DEVICE float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// across_lanes combines x over the four lanes that share a query.
template <class F> DEVICE float across_lanes(float x, F f) {
    x = f(x, __shfl_xor_sync(AllLanes, x, 1));
    return f(x, __shfl_xor_sync(AllLanes, x, 2));
}

// Attention is a lane's share of its warp's queries g and g+8, which h tells apart.
struct Attention {
    Strip queries[2][DimVectors / 2];
    Four<float> scores[KeyOctets]; // for one step, and then their weights
    Four<float> out[DimVectors] = {};
    float max[2] = {-FLT_MAX, -FLT_MAX}; // finite, since a sliding window may hide all of a step
    float sum[2] = {};                   // only of this lane's keys

    DEVICE void load_query(int h, const float* query, int dims) {
        const auto fragment = [&](int d) {
            const float2 q = 8 * d < dims ? reinterpret_cast<const float2*>(query + 8 * d)[lane_t()] : float2{};
            return two_halves(q.x, q.y);
        };
#pragma unroll
        for (int i = 0; i < DimVectors / 2; i++) queries[h][i] = {fragment(2 * i), fragment(2 * i + 1)};
    }

    DEVICE void score(Step& step) {
        const Vectors named = Vectors::at(step.keys) + ((first_vector() + named_side()) * StepKeys + 8 * named_result() + named_row());
#pragma unroll
        for (Four<float>& s : scores) s = {};
#pragma unroll
        for (int i = 0; i < DimVectors / 2; i++) {
#pragma unroll
            for (int o = 0; o < KeyOctets; o += 2) {
                Strip keys[2];
                load_fragments(keys[0], keys[1], named + (2 * i * StepKeys + 8 * o));
                mma_halves(queries[0][i], queries[1][i], keys[0], scores[o]);
                mma_halves(queries[0][i], queries[1][i], keys[1], scores[o + 1]);
            }
        }
#pragma unroll
        for (int o = 0; o < KeyOctets && Slices > 1; o++) {
            const auto& s = scores[o].v;
            step.scores[threadIdx.x / WarpSize][o][threadIdx.x % WarpSize] = {s[0][0], s[0][1], s[1][0], s[1][1]};
        }
    }

    DEVICE void add_slices(const Step& step) {
#pragma unroll
        for (int i = 0; i < (Slices - 1) * KeyOctets; i++) {
            const float4 other = step.scores[threadIdx.x / WarpSize ^ 1 + i / KeyOctets][i % KeyOctets][threadIdx.x % WarpSize];
            auto& s = scores[i % KeyOctets].v;
            s[0][0] += other.x, s[0][1] += other.y, s[1][0] += other.z, s[1][1] += other.w;
        }
    }

    // weigh turns a step's scores into weights, and rescales earlier steps to the new maximum. The age is its first key's.
    DEVICE void weigh(int h, int age, unsigned window, float scale) {
        const int own_age = age - 2 * lane_t();
        float best = max[h];
#pragma unroll
        for (int i = 0; i < 2 * KeyOctets; i++) {
            float& score = scores[i / 2].v[h][i % 2];
            score = unsigned(own_age - (i / 2 * 8 + i % 2)) < window ? score * scale : -INFINITY;
            best = fmaxf(best, score);
        }
        best = across_lanes(best, [](float x, float y) { return fmaxf(x, y); });

        const float keep = fast_exp2(max[h] - best);
        max[h] = best;
        sum[h] *= keep;
#pragma unroll
        for (int i = 0; i < 2 * DimVectors; i++) out[i / 2].v[h][i % 2] *= keep;
#pragma unroll
        for (int i = 0; i < 2 * KeyOctets; i++) {
            float& score = scores[i / 2].v[h][i % 2];
            score = fast_exp2(score - best);
            sum[h] += score;
        }
    }

    // A lane's results for eight keys are also its word of a fragment, so the weights never leave their registers.
    DEVICE void mix_values(const Step& step) {
        const unsigned key = 8 * named_side() + named_row();
        const Vectors named = Vectors::at(step.values) + (key * ValueStride + first_vector() + named_result());
        const auto fragment = [&](int h, int o) { return two_halves(scores[o].v[h][0], scores[o].v[h][1]); };
#pragma unroll
        for (int o = 0; o < KeyOctets; o += 2) {
            const Strip top{fragment(0, o), fragment(0, o + 1)}, bottom{fragment(1, o), fragment(1, o + 1)};
#pragma unroll
            for (int d = 0; d < DimVectors; d += 2) {
                Strip values[2];
                load_transposed(values[0], values[1], named + (8 * o * ValueStride + d));
                mma_halves(top, bottom, values[0], out[d]);
                mma_halves(top, bottom, values[1], out[d + 1]);
            }
        }
    }

    // A sink far above the scores makes the divisor infinite, and the output rightly zero.
    DEVICE void store(int h, float* attn_out, int dims, float sink) const {
        const float factor = 1 / (across_lanes(sum[h], [](float x, float y) { return x + y; }) + fast_exp2(sink - max[h]));
#pragma unroll
        for (int d = 0; d < DimVectors; d++) {
            const float2 pair = {out[d].v[h][0] * factor, out[d].v[h][1] * factor};
            if (8 * d < dims) reinterpret_cast<float2*>(attn_out + 8 * d)[lane_t()] = pair;
        }
    }
};

KERNEL(ChunkThreads, 8 / Warps) flash_attention(const PromptAttention a) {
    await_inputs();
    const Chunk chunk = find_chunk(a);
    if (chunk.rows == 0) return;
    const unsigned vectors = unsigned(a.kv.head_dim) / 8;
    Step& step = *dynamic_shared<Step>();
    int first = chunk.oldest() & -StepKeys;
    const uint4* page = chunk.keys(first);
    Dequantizer blocks;
    const auto copy_keys = [&](int at) { Quantized ? blocks.copy(step, 0, chunk, page, at) : step.copy_keys(chunk, page, at, vectors); };
    copy_keys(first);

    // A query past the chunk's end gets no dimensions.
    const unsigned first_query = threadIdx.x / WarpSize / Slices * WarpQueries;
    const bool busy = chunk.has(first_query);
    const auto query = [&](int h) { return first_query + 8 * h + lane_g(); };
    const auto dims = [&](int h) { return chunk.has(query(h)) ? 8 * int(vectors - first_vector()) : 0; };
    Attention attention;
#pragma unroll
    for (int h = 0; h < 2; h++) attention.load_query(h, a.qkv + chunk.offset(query(h), a.stride) + 8 * first_vector(), dims(h));

#pragma unroll 1
    for (; first < chunk.end(); first += StepKeys) {
        await_copies();
        if (Quantized) blocks.dequantize(step, 0);
        __syncthreads(); // the keys have arrived, and no warp still reads the last values or scores
        Quantized ? blocks.copy(step, 1, chunk, page, first) : step.copy_values(chunk, page, first, vectors);
        const int next = first + StepKeys;
        if (next < chunk.end()) page = chunk.keys(next);
        if (busy) attention.score(step);

        await_copies();
        if (Quantized) blocks.dequantize(step, 1);
        __syncthreads(); // the values and every slice's scores have arrived, and no warp still reads the keys
        if (next < chunk.end()) copy_keys(next);
        if (!busy) continue;
        attention.add_slices(step);
#pragma unroll
        for (int h = 0; h < 2; h++) attention.weigh(h, chunk.pos(query(h)) - first, a.window, a.scale);
        attention.mix_values(step);
    }
#pragma unroll
    for (int h = 0; h < 2; h++) {
        float* const out = a.attn_out + chunk.offset(query(h), a.heads * a.kv.head_dim) + 8 * first_vector();
        attention.store(h, out, dims(h), a.sinks ? chunk.sink(query(h)) * Log2E : -INFINITY);
    }
}
