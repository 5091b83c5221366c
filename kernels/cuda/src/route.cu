// Chooses each row's experts, sorts the choices, and afterwards adds up the experts' outputs. The host never learns what
// was chosen, so a graph can be replayed. A single row needs none of these launches: moe.cu does their work.
#include "route.cuh"
#include "rowwise.cuh"

struct Route {
    Router router;
    const int* count; // of rows
    int* places;      // [rows, used]
    int* picks;       // the row of each place
    int* place_count;
    ExpertTile* tiles;
    const float* outputs; // [places, width]
    const float* bias;    // [experts, width], or null
    float* y;             // [rows, width]
    Epilogue epilogue;    // of y
    int width;
    int tile_count, tile_len; // the most of each
};

KERNEL(RouteThreads) route(const Route a) {
    await_inputs();
    if (blockIdx.x >= *a.count) return;
    const int* ranked = a.router.top_k(blockIdx.x);
    if (threadIdx.x < WarpSize) a.router.weigh(blockIdx.x, ranked);
}

// warp_sum_before returns the sum of the lower lanes' values, and adds all of them to total.
DEVICE int warp_sum_before(int value, int& total) {
    int through = value;
#pragma unroll
    for (int step = 1; step < WarpSize; step *= 2) {
        const int below = __shfl_up_sync(AllLanes, through, step);
        if (threadIdx.x % WarpSize >= step) through += below;
    }
    const int before = total + through - value;
    total += __shfl_sync(AllLanes, through, WarpSize - 1);
    return before;
}

// sort_choices is a counting sort, in one block. An expert's rows come in any order, which changes no row's result.
KERNEL(MaxExperts) sort_choices(const Route a) {
    __shared__ int counts[MaxExperts], next_place[MaxExperts], first_tile[MaxExperts], tiles_used;
    const Router& r = a.router;
    const int own = threadIdx.x;
    counts[own] = 0;
    await_inputs();
    const int choices = *a.count * r.used;
    __syncthreads(); // any thread counts for any expert
#pragma unroll 4
    for (int i = own; i < choices; i += MaxExperts) atomicAdd(&counts[r.chosen[i]], 1);
    __syncthreads(); // one warp adds up the counts
    if (own < WarpSize) {
        int places = 0, tiles = 0;
#pragma unroll 1
        for (int e = own; e - own < r.experts; e += WarpSize) {
            next_place[e] = warp_sum_before(counts[e], places);
            first_tile[e] = warp_sum_before(ceil_div(counts[e], a.tile_len), tiles);
        }
        if (own == 0) *a.place_count = choices, tiles_used = tiles;
    }
    __syncthreads(); // each expert's thread writes its tiles
#pragma unroll 1
    for (int done = 0, tile = first_tile[own]; done < counts[own]; done += a.tile_len) {
        a.tiles[tile++] = {own, next_place[own] + done, min(a.tile_len, counts[own] - done)};
    }
#pragma unroll 1
    for (int i = tiles_used + own; i < a.tile_count; i += MaxExperts) a.tiles[i] = {};
    __syncthreads(); // the first places have been read, and may now move on
#pragma unroll 4
    for (int i = own; i < choices; i += MaxExperts) {
        const int place = atomicAdd(&next_place[r.chosen[i]], 1);
        a.places[i] = place, a.picks[place] = unsigned(i) / r.used;
    }
}

// combine has a thread for each value of y. The grid is rows by columns.
KERNEL(RouteThreads) combine(const Route a) {
    await_inputs();
    const int row = blockIdx.x, col = blockIdx.y * RouteThreads + threadIdx.x, used = a.router.used;
    if (row >= *a.count || col >= a.width) return;
    float sum = 0;
#pragma unroll 4
    for (int i = row * used; i < (row + 1) * used; i++) {
        const float added = a.bias ? a.bias[a.router.chosen[i] * a.width + col] : -0.0f; // adding -0 changes no bit
        sum = __fmaf_rn(a.router.weights[i], a.outputs[size_t(a.places[i]) * a.width + col] + added, sum);
    }
    a.y[size_t(row) * a.width + col] = sum;
    if (a.epilogue) a.epilogue.apply(row, col, sum);
}
