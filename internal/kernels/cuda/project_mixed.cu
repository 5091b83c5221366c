// y = W * norm(x) for one row, where W is matrices of Q4_K and then of Q6_K: the queries, keys and values of many layers
// of a Q4_K_M file. The values alone are too few to fill a large GPU, so both types share a launch. A block has one type.
#include "project.cuh"

struct ProjectMixed {
    Project q4, q6;
    int q4_blocks;
};

KERNEL(ProductThreads, ProductBlocksPerSM) project_mixed_row(const ProjectMixed a) {
    if (blockIdx.x < a.q4_blocks) {
        project<Q4_K, true>(a.q4, blockIdx.x);
    } else {
        project<Q6_K, true>(a.q6, blockIdx.x - a.q4_blocks);
    }
}
