// The products of a mixture of experts. The grid is a product's blocks by errands. Each block narrows the product to its
// errand's expert and places, and then is one of gate.cu's. Only the chosen experts' weights are read.
//
// nvcc:each WEIGHTS F32 F16 Q8_0 Q4_0 Q5_0 Q4_K Q6_K BF16 Q4_1 Q5_1 Q5_K Q3_K Q2_K IQ4_NL IQ4_XS MXFP4
#include "gate.cuh"
#include "route.cuh"

struct Consult {
    Gate gate; // for the first expert, and all places
    const Errand* errands;
    int expert_lines, plain;
};

template <bool OneRow> DEVICE void consult(const Consult& a) {
    await_inputs(); // even which weights to read is an input
    const Errand& errand = a.errands[blockIdx.y];
    const size_t first = errand.first, lines = size_t(errand.expert) * a.expert_lines;

    Gate own = a.gate;
    Product& p = own.product;
    p.input.count = &errand.count;
    if (p.input.picks) {
        p.input.picks += first;
    } else {
        p.input.x += first * p.input.cols;
    }
    p.activations = static_cast<const typename WEIGHTS::Activations*>(p.activations) + first * p.geometry.runs;
    own.y += first * own.y_cols;
    own.gate += lines;
    if (own.up) own.up += lines;
    gate<WEIGHTS, OneRow>(own, a.plain);
}

KERNEL(ProductThreads, 1) consult_row(const Consult a) { consult<true>(a); }
KERNEL(ProductThreads, 1) consult_tile(const Consult a) { consult<false>(a); }
