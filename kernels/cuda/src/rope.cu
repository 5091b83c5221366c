// Applies QK-norm and RoPE to the queries in place, and stores the keys and values in the cache. A warp takes one head.
// It is a launch of its own because a row attends to keys that other blocks store. A single row needs none.
//
// nvcc:each KV_TYPE F16 Q8_0
#include "rope.cuh"

constexpr int RoPEThreads = 256;

// The grid is rows by heads.
struct RoPE {
    Batch batch;
    KV kv;
    Heads in;
    int queries, heads; // the second counts the keys and values too, if the rows have any
};

KERNEL(RoPEThreads) rope(const RoPE a) {
    await_inputs();
    const int head = (blockIdx.y * RoPEThreads + threadIdx.x) / WarpSize, pairs = a.kv.head_dim / 2;
    if (blockIdx.x >= *a.batch.count || head >= a.heads) return;
    const Row row = a.batch.rows[blockIdx.x];
    const int key = head - a.queries, value = key - a.kv.heads, page = a.batch.pages[row.table + row.pos / TileLen];
    a.in.read(blockIdx.x, head, pairs, value < 0 ? row.pos : -1, [&](unsigned pair, float2 v) {
        if (key < 0) {
            if (pair < pairs) a.in.head(blockIdx.x, head, pairs)[pair] = v;
            return;
        }
        const Encoded e = encode(v);
        const int side = value >= 0, kv_head = side ? value : key;
        if (Quantized && pair >= a.kv.blocks() * BlockPairs) return;
        a.kv.pair(page, kv_head, row.pos, side, pair) = e.pair;
        if (Quantized && pair % BlockPairs == 0) a.kv.scales(page, kv_head, row.pos, pair / BlockPairs).store(side, e.scale);
    });
}
