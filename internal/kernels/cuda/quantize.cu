// Normalizes and quantizes the rows of a batch, for the product that follows. A block takes one row.
// A single row needs no such launch: the product's own blocks quantize it.
#include "quantize.cuh"

struct Quantize {
    Input input;
    void* activations; // [rows, runs]
};

template <class Run> DEVICE void quantize(const Quantize& a) {
    await_inputs();
    const int row = blockIdx.x;
    if (row >= *a.input.count) return;
    quantize_row(static_cast<Run*>(a.activations) + size_t(row) * ceil_div(a.input.cols, RunLen), a.input, row);
}

KERNEL(NormLanes) quantize_floats(const Quantize a) { quantize<FloatRun>(a); }
KERNEL(NormLanes) quantize_blocks(const Quantize a) { quantize<BlockRun>(a); }
KERNEL(NormLanes) quantize_superblocks(const Quantize a) { quantize<SuperblockRun>(a); }
