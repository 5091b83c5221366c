// Turns rows as the file has them into panels. repack.cuh says how each type's bits move.
//
// A team of eight threads takes one piece of one panel. It copies the eight rows' bytes to shared memory in whole
// vectors, each thread rearranges one row's in registers, and together they store whole lines. The bus sets the speed.
//
// nvcc:each WEIGHTS F32 F16 Q8_0 Q4_0 Q5_0 Q4_K Q6_K BF16 Q4_1 Q5_1 Q5_K Q3_K Q2_K IQ4_NL IQ4_XS MXFP4 IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S
#include "repack.cuh"

constexpr int RepackThreads = 128;

struct Repack {
    const uint4* file; // [rows, row_bytes] bytes
    Line* panels;      // zeros so far, which is what rows past the end and bytes past a stream stay
    Geometry geometry;
    int rows, row_bytes;
    int pieces; // in a row
};

using W = WEIGHTS;
using F = File<W>;

// A piece may start anywhere in a vector. An odd count spreads the threads' pieces over the banks.
constexpr int PieceVectors = ceil_div(F::PieceBytes + 16 - F::Align, 16), RoomVectors = PieceVectors | 1;

// fetch has a team copy the vectors that hold some bytes of the file.
DEVICE void fetch(uint4* room, const uint4* file, unsigned start, int bytes, int lane) {
    const uint4* first = file + start / 16;
    const int end = F::skew(start) + bytes;
#pragma unroll
    for (int i = 0; i < PieceVectors; i += PanelRows) {
        if (16 * (i + lane) < end) room[i + lane] = __ldcs(first + i + lane);
    }
}

KERNEL(RepackThreads) repack(const Repack a) {
    __shared__ uint4 rooms[RepackThreads][RoomVectors];
    const int lane = threadIdx.x % PanelRows, team = threadIdx.x - lane;
    const unsigned unit = (blockIdx.x * RepackThreads + threadIdx.x) / PanelRows;
    const int panel = unit / a.pieces, piece = unit % a.pieces, rows = a.rows - panel * PanelRows;
    const int start = panel * PanelRows * a.row_bytes + piece * F::PieceBytes;
    const int bytes = min(F::PieceBytes, a.row_bytes - piece * F::PieceBytes);

#pragma unroll
    for (int row = 0; row < PanelRows; row++) {
        if (row < rows) fetch(rooms[team + row], a.file, start + row * a.row_bytes, bytes, lane);
    }
    __syncwarp(); // each thread reads what its whole team has copied
    if (lane >= rows) return;

    F file;
    file.load(rooms[threadIdx.x], F::skew(start + lane * a.row_bytes));
    Piece<W> w{};
#pragma unroll
    for (int b = 0; b < F::Blocks; b++) {
        if (b == 0 || b * F::BlockBytes < bytes) place(w, b, Block{file.words, b * F::BlockBytes, bytes});
    }
    store(w, locate<W>(a.panels + size_t(panel) * a.geometry.panel_lines, a.geometry, lane, piece));
}
