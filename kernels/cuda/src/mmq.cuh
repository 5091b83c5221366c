// The quantized matmul (MMQ, as llama.cpp calls it) on tensor cores, for batches and prompts.
//
// A block takes a tile of panels by rows, and each of its warps a patch of that. The block steps through the runs,
// copying later ones to shared memory while it multiplies. If a matrix has too few tiles to fill the GPU, tiles shrink
// and a step takes several runs, each with warps of its own, whose partial sums are then added in order.
//
// Bandwidth sets the speed of a narrow tile. That of a wide one is set by the scales, which cost several ordinary
// instructions for each that a tensor core runs.
#pragma once

#include "batch.cuh"
#include "gating.cuh"
#include "matmul.cuh"
#include "mmq_run.cuh"

constexpr int MaxMMQThreads = 256, MMQBlocksPerSM = 2;
constexpr int MaxStages = 4;

// Finish says what becomes of a sum s.
enum class Finish {
    Overwrite,  // y = s
    Accumulate, // y += s
    GateOnto,   // y *= f(s)
    GatePairs,  // y = f(s) * t, where the panels of s and t come from the first two matrices in turn
};

// The grid is tiles of rows by tiles of panels. So blocks that share weights run together, and find them in the L2
// cache.
struct MMQ {
    const uint4* activations; // [rows, runs, RunVectors]
    const int* count;         // of rows
    float* y;                 // [rows, y_cols]
    Part parts[MaxParts];
    Geometry geometry;
    int panels, y_cols;
    Finish finish;
    exact::Activation activation;  // f
    int crew_warps, step_runs; // warps for each run, and runs in each step; their product is the block
    int stages;                // steps that shared memory holds
    Epilogue epilogue;         // of y, if it is overwritten
    Prefetch prefetch;

    // find returns the matrix that holds a panel of the stack, and makes panel count from that matrix's start.
    DEVICE Part find(int& panel) const {
        Part found = parts[0];
        if (finish == Finish::GatePairs) {
            if (panel % 2 != 0) found.lines = parts[1].lines;
            panel >>= 1;
            return found;
        }
#pragma unroll
        for (int i = 1; i < MaxParts; i++) {
            if (panel >= parts[i].first_panel) found = parts[i];
        }
        panel -= found.first_panel;
        return found;
    }
};

// A Shape is a warp's patch, and how many patches high a tile is. If it Splits, a step may take several runs.
template <int PanelCount, int RowCount, int RowWarpCount, bool SplitsSteps> struct Shape {
    static constexpr int Panels = PanelCount, Rows = RowCount, RowWarps = RowWarpCount, TileRows = RowWarps * Rows;
    static constexpr bool Splits = SplitsSteps;

    // add_run adds the product of a run to a patch's sums. Only the given number of its rows count.
    template <class W> static DEVICE void add_run(const uint4* weights, const uint4* activations, int, float (&sums)[Panels][Rows / 8][2]) {
        using P = Patch<W, Panels, Rows>;
        typename P::Results<float> partials = {};
        multiply_run(W{}, P(weights, activations), partials);
        P::each([&](int p, int o, int i) { sums[p][o][i] += partials[p][o][i]; });
    }
};

using Thin = Shape<2, 8, 1, true>;
using Narrow = Shape<2, 16, 1, true>;
using Wide = Shape<4, 32, 2, false>;
using Large = Shape<4, 64, 1, false>; // the wide tile with half the warps, each with twice the registers

// TileInput says which rows of y a tile has, and what they are the product of.
struct TileInput {
    int first_row, rows;
    size_t first_line = 0;      // of the weights, in each matrix
    const int* picks = nullptr; // the activations of each row of y, if those are not the same row
    Gating gating = {};         // of all the experts
    const int* expert = nullptr; // read again for its biases, since the loop over runs has no register to spare

    DEVICE int source(int row) const { return picks ? picks[first_row + row] : first_row + row; }
};

// TileWork is one thread's view of its block's tile.
//
// Shared memory is [stages, step_runs] runs, each the tile's rows and then its panels. After those comes room for the
// partial sums of a step's later runs. Rows and panels past the end are not copied: they spoil only their own results.
template <class W, class Shape> struct TileWork {
    using P = Patch<W, Shape::Panels, Shape::Rows>;
    using Sums = typename P::Results<float>;
    static constexpr int TileRows = Shape::TileRows;
    static constexpr int WarpPanels = Shape::Panels / Shape::RowWarps; // that each warp copies

    const MMQ& a;
    const Prefetch& prefetch;
    const int block; // among the tiles of panels
    const TileInput input;
    const int first_row = input.first_row, rows = input.rows;
    const int panels = a.crew_warps * WarpPanels, first_panel = block * panels;

    // A crew is the threads that share a run.
    const unsigned step_runs = Shape::Splits ? a.step_runs : 1, crew = a.crew_warps * WarpSize;
    const unsigned own_run = Shape::Splits ? threadIdx.x / crew : 0, member = threadIdx.x - own_run * crew;
    const unsigned own_row = member / WarpSize % Shape::RowWarps * Shape::Rows; // where the warp's patch starts
    const unsigned own_panel = member / WarpSize / Shape::RowWarps * Shape::Panels;

    DEVICE uint4* activations(int stage, int run) const {
        return dynamic_shared<uint4>() + (stage * step_runs + run) * (TileRows * RowStride + panels * PanelStride<W>);
    }
    DEVICE uint4* weights(int stage, int run) const { return activations(stage, run) + TileRows * RowStride; }

    static constexpr int PanelTeam = WarpSize / WarpPanels, RowTeam = 8; // threads that copy one together

    // own_source returns the panel that the thread helps to copy, or null if it lies past the end.
    DEVICE const Line* own_source() const {
        int panel = first_panel + member / PanelTeam;
        if (panel >= a.panels) return nullptr;
        const Line* lines = a.find(panel).lines;
        return lines + input.first_line + size_t(panel) * a.geometry.panel_lines;
    }

    DEVICE void copy_weights(const Line* source, int stage, int run) const {
        const Stored from = locate<W>(source, a.geometry, 0, run);
        const Vectors to = Vectors::at(weights(stage, own_run)) + member / PanelTeam * PanelStride<W>;
        const int own = threadIdx.x % PanelTeam, left = from.lines * PanelRows - own;
#pragma unroll
        for (int i = 0; i < W::Lines * PanelRows; i += PanelTeam) {
            const bool exists = !W::MayBeShort || i < left; // a short last run is filled with zeros
            if (own < W::Lines * PanelRows - i) copy_weights_async(to + own + i, from.first + own + i, exists);
        }
        if (own < 2 * W::Extras) copy_weights_async(to + W::Lines * PanelRows + own, from.extras + 4 * own);
        if (W::HasTrailer && own == 0) copy_weights_async(to + (PanelStride<W> - 1), from.trailer);
    }

    DEVICE void copy_activations(int stage, int run) const {
        const int own = threadIdx.x % RowTeam;
#pragma unroll 1
        for (int row = member / RowTeam; row < rows; row += crew / RowTeam) {
            const int index = input.source(row) * a.geometry.runs + run;
            const uint4* from = a.activations + unsigned(index * RunVectors + own);
            const Vectors to = Vectors::at(activations(stage, own_run)) + (row * RowStride + own);
#pragma unroll
            for (int i = 0; i < RunVectors; i += RowTeam) {
                if (own < RunVectors - i) copy_async(to + i, from + i);
            }
        }
    }

    // A thread commits one group of copies in each step, so the group for this step is the oldest.
    DEVICE void await_step() const {
        static_assert(MaxStages == 4);
        a.stages == 2 ? await_copies<0>() : a.stages == 3 ? await_copies<1>() : await_copies<2>();
    }

    // add_later_runs has the first crew take the other crews' sums and add them to its own, in order. A run past the end adds
    // +0, which changes no sum that started from +0.
    DEVICE void add_later_runs(Sums& sums) const {
        using Lanes = typename P::Results<float[WarpSize]>;
        const auto of_run = [&](int run) -> Lanes& {
            return reinterpret_cast<Lanes*>(activations(a.stages, 0))[(run - 1) * a.crew_warps + member / WarpSize];
        };
        const int lane = threadIdx.x % WarpSize;
        if (own_run > 0) P::each([&](int p, int o, int i) { of_run(own_run)[p][o][i][lane] = sums[p][o][i], sums[p][o][i] = 0; });
        __syncthreads(); // the first crew reads what the others wrote
        if (own_run > 0) return;
#pragma unroll 1
        for (int run = 1; run < step_runs; run++) {
            P::each([&](int p, int o, int i) { sums[p][o][i] += of_run(run)[p][o][i][lane]; });
        }
    }

    // fill starts the copies of the first steps. Weights need not wait for the kernel before, so they go first.
    DEVICE void fill(const Line* source) const {
        const auto each_stage = [&](auto copy) {
#pragma unroll 1
            for (int stage = 0, run = own_run; stage < a.stages - 1; stage++, run += step_runs) copy(stage, run, run < a.geometry.runs);
        };
        each_stage([&](int stage, int run, bool exists) {
            if (exists && source != nullptr) copy_weights(source, stage, run);
        });
        await_inputs();
        each_stage([&](int stage, int run, bool exists) {
            if (exists) copy_activations(stage, run);
            commit_copies();
        });
        if (Shape::Splits) prefetch.share(blockIdx.y, gridDim.y);
    }

    // multiply runs the pipeline. It leaves the sums with the first crew.
    DEVICE void multiply(Sums& sums) const {
        const Line* const source = own_source();
        const int lead = (a.stages - 1) * step_runs; // runs by which the copies are ahead
        Codebook<W>::fetch(), fill(source); // the codebook arrives with the first step
        int stage = a.stages - 1;
#pragma unroll 1
        for (int first = 0; first < a.geometry.runs; first += step_runs) {
            await_step();
            __syncthreads(); // this step's copies have all arrived, and no warp still reads the last step's
            if (const int ahead = first + own_run + lead; ahead < a.geometry.runs) {
                if (source != nullptr) copy_weights(source, stage, ahead);
                copy_activations(stage, ahead);
            }
            commit_copies();
            stage = stage + 1 == a.stages ? 0 : stage + 1; // the oldest: it is read now, and filled in the next step

            if (first + own_run < a.geometry.runs && own_row < rows) {
                Shape::template add_run<W>(weights(stage, own_run) + own_panel * PanelStride<W>,
                                           activations(stage, own_run) + own_row * RowStride, rows, sums);
            }
            if (step_runs > 1) add_later_runs(sums);
        }
    }

    // store passes the sums through shared memory, so that a thread has one column of y, and a warp writes whole lines.
    DEVICE void store(const Sums& sums) const {
        float* const tile = dynamic_shared<float>(); // [rows, stride]
        const unsigned stride = panels * PanelRows + 4;
        __syncthreads(); // no warp still reads a stage
        if (own_run == 0) {
            float* const own = tile + (own_row + 2 * lane_t()) * stride + own_panel * PanelRows + lane_g();
            P::each([&](int p, int o, int i) { own[(8 * o + i) * stride + p * PanelRows] = sums[p][o][i]; });
        }
        __syncthreads(); // a thread reads the sums of other warps

        const unsigned paired = a.finish == Finish::GatePairs, width = panels * PanelRows >> paired;
        const unsigned tile_panel = threadIdx.x % width / PanelRows << paired;
        int panel = first_panel + tile_panel;
        const Part part = a.find(panel);
        const int output = panel * PanelRows + threadIdx.x % PanelRows;
        if (output >= part.rows) return;
        store_column(part.first_output + output, tile + tile_panel * PanelRows + threadIdx.x % PanelRows, stride,
                     threadIdx.x / width, blockDim.x / width);
    }

    // store_column finishes every step-th row from first on. It starts several loads of y before it needs one.
    DEVICE void store_column(int col, const float* sums, int stride, int first, int step) const {
        constexpr int InFlight = Shape::Splits ? 4 : 8;
        float* const y = a.y + size_t(first_row) * a.y_cols + col;
        if (a.epilogue) {
#pragma unroll 1
            for (int row = first; row < rows; row += step) a.epilogue.apply(first_row + row, col, y[row * a.y_cols] = sums[row * stride]);
            return;
        }
        if (a.finish >= Finish::GateOnto) {
            const Gating::Biases biases = input.gating.gate_bias ? input.gating.biases(*input.expert * a.y_cols + col) : Gating::Biases{};
#pragma unroll 2
            for (int row = first; row < rows; row += step) {
                const float gate = sums[row * stride];
                const float up = a.finish == Finish::GatePairs ? sums[row * stride + PanelRows] : y[row * a.y_cols];
                y[row * a.y_cols] = input.gating.apply(a.activation, gate, up, biases);
            }
            return;
        }
#pragma unroll 1
        for (; first < rows; first += InFlight * step) {
            float old[InFlight]; // a sum is never -0, so adding it to +0 is a copy
#pragma unroll
            for (int i = 0, row = first; i < InFlight; i++, row += step) {
                old[i] = a.finish == Finish::Accumulate && row < rows ? y[row * a.y_cols] : 0;
            }
#pragma unroll
            for (int i = 0, row = first; i < InFlight; i++, row += step) {
                if (row < rows) y[row * a.y_cols] = old[i] + sums[row * stride];
            }
        }
    }
};

template <class W, class Shape> DEVICE void mmq(const MMQ& a, int block, const Prefetch& prefetch, TileInput input) {
    if (input.rows <= 0) return await_inputs();
    const TileWork<W, Shape> work{a, prefetch, block, input};
    typename decltype(work)::Sums sums = {};
    work.multiply(sums);
    work.store(sums);
}

// Of a dense matrix, the grid's first index counts tiles of the batch.
template <class W, class Shape> DEVICE void mmq(const MMQ& a, int block, const Prefetch& prefetch) {
    const int first_row = blockIdx.x * Shape::TileRows;
    mmq<W, Shape>(a, block, prefetch, {first_row, min(from_batch(*a.count) - first_row, Shape::TileRows)});
}

// MMQ_KERNELS declares a layout's kernels, one for each size of patch.
#define MMQ_KERNELS(W)                                                                                         \
    KERNEL(MaxMMQThreads, MMQBlocksPerSM) mmq_thin(const MMQ a) { mmq<W, Thin>(a, blockIdx.y, a.prefetch); }     \
    KERNEL(MaxMMQThreads, MMQBlocksPerSM) mmq_narrow(const MMQ a) { mmq<W, Narrow>(a, blockIdx.y, a.prefetch); } \
    KERNEL(MaxMMQThreads, MMQBlocksPerSM) mmq_wide(const MMQ a) { mmq<W, Wide>(a, blockIdx.y, a.prefetch); }
