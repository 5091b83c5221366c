// The KV cache of one layer. For each head, a page holds the keys of 64 positions and then their values, as F16.
#pragma once

#include "batch.cuh"

constexpr int TileLen = 64; // positions in a page

struct KV {
    uint32_t* pool; // a word is two neighbouring dimensions
    int heads, head_dim;

    // keys is [head_dim / 8, TileLen] vectors of 8 dimensions, so that lanes which each take a key read whole lines.
    DEVICE uint4* keys(int page, int head) const {
        return reinterpret_cast<uint4*>(pool + (size_t(page) * heads + head) * (TileLen * head_dim));
    }

    // values is [TileLen, head_dim / 2] words, for lanes that each take two dimensions.
    DEVICE uint32_t* values(int page, int head) const {
        return reinterpret_cast<uint32_t*>(keys(page, head)) + TileLen / 2 * head_dim;
    }
};
