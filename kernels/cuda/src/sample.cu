// The whole sampler in one launch: bias, penalties, mask, temperature, softmax, top-k, top-p, min-p and the draw, for a
// batch of rows with settings of their own. It gives the token that ref gets from a full sort and a cumulative sum.
//
// blockIdx.y is the job. Its gridDim.x blocks never wait for each other:
//
//   1. survey  Each block finds the maxima of its part of the row, and estimates its mass.
//   2. plan    The last few blocks to arrive, the finishers, learn from those whether a few heavy tokens hold the answer.
//   3. file    If not, they weigh the whole row between them, and sort it into bins.
//   4. answer  One block ranks the heavy tokens, or opens a bin for each cut and one for the draw.
//
// Filing is limited by shared memory, and the rest by latency. docs/sampling.md derives it step by step.

#include "sample_job.cuh"

KERNEL(Threads) sample(const Args a) {
    __shared__ Task task;
    start(a, task);
    __syncthreads(); // every thread reads the task next
    const uint32_t finisher = arrive(&task.job.workspace->surveyed, gridDim.x, a.finishers);
    if (finisher >= a.finishers) return;

    const Row row = task.job.row(a.vocab, task.sequence);
    if (!row.sequence.greedy()) {
        finish(task, row, finisher, a.finishers);
    } else if (finisher == 0) {
        take_best(task.job, row);
    }
}

constexpr int MaxDraft = 15;

struct PenaltyState {
    uint32_t* has_penalty;
    Penalties* penalties;
};

struct ForkArgs {
    PenaltyState from, to[MaxDraft];
    int32_t draft[MaxDraft];
    int32_t length; // of the sequence, before the draft
    uint32_t vocab;
};

// fork_penalties runs ahead of sample if a sequence with penalties has a draft. It gives the row that follows each drafted token
// a copy of the penalties, as they would be by then. A block copies one chunk for one row.
KERNEL(Chunk) fork_penalties(const ForkArgs a) {
    const uint32_t i = threadIdx.x, token = blockIdx.x * Chunk + i;
    const Penalties& from = a.from.penalties[blockIdx.x];
    int32_t count = from.count[i], last = from.last[i];
#pragma unroll
    for (int d = 0; d < MaxDraft; d++) {
        if (d <= blockIdx.y && a.draft[d] == token) count++, last = a.length + d + 1;
    }
    const PenaltyState state = a.to[blockIdx.y];
    Penalties& to = state.penalties[blockIdx.x];
    to.bias[i] = from.bias[i], to.count[i] = count, to.last[i] = last;

    const uint32_t seen = __ballot_sync(~0u, last > 0);
    if (lane_id() == 0 && token < a.vocab) state.has_penalty[token / 32] = a.from.has_penalty[token / 32] | seen;
}

constexpr int PickThreads = 128;

struct Pick {
    const float* logits;
    const int32_t* token; // a given one, or that of a draw's Outcome
    float* logit;
};

struct PickArgs {
    const Pick* picks;
    uint32_t count;
};

// pick_logits runs after sample, and fetches one raw logit from each row whose token is to be scored. With the best logit and the
// total of the job that lists, that makes its log-probability. A thread takes one row.
KERNEL(PickThreads) pick_logits(const PickArgs a) {
    const uint32_t i = blockIdx.x * PickThreads + threadIdx.x;
    if (i >= a.count) return;
    const Pick pick = a.picks[i];
    *pick.logit = pick.logits[max(*pick.token, 0)];
}
