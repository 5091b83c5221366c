// x[row] = table[token of row]. A thread decodes one weight, from the layout that matmuls read, since many models use
// the table for their logits too. There is so little to do that the launch sets the speed.
//
// nvcc:each WEIGHTS F32 F16 Q8_0 Q4_0 Q5_0 Q4_K Q6_K BF16 Q4_1 Q5_1 Q5_K Q3_K Q2_K IQ4_NL IQ4_XS MXFP4 IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S
#include "batch.cuh"
#include "types.cuh"

struct Embed {
    Batch batch;
    const int* drawn; // [sequences] the last token that sample.cu drew for each
    const Line* table;
    float* x; // [rows, cols]
    Geometry geometry;
    int cols;
};

KERNEL(RunLen) embed(const Embed a) {
    await_inputs();
    const unsigned row = blockIdx.x, col = blockIdx.y * RunLen + threadIdx.x;
    if (row >= *a.batch.count || col >= a.cols) return;
    const int given = a.batch.rows[row].token;
    const unsigned token = given < 0 ? a.drawn[~given] : given;
    const Line* panel = a.table + size_t(token / PanelRows) * a.geometry.panel_lines;
    const Stored piece = locate<WEIGHTS>(panel, a.geometry, token % PanelRows, col / WEIGHTS::PieceLen);
    a.x[size_t(row) * a.cols + col] = WEIGHTS::weight(piece, col % WEIGHTS::PieceLen);
}
