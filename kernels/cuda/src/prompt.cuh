// What the two kernels for a prompt's attention share: attention_prompt.cu is exact, and approx_attention.cu is not.
//
// The batch is cut into tiles of as many rows as a block can take. A block takes one key head and a chunk: one sequence's
// rows in a tile. So it reads each key and value once for all of those rows. The grid is key heads by tiles by chunks.
#pragma once

#include "kv.cuh"
#include "mma.cuh"

constexpr int WarpQueries = 16, MaxTileRows = 2 * WarpSize;

struct PromptAttention {
    Batch batch;
    KV kv;
    const float* qkv; // [rows, stride], rotated
    float* attn_out;  // [rows, heads * head_dim]
    float* span_out;  // the same, as scratch for the exact kernel
    const float* sinks; // [heads], or null
    int heads, stride, tile_rows;
    int prompt_rows; // a sequence with fewer in the batch is left to attention.cu
    int window;
    float scale;
};

// Chunk is a block's rows. Its queries are counted row by row.
struct Chunk {
    const PromptAttention& a;
    int first_row, rows;
    int first_pos, table;
    const unsigned group = unsigned(a.heads) / a.kv.heads;

    // The chunk sees the positions from oldest up to end.
    DEVICE int oldest() const { return max(first_pos + 1 - a.window, 0); }
    DEVICE int end() const { return first_pos + rows; }
    DEVICE bool reads(int pos) const { return pos >= oldest() && pos < end(); }

    // keys returns those of the page that has a position. Its values follow.
    DEVICE const uint4* keys(unsigned pos) const { return a.kv.keys(a.batch.pages[table + pos / TileLen], blockIdx.x); }

    DEVICE bool has(unsigned query) const { return query < rows * group; }
    DEVICE int pos(unsigned query) const { return first_pos + query / group; }
    DEVICE float sink(unsigned query) const { return a.sinks[blockIdx.x * group + query % group]; }

    // offset returns where a query stands in rows of the given length.
    DEVICE size_t offset(unsigned query, int stride) const {
        return size_t(first_row + query / group) * stride + (blockIdx.x * group + query % group) * a.kv.head_dim;
    }
};

// find_chunk returns the block's chunk, which is empty if its tile has too few prompts.
// The last tiles start first, because a prompt's last rows have the most keys.
DEVICE Chunk find_chunk(const PromptAttention& a) {
    const int first = (gridDim.y - 1 - blockIdx.y) * a.tile_rows, rows = min(*a.batch.count - first, a.tile_rows);
    uint64_t starts = 0, prompts = 0;
#pragma unroll
    for (int skipped = 0; skipped < MaxTileRows; skipped += WarpSize) {
        const int i = skipped + threadIdx.x % WarpSize;
        const Row* row = a.batch.rows + first + i;
        const bool is_start = i < rows && (i == 0 || row[0].seq != row[-1].seq);
        starts |= uint64_t(__ballot_sync(AllLanes, is_start)) << skipped;
        prompts |= uint64_t(__ballot_sync(AllLanes, is_start && row->rows >= a.prompt_rows)) << skipped;
    }
#pragma unroll 1
    for (int i = 0; i < blockIdx.z; i++) prompts &= prompts - 1;
    const int start = max(__ffsll(prompts) - 1, 0);
    const uint64_t later = starts >> start >> 1;
    const Row row = a.batch.rows[first + start]; // stale if the tile is empty
    return {a, first + start, prompts == 0 ? 0 : later == 0 ? rows - start : __ffsll(later), row.pos, row.table};
}
