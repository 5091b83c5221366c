// The two steps of Gated DeltaNet that have a state. Each goes token by token, so a block does all of a sequence's rows.
// Bandwidth sets the speed of decoding, and the chain of sums that of a prompt.
#include "batch.cuh"
#include "exact.cuh"

constexpr int Conv1DThreads = 128, MaxTaps = 8, MaxStateDim = 128;

// The grid is sequences by columns.
struct Conv1D {
    Batch batch;
    float* x;            // [rows, x_cols]
    const float* filter; // [taps, cols]
    float* history;      // [sequences, taps, cols], a ring by position
    int x_cols, taps, cols;
};

// A thread takes one column, eight rows at a time, and loads the next eight meanwhile.
KERNEL(Conv1DThreads) conv1d(const Conv1D a) {
    await_inputs();
    const int first_row = a.batch.first_rows[blockIdx.x], col = blockIdx.y * Conv1DThreads + threadIdx.x;
    if (first_row < 0 || col >= a.cols) return;
    const Row first = a.batch.rows[first_row];
    float* const x = a.x + size_t(first_row) * a.x_cols + col;
    const auto history = [&](unsigned pos) -> float& { return a.history[(size_t(first.seq) * a.taps + pos % a.taps) * a.cols + col]; };
    const auto load = [&](int row) { return row < first.rows ? x[size_t(row) * a.x_cols] : 0; };

    float filter[MaxTaps], inputs[2 * MaxTaps], next[MaxTaps]; // the filter by age, and the last eight rows and these
#pragma unroll
    for (int age = 0; age < MaxTaps; age++) {
        filter[age] = age < a.taps ? a.filter[(a.taps - 1 - age) * a.cols + col] : 0;
        inputs[2 * MaxTaps - 1 - age] = age + 1 < a.taps && age < first.pos ? history(first.pos - 1 - age) : 0;
        next[age] = load(age);
    }
#pragma unroll 1
    for (int done = 0; done < first.rows; done += MaxTaps) {
#pragma unroll
        for (int i = 0; i < MaxTaps; i++) inputs[i] = inputs[MaxTaps + i], inputs[MaxTaps + i] = next[i], next[i] = load(done + MaxTaps + i);
#pragma unroll
        for (int i = 0, row = done; i < MaxTaps && row < first.rows; i++, row++) {
            float sum = 0;
#pragma unroll
            for (int age = MaxTaps - 1; age >= 0; age--) {
                if (age < min(a.taps, first.pos + row + 1)) sum = __fmaf_rn(filter[age], inputs[MaxTaps + i - age], sum);
            }
            x[size_t(row) * a.x_cols] = exact::apply(exact::Activation::SiLU, sum);
            if (row + a.taps >= first.rows) history(first.pos + row) = inputs[MaxTaps + i];
        }
    }
}

// The grid is sequences by value heads by warps' columns.
struct DeltaRule {
    Batch batch;
    const float *x, *dt_bias, *log_decay;
    float* y;     // [rows, value heads * dim]
    float* state; // [sequences, state_len], each [value heads, dim of keys, dim of values]
    int x_cols, state_len, key_heads, dim, gates;
    int group; // neighbouring value heads that share a key head
};

// Token is a lane's share of one row, on its way to shared memory. A smaller head is padded with zeros, which change no sum.
struct Token {
    static constexpr int Own = MaxStateDim / WarpSize;
    struct alignas(16) Shared {
        float q[MaxStateDim], k[MaxStateDim], v[WarpSize];
    };
    float q[Own], k[Own], v;

    DEVICE Token(const DeltaRule& a, size_t row, unsigned col) {
        const float *x = a.x + row * a.x_cols, *query = x + blockIdx.y / a.group % a.key_heads * a.dim;
#pragma unroll
        for (int i = 0, d = threadIdx.x; i < Own; i++, d += WarpSize) q[i] = d < a.dim ? query[d] : 0, k[i] = d < a.dim ? query[a.key_heads * a.dim + d] : 0;
        v = col < a.dim ? x[(2 * a.key_heads + blockIdx.y) * a.dim + col] : 0;
    }

    DEVICE void store(Shared& to) const {
#pragma unroll
        for (int i = 0, d = threadIdx.x; i < Own; i++, d += WarpSize) to.q[d] = q[i], to.k[d] = k[i];
        to.v[threadIdx.x] = v;
    }
};

// A thread keeps one column of a head's state in registers, and a block is one warp, so that each has a multiprocessor.
//
// A token's update cannot start before S'k is known, which is a chain of 128 multiply-adds. So one pass over the column
// updates it, sums this token's output, and sums the next token's S'k: the chains hide behind the other instructions.
KERNEL(WarpSize) delta_rule(const DeltaRule a) {
    __shared__ Token::Shared ring[4];
    await_inputs();
    const int first_row = a.batch.first_rows[blockIdx.x], head = blockIdx.y, col = blockIdx.z * WarpSize + threadIdx.x;
    if (first_row < 0) return;
    const Row first = a.batch.rows[first_row];
    const auto row = [&](int i) { return size_t(first_row + min(i, first.rows - 1)); };
    const int stored_dims = col < a.dim ? a.dim : 0;
    float* const stored = a.state + size_t(first.seq) * a.state_len + head * a.dim * a.dim + col;

    float state[MaxStateDim], held = 0, beta, decay;
    const Token start[] = {{a, row(0), unsigned(col)}, {a, row(1), unsigned(col)}};
#pragma unroll
    for (int i = 0; i < MaxStateDim; i++) state[i] = i < (first.pos > 0 ? stored_dims : 0) ? stored[i * a.dim] : 0;
    start[0].store(ring[0]), start[1].store(ring[1]);
    __syncwarp(); // a lane reads the whole key
#pragma unroll
    for (int i = 0; i < MaxStateDim; i++) held = __fmaf_rn(ring[0].k[i], state[i], held);

#pragma unroll 1
    for (int t = 0; t < first.rows; t++) {
        if (t % WarpSize == 0) { // each lane works out the gates of one of the next tokens
            const float* gates = a.x + row(t + threadIdx.x) * a.x_cols + a.gates + head;
            beta = exact::apply(exact::Activation::Sigmoid, gates[0]);
            decay = exact::exp(a.log_decay[head] * exact::softplus(gates[gridDim.y] + a.dt_bias[head]));
        }
        const Token later(a, row(t + 2), col);
        const Token::Shared &now = ring[t & 3], &next = ring[t + 1 & 3];
        const float g = __shfl_sync(AllLanes, decay, t % WarpSize);
        const float delta = (now.v[threadIdx.x] - held * g) * __shfl_sync(AllLanes, beta, t % WarpSize);
        float out = held = 0;
#pragma unroll
        for (int i = 0; i < MaxStateDim; i++) {
            state[i] = __fmaf_rn(now.k[i], delta, state[i] * g);
            out = __fmaf_rn(now.q[i], state[i], out), held = __fmaf_rn(next.k[i], state[i], held);
        }
        if (col < a.dim) a.y[(row(t) * gridDim.y + head) * a.dim + col] = out;
        later.store(ring[t + 2 & 3]);
        __syncwarp(); // a lane reads the whole key
    }
#pragma unroll
    for (int i = 0; i < MaxStateDim; i++) {
        if (i < stored_dims) stored[i * a.dim] = state[i];
    }
}
