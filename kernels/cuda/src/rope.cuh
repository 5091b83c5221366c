// QK-norm and RoPE, which a warp applies to one head as it reads it. Each lane takes pairs of neighbouring dimensions.
#pragma once

#include "kv.cuh"

// Heads is a batch's rows of queries, keys and values.
struct Heads {
    float2* qkv;        // [rows, stride]
    const float2* rope; // [positions, head_dim/2] cosines and sines; null if the heads are ready as they are
    const float2* norm; // the weights of the first normed heads
    int stride, normed;
    float epsilon;

    DEVICE float2* head(int row, int head, unsigned pairs) const { return qkv + size_t(row) * stride + head * pairs; }

    // read calls put(pair, value) for each of a lane's pairs. It rotates for the position, unless that is negative.
    // For a Q8_0 cache the warp's lanes call it together, and those that are past the head's end bring zeros.
    template <class Put> DEVICE void read(int row, int index, unsigned pairs, int pos, Put put) const {
        constexpr int InFlight = 2;
        const float2* const x = head(row, index, pairs);
        const bool normalizes = index < normed, rotates = rope && pos >= 0;
        const float scale = normalizes ? norm_scale(x, pairs) : 1;
        const unsigned end = Quantized ? ceil_div(pairs, WarpSize) * WarpSize : pairs;
#pragma unroll 1
        for (unsigned first = threadIdx.x % WarpSize; first < end; first += InFlight * WarpSize) {
            float2 v[InFlight], weight[InFlight], turn[InFlight];
#pragma unroll
            for (int i = 0; i < InFlight; i++) {
                const unsigned pair = min(first + i * WarpSize, pairs - 1);
                v[i] = first + i * WarpSize < pairs ? x[pair] : float2{};
                weight[i] = normalizes ? norm[index * pairs + pair] : float2{1, 1};
                turn[i] = rotates ? rope[size_t(pos) * pairs + pair] : float2{};
            }
#pragma unroll
            for (int i = 0; i < InFlight; i++) {
                const float2 n = {v[i].x * scale * weight[i].x, v[i].y * scale * weight[i].y}, t = turn[i];
                const float2 turned = rotates ? float2{n.x * t.x - n.y * t.y, n.x * t.y + n.y * t.x} : n;
                if (const unsigned pair = first + i * WarpSize; pair < end) put(pair, pair < pairs ? turned : float2{});
            }
        }
    }

    // norm_scale is that of norm.cuh for a warp. Of ref's 256 lanes, each of the warp's has four pairs.
    DEVICE float norm_scale(const float2* x, unsigned pairs) const {
        float2 lanes[4] = {};
#pragma unroll 1
        for (unsigned first = threadIdx.x % WarpSize; first < pairs; first += 4 * WarpSize) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float2 v = first + i * WarpSize < pairs ? x[first + i * WarpSize] : float2{};
                lanes[i] = {__fmaf_rn(v.x, v.x, lanes[i].x), __fmaf_rn(v.y, v.y, lanes[i].y)};
            }
        }
        float even = (lanes[0].x + lanes[2].x) + (lanes[1].x + lanes[3].x), odd = (lanes[0].y + lanes[2].y) + (lanes[1].y + lanes[3].y);
#pragma unroll
        for (int half = WarpSize / 2; half > 0; half /= 2) {
            even += __shfl_xor_sync(AllLanes, even, half), odd += __shfl_xor_sync(AllLanes, odd, half);
        }
        return 1 / sqrtf((even + odd) / float(2 * pairs) + epsilon);
    }
};
