// One row's way through the sampler, from the survey to its outcome. sample.cu has the overview.
#pragma once

#include "sample_cross.cuh"
#include "sample_file.cuh"
#include "sample_plan.cuh"

enum Fault : uint16_t { NoFault, NotFinite, NoneLeft };
constexpr int32_t NoToken = -1;

struct Candidate {
    int32_t token;
    float logit;
};

struct Outcome {
    int32_t token;
    Fault fault;
    Path path;
    uint64_t mass;
    Candidate top[]; // [Job::top]
};

// A Job draws a token from a row or, if top is above 0, lists its best logits. A row that needs both is two jobs.
struct Job {
    Global<const float> logits;
    Global<const uint8_t> mask;
    Global<uint8_t> has_penalty;
    Global<Penalties> penalties;
    Global<float> adjusted; // room for the row in whole chunks, if it has penalties or repeats
    Global<Sequence> sequence;
    Global<Workspace> workspace;
    Global<Outcome> outcome;
    Global<int32_t> drawn; // where embed.cu looks for the token; unused by a job that lists
    uint32_t top;

    DEVICE Row row(uint32_t vocab, const Sequence& s, const Repeats* repeats = nullptr) const {
        return {logits, mask, has_penalty, penalties, vocab, s, repeats};
    }
};

constexpr int InlineJobs = 32;

struct Args {
    const Job* uploaded; // the jobs, if there are too many for the array
    Job jobs[InlineJobs];
    uint32_t vocab, finishers;
};

// A Task is what a block keeps from before its ticket, since the last block may change the originals.
struct alignas(16) Task {
    Job job;
    Sequence sequence;
    Needs needs;
    uint64_t random;
    uint32_t epoch;
};

// fault_of judges a row by its best logit.
DEVICE Fault fault_of(float best) { return best == -INFINITY ? NoneLeft : best < INFINITY ? NoFault : NotFinite; }

DEVICE void report(const Job& job, int token, Fault fault, Path path, uint64_t mass) {
    if (threadIdx.x != 0) return;
    *job.outcome.get() = {token, fault, path, mass};
    if (job.top == 0) *job.drawn.get() = max(token, 0); // a step may be queued already, and must stay in bounds
}

// start surveys this block's part of the row. Most warps have no chunk, and the last one uses that time to fill in the task.
// A row that narrows needs its summaries even if it is greedy.
DEVICE void start(const Args& a, Task& task, const Repeats* repeats = nullptr, bool narrows = false) {
    const bool fills = threadIdx.x == Threads - 1;
    if (!fills && (warp_id() * gridDim.x + blockIdx.x) * Chunk >= a.vocab) return;

    Job job = a.jobs[blockIdx.y % InlineJobs];
    if (a.uploaded) job = a.uploaded[blockIdx.y];
    Sequence s = *job.sequence.get();
    if (narrows && s.greedy()) s.inv_temp = 1;
    const uint32_t epoch = job.workspace->epoch;
    survey(job.row(a.vocab, s, repeats), job.workspace.get(), epoch, job.adjusted);
    if (fills) {
        const uint64_t random = s.random_bits();
        task = {job, s, needs_of(s, job.top, random), random, epoch};
    }
}

// take_best is greedy sampling, which needs no weights.
DEVICE void take_best(const Job& job, const Row& row) {
    const Key best = best_key(row, job.workspace.get());
    const Fault fault = fault_of(logit_of(best));
    report(job, fault ? NoToken : token_of(best), fault, Greedy, 0);
    if (!fault && threadIdx.x == 0) row.remember(job.sequence, token_of(best));
}

// nucleus is exact.Nucleus, but never 0.
DEVICE uint64_t nucleus(uint64_t total, uint64_t top_p) { return max(__umul64hi(total, top_p << 32), 1ull); }

// draw finds where top-k ends, then where top-p ends, then where the random point lies. The row's weight lies in total.
DEVICE int draw(const Task& task, const Row& row, const Softmax& softmax, Ranking& ranking, Path path, Range<uint64_t> total) {
    const Sequence& s = row.sequence;
    const Measure after_top_k = s.has_top_p() ? Cut : Draw;
    Tally kept = ranking.total;
    if (!s.cuts()) kept.draw = total.low;
#pragma unroll 1 // one copy of cross is quicker to compile, and the instruction cache holds it after its first use
    for (Measure m = s.top_k > 0 ? Count : after_top_k;;) {
        const uint64_t goal = m == Count ? s.top_k : m == Cut ? nucleus(total.low, s.top_p) : __umul64hi(kept.draw, task.random) + 1;
        const Bin last = ranking.cross(m, goal);
        if (m == Draw) {
            report(task.job, token_of(last.keys.low), NoFault, path, kept.draw);
            return token_of(last.keys.low);
        }
        kept = last.through;
        if (m == Count) {
            total = {kept.cut, kept.cut};
            m = after_top_k;
        } else if (kept.cut >= min(nucleus(total.high, s.top_p), ranking.total.cut)) { // every total in range cuts here
            m = Draw;
        } else {
            total.low = total.high = weigh(row, softmax, 0, 1);
            path = Reweighed;
        }
    }
}

// list_top lists the best logits, with NoToken where they run out. The host turns them into log-probabilities.
DEVICE void list_top(const Job& job, Ranking& ranking, Path path, uint64_t total) {
    const uint32_t n = min(job.top, ranking.total.count);
    const Key key = ranking.head(n);
    if (threadIdx.x < job.top) job.outcome->top[threadIdx.x] = {threadIdx.x < n ? token_of(key) : NoToken, logit_of(key)};
    report(job, NoToken, NoFault, path, total);
}

// surveyed_row is the quickest way to read the row once every block has surveyed its part.
DEVICE Row surveyed_row(const Task& task, uint32_t vocab) {
    const Job& job = task.job;
    Row row = {job.logits, job.mask, {}, {}, vocab, task.sequence};
    if (job.adjusted) { // the survey has applied the penalties and the mask
        row.logits = {job.adjusted.address};
        row.mask = {};
        row.vocab = row.chunks() * Chunk;
    }
    return row;
}

// answer runs in one block, after all the others have surveyed. It reports the outcome, and returns the token.
DEVICE int answer(const Task& task, uint32_t vocab, const Softmax& softmax, Plan plan) {
    const Job& job = task.job;
    Workspace* const workspace = job.workspace.get();
    const Row row = surveyed_row(task, vocab);

    Range<uint64_t> total = {};
    if (plan.path == Short && row.sequence.top_k == 0 && row.sequence.has_top_p()) total = estimate_total(row, softmax, workspace);
    if (plan.path == Summed) total.low = total.high = workspace->take_total();
    Ranking ranking(softmax, workspace, row.runs(), plan.path == Long ? 0 : list_heavy(row, softmax, plan.depth));
    if (plan.path == Long) total.low = total.high = ranking.total.cut;

    if (job.top == 0) return draw(task, row, softmax, ranking, plan.path, total);
    list_top(job, ranking, plan.path, total.low);
    return NoToken;
}

// finish runs in each finisher. Number 0 is the last block to have arrived.
DEVICE void finish(const Task& task, const Row& row, uint32_t finisher, uint32_t finishers) {
    const Job& job = task.job;
    Workspace* const workspace = job.workspace.get();
    if (finisher == 0 && threadIdx.x == 0) workspace->epoch = task.epoch + 1;

    const Softmax softmax(complete_survey(row, workspace, task.epoch), row.sequence);
    if (const Fault fault = fault_of(softmax.best)) {
        if (finisher == 0) report(job, NoToken, fault, Short, 0);
        return;
    }
    // The exact total is in the outcome if nothing is cut, and for one run it costs no more than the estimate.
    const bool sums = job.top > 0 || !row.sequence.cuts() || row.runs() == 1;
    const Plan plan = make_plan(row, softmax, task.needs, sums ? Summed : Short, sums || finisher == 0);
    if (plan.path == Long) file_part(row, softmax, workspace, task.epoch, finisher, finishers);
    if (plan.path == Summed) workspace->add_total(weigh(row, softmax, finisher, finishers));

    const bool answers = plan.path == Short ? finisher == 0 : last_to_arrive(&workspace->finished, finishers);
    int token = answers ? answer(task, row.vocab, softmax, plan) : NoToken;

    // On the short path other finishers may still be reading the penalties, so the last to leave updates them.
    if (plan.path == Short && row.sequence.penalized) {
        token = last_to_arrive(&workspace->finished, finishers) ? *job.drawn.get() : NoToken;
    }
    // Loading the row's pointers again frees their registers for the answer.
    if (token != NoToken && threadIdx.x == 0) job.row(row.vocab, task.sequence).remember(job.sequence, token);
}
