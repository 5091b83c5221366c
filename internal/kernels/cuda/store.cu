// Rotates the queries in place, and stores the rotated keys and the values in the cache. A thread takes two neighbouring
// dimensions. It is a launch of its own because a row attends to keys that other blocks store.
#include "kv.cuh"

constexpr int StoreThreads = 256;

struct Store {
    Batch batch;
    KV kv;
    float2* qkv;        // [rows, (heads + 2*kv.heads) * head_dim/2]
    const float2* rope; // [positions, head_dim/2] cosines and sines
    int heads;
};

KERNEL(StoreThreads) store(const Store a) {
    const unsigned pairs = a.kv.head_dim / 2, width = (a.heads + 2 * a.kv.heads) * pairs;
    const unsigned col = blockIdx.y * StoreThreads + threadIdx.x;
    if (blockIdx.x >= *a.batch.count || col >= width) return;
    const Row row = a.batch.rows[blockIdx.x];
    const unsigned pair = col % pairs, slot = unsigned(row.pos) % TileLen;
    const int key_head = int(col / pairs) - a.heads, value_head = key_head - a.kv.heads;

    float2& source = a.qkv[size_t(blockIdx.x) * width + col];
    float2 v = source;
    if (value_head < 0) {
        const float2 turn = a.rope[size_t(row.pos) * pairs + pair];
        v = {v.x * turn.x - v.y * turn.y, v.x * turn.y + v.y * turn.x};
    }
    if (key_head < 0) {
        source = v;
        return;
    }
    const int page = a.batch.pages[row.table + unsigned(row.pos) / TileLen];
    const uint32_t halves = to_half(v.x) | to_half(v.y) << 16;
    if (value_head < 0) {
        reinterpret_cast<uint32_t*>(a.kv.keys(page, key_head) + pair / 4 * TileLen + slot)[pair % 4] = halves;
    } else {
        a.kv.values(page, value_head)[slot * pairs + pair] = halves;
    }
}
