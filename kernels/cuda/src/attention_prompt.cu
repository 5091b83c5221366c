// attn_out = softmax(q * K * scale) * V for a prompt, with ref's bits. prompt.cuh splits the work.
//
// Each float sum is a chain in ref's order, so this is a matmul on ordinary multiply-adds, which set its speed. A warp has
// 16 queries, and each half of it eight. For those, a lane scores four keys of a tile, and then sums four dimensions of its
// values. The tile passes through shared memory in parts of 64 dimensions, and each part arrives while the last is used.
//
// The outputs of a large head would not fit in registers. So those of the current span wait in span_out, and those of the
// earlier spans in attn_out. A lane reads only what it wrote there itself.
//
// The scales of a Q8_0 cache come straight from global memory. A value's lie beside its key's, so they are in the L1 cache by then.
//
// nvcc:each KV_TYPE F16 Q8_0
#include "exact.cuh"
#include "prompt.cuh"

constexpr int MaxWarps = 12, SpanLen = 4 * TileLen;
constexpr int TeamLanes = WarpSize / 2, LaneQueries = WarpQueries / 2, LaneKeys = TileLen / TeamLanes;
constexpr int PartDims = 64, PartVectors = PartDims / VectorDims, PartBlocks = PartDims / KVBlockLen; // of each key or value
constexpr int WeightStride = WarpQueries + 4; // puts eight neighbouring keys in different banks

DEVICE unsigned team() { return threadIdx.x / TeamLanes % 2; }
DEVICE unsigned member() { return threadIdx.x % TeamLanes; }

// Lanes i and i+8 of a team keep all that is known of its query i.
template <class T> DEVICE T of_query(int i, T own) { return __shfl_sync(AllLanes, own, i, TeamLanes); }

// TwoPairs is a lane's four dimensions of a value.
struct alignas(2 * sizeof(Pair)) TwoPairs {
    uint32_t words[Quantized ? 1 : 2];

    DEVICE float2 widened(int i) const { return Quantized ? widen(words[0], i) : widen(words[i]); }
};

// Fold is a step of online softmax for a team's queries.
struct Fold {
    unsigned takes, has; // a bit for each query that takes more keys, and each that already has some
    float keep, add;     // the factors of this lane's query

    DEVICE float4 load(int i, const float4* old) const { return (takes & has) >> i & 1 ? *old : float4{-0.0f, -0.0f, -0.0f, -0.0f}; }

    DEVICE float4 apply(int i, float4 old, float4 next) const {
        const float k = of_query(i, keep), a = of_query(i, add);
        return {__fmaf_rn(next.x, a, old.x * k), __fmaf_rn(next.y, a, old.y * k), __fmaf_rn(next.z, a, old.z * k), __fmaf_rn(next.w, a, old.w * k)};
    }
};

// Softmax is the maximum and sum of a query over some keys. Folding into an empty one is a copy, since adding -0 changes no bit.
struct Softmax {
    float max = -INFINITY, sum = 0;
    bool has_keys = false;

    DEVICE Fold fold(const Softmax& next) {
        const auto of_team = [](bool own) { return __ballot_sync(AllLanes, own) >> team() * TeamLanes; };
        const float best = fmaxf(max, next.max);
        const Fold f{of_team(next.has_keys), of_team(has_keys), exact::exp(max - best), exact::exp(next.max - best)};
        if (next.has_keys) *this = {best, __fmaf_rn(next.sum, f.add, sum * f.keep), true};
        return f;
    }
};

// Dynamic shared memory is two parts, and then each warp's queries and weights.
struct Attention {
    const Chunk& chunk;
    const PromptAttention& a = chunk.a;
    const unsigned eights = unsigned(a.kv.head_dim) / 8, vectors = a.kv.vectors(), parts = ceil_div(vectors, PartVectors);
    const unsigned first_query = threadIdx.x / WarpSize * WarpQueries, query = first_query + team() * LaneQueries + member() % LaneQueries;
    const int pos = chunk.has(query) ? chunk.pos(query) : -1;
    const unsigned offset = chunk.offset(query, a.heads * a.kv.head_dim) / 4;

    Eight* const queries = dynamic_shared<Eight>() + PartVectors * TileLen + // [eights, LaneQueries, 2 teams]
                           threadIdx.x / WarpSize * (eights * WarpQueries + TileLen * WeightStride / 8);
    float* const weights = queries[eights * WarpQueries].v + team() * LaneQueries; // [TileLen, WeightStride]
    unsigned stage = 0;

    DEVICE void load_queries() const {
        const unsigned lane = threadIdx.x % WarpSize, own = first_query + lane / 2 % 2 * LaneQueries + lane / 4;
        const auto* from = reinterpret_cast<const float2*>(a.qkv + chunk.offset(chunk.has(own) ? own : 0, a.stride)) + lane % 2 * 2;
#pragma unroll 8
        for (unsigned v = 0; v < eights; v++) {
            const float2 low = from[4 * v], high = from[4 * v + 1];
            reinterpret_cast<float4*>(queries)[v * WarpSize + lane] = {low.x, low.y, high.x, high.y};
        }
    }

    // copy starts a part on its way. Those of a tile's keys come first, as [PartVectors, TileLen], and then its values', transposed.
    DEVICE void copy(int first, unsigned part) {
        const uint4* const page = chunk.keys(first);
        const bool of_keys = part < parts;
        stage ^= PartVectors * TileLen;
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < PartVectors * TileLen; i += blockDim.x) {
            const unsigned key = of_keys ? i % TileLen : i / PartVectors;
            const unsigned vector = of_keys ? part * PartVectors + i / TileLen : (part - parts) * PartVectors + i % PartVectors;
            copy_async(Vectors::at(dynamic_shared<uint4>()) + (stage + i), page + (of_keys ? vector * TileLen + key : value_index(key, vector, vectors)),
                       vector < vectors && chunk.reads(first + key));
        }
        commit_copies();
    }

    // take waits for a part, and starts the next.
    DEVICE const uint4* take(int first, unsigned part) {
        const uint4* const arrived = dynamic_shared<uint4>() + stage;
        await_copies();
        __syncthreads(); // all of the part has arrived, and no warp still reads the last
        if (++part == 2 * parts) part = 0, first += TileLen;
        if (first < chunk.end()) copy(first, part);
        return arrived;
    }

    // add_products adds those of the keys' vectors from first up to end.
    DEVICE void add_products(float (&sums)[LaneQueries][LaneKeys], const uint4* keys, unsigned first, unsigned end) const {
        constexpr int VectorEights = VectorDims / 8;
#pragma unroll 1
        for (unsigned v = first; v < end; v++, keys += TileLen) {
            uint4 stored[LaneKeys];
#pragma unroll
            for (int j = 0; j < LaneKeys; j++) stored[j] = keys[j * TeamLanes + member()];
#pragma unroll
            for (int e = 0; e < VectorEights; e++) {
                if (Quantized && v * VectorEights + e >= eights) break; // the rest of the block is zeros
                Eight k[LaneKeys];
#pragma unroll
                for (int j = 0; j < LaneKeys; j++) k[j] = widen_eight(stored[j], e);
#pragma unroll
                for (int i = 0; i < LaneQueries; i++) {
                    const Eight q = queries[((v * VectorEights + e) * LaneQueries + i) * 2 + team()];
#pragma unroll
                    for (int n = 0; n < 4 * LaneKeys; n++) {
                        const int d = n / LaneKeys * 2, j = n % LaneKeys;
                        sums[i][j] = __fmaf_rn(q.v[d + 1], k[j].v[d + 1], __fmaf_rn(q.v[d], k[j].v[d], sums[i][j]));
                    }
                }
            }
        }
    }

    // A key that no query sees may have any scale, since weigh replaces its score.
    DEVICE void score(float (&scores)[LaneQueries][LaneKeys], const uint4* keys, const Scales* scales, unsigned part) const {
        if (!Quantized) add_products(scores, keys, part * PartVectors, min(vectors, (part + 1) * PartVectors));
#pragma unroll 1
        for (int block = part * PartBlocks; Quantized && block < min(a.kv.blocks(), (part + 1) * PartBlocks); block++, keys += 2 * TileLen) {
            uint16_t scale[LaneKeys];
#pragma unroll
            for (int j = 0; j < LaneKeys; j++) scale[j] = scales[block * TileLen + j * TeamLanes + member()].of(0);
            float dots[LaneQueries][LaneKeys] = {};
            add_products(dots, keys, 2 * block, 2 * block + 2);
#pragma unroll
            for (int n = 0; n < LaneQueries * LaneKeys; n++) {
                const int i = n / LaneKeys, j = n % LaneKeys;
                scores[i][j] = __fmaf_rn(dots[i][j], from_half(scale[j]), scores[i][j]);
            }
        }
    }

    // weigh turns a tile's scores into weights in shared memory. An unseen key's is -0, which no exponential is.
    DEVICE void weigh(float (&scores)[LaneQueries][LaneKeys], int first, Softmax& tile) const {
#pragma unroll
        for (int i = 0; i < LaneQueries; i++) {
            const int age = of_query(i, pos) - first - member();
            const auto sees = [&](int j) { return unsigned(age - j * TeamLanes) < unsigned(a.window); };
            float best = -INFINITY;
#pragma unroll
            for (int j = 0; j < LaneKeys; j++) best = fmaxf(best, scores[i][j] = sees(j) ? scores[i][j] * a.scale : -INFINITY);
#pragma unroll
            for (int step = 1; step < TeamLanes; step *= 2) best = fmaxf(best, __shfl_xor_sync(AllLanes, best, step));
#pragma unroll
            for (int j = 0; j < LaneKeys; j++) scores[i][j] = sees(j) ? exact::exp(scores[i][j] - best) : -0.0f;
            if (member() % LaneQueries == i) tile.max = best;
        }
#pragma unroll
        for (int j = 0; j < LaneKeys; j++) {
            Eight own;
#pragma unroll
            for (int i = 0; i < LaneQueries; i++) own.v[i] = scores[i][j];
            *reinterpret_cast<Eight*>(weights + (j * TeamLanes + member()) * WeightStride) = own;
        }
        __syncwarp(); // a lane reads all of its team's weights
#pragma unroll 16
        for (int key = 0; key < TileLen; key++) tile.sum += weights[key * WeightStride + member() % LaneQueries];
    }

    // At an Edge some query does not see some key, whose value may be NaN. The scales are those of the lane's block.
    template <bool Edge> DEVICE void sum_values(float4 (&out)[LaneQueries], const uint4* values, const Scales* scales, int keys) const {
#pragma unroll(Edge ? 1 : 8)
        for (int key = 0; key < keys; key++) {
            const Eight w = *reinterpret_cast<const Eight*>(weights + key * WeightStride);
            const TwoPairs value = reinterpret_cast<const TwoPairs*>(values + key * PartVectors)[member()];
            const float2 low = value.widened(0), high = value.widened(1);
            const float scale = Quantized ? from_half(scales[key].of(1)) : 1;
#pragma unroll
            for (int i = 0; i < LaneQueries; i++) {
                if (Edge && __float_as_uint(w.v[i]) == __float_as_uint(-0.0f)) continue;
                const float weight = Quantized ? w.v[i] * scale : w.v[i];
                out[i] = {__fmaf_rn(weight, low.x, out[i].x), __fmaf_rn(weight, low.y, out[i].y),
                          __fmaf_rn(weight, high.x, out[i].z), __fmaf_rn(weight, high.y, out[i].w)};
            }
        }
    }

    // own returns the lane's four dimensions of a query's outputs.
    DEVICE float4* own(float* outputs, int i, unsigned part) const {
        return reinterpret_cast<float4*>(outputs) + (of_query(i, offset) + part * TeamLanes + member());
    }

    // within leaves a lane nothing to do if the head ends before its dimensions of a part.
    DEVICE Fold within(Fold f, unsigned part) const {
        if (part * TeamLanes + member() >= 2 * eights) f.takes = 0;
        return f;
    }

    // attend_tile folds the tile that starts at a position into the span.
    DEVICE void attend_tile(int first, Softmax& span) {
        Softmax tile;
        tile.has_keys = pos >= first && pos - first - (TileLen - 1) < a.window;
        const bool busy = __any_sync(AllLanes, tile.has_keys);
        const bool edge = __any_sync(AllLanes, pos >= 0 && (pos - first < TileLen - 1 || pos - first >= a.window));
        const int keys = min(__reduce_max_sync(AllLanes, pos) + 1 - first, TileLen);
        const Scales* const scales = Quantized ? scales_before(chunk.keys(first), vectors) : nullptr;

        float scores[LaneQueries][LaneKeys] = {};
#pragma unroll 1
        for (unsigned part = 0; part < parts; part++) {
            const uint4* const arrived = take(first, part);
            if (busy) score(scores, arrived, scales, part);
        }
        if (busy) weigh(scores, first, tile);
        const Fold fold = span.fold(tile);
#pragma unroll 1
        for (unsigned part = 0; part < parts; part++) {
            const uint4* const arrived = take(first, parts + part);
            if (!busy) continue;
            const Fold f = within(fold, part);
            float4 old[LaneQueries], out[LaneQueries] = {};
#pragma unroll
            for (int i = 0; i < LaneQueries; i++) old[i] = f.load(i, own(a.span_out, i, part));
            const Scales* const of_block = scales + min(part * PartBlocks + 4 * member() / KVBlockLen, a.kv.blocks() - 1) * TileLen;
            edge ? sum_values<true>(out, arrived, of_block, keys) : sum_values<false>(out, arrived, of_block, TileLen);
#pragma unroll
            for (int i = 0; i < LaneQueries; i++) {
                float4 *const to = own(a.span_out, i, part), folded = f.apply(i, old[i], out[i]);
                if (f.takes >> i & 1) *to = folded;
            }
        }
    }

    // fold_span adds a span's outputs to the earlier ones, and then multiplies and divides them.
    DEVICE void fold_span(const Fold& fold, float factor, float divisor) const {
        constexpr int InFlight = 4;
#pragma unroll 1
        for (unsigned n = 0; n < parts * LaneQueries; n += InFlight) {
            const unsigned part = n / LaneQueries, first = n % LaneQueries;
            const Fold f = within(fold, part);
            float4 old[InFlight], next[InFlight];
#pragma unroll
            for (int j = 0, i = first; j < InFlight; j++, i++) {
                old[j] = f.load(i, own(a.attn_out, i, part)), next[j] = Fold{f.takes, AllLanes}.load(i, own(a.span_out, i, part));
            }
#pragma unroll
            for (int j = 0, i = first; j < InFlight; j++, i++) {
                float4 *const to = own(a.attn_out, i, part), v = f.apply(i, old[j], next[j]);
                const float k = of_query(i, factor), d = of_query(i, divisor);
                if (f.takes >> i & 1) *to = {v.x * k / d, v.y * k / d, v.z * k / d, v.w * k / d};
            }
        }
    }
};

KERNEL(MaxWarps* WarpSize, 1) attention_prompt(const PromptAttention a) {
    await_inputs();
    const Chunk chunk = find_chunk(a);
    if (chunk.rows == 0) return;
    Attention attention{chunk};
    int first = chunk.oldest() & -TileLen;
    attention.copy(first, 0);
    attention.load_queries();

    Softmax total;
    while (first < chunk.end()) {
        Softmax span;
        do {
            attention.attend_tile(first, span);
            first += TileLen;
        } while (first < chunk.end() && first % SpanLen != 0);
        const Fold fold = total.fold(span);
        const bool ends = attention.pos < first;
        const float keep = a.sinks ? total.fold({chunk.sink(attention.query), 1, ends}).keep : 1;
        attention.fold_span(fold, ends ? keep : 1, ends ? total.sum : 1);
    }
}
