// The sampler with DRY, top-n-sigma, typical sampling and XTC. It is launched in place of sample.cu's when a row of the batch
// needs one of them, and gives the other rows that kernel's code.
//
// DRY is one more penalty while the row loads. The three cuts need sums over what is left, and two can drop the best token,
// so a row that has any takes a path of its own after the survey:
//
//   2. measure  The finishers share the one pass that must see the whole row: its moments, or else its weight and entropy.
//   3. narrow   The last of them applies each cut in turn, and draws.
//
// A peaked row is limited by latency, and a flat one by the arithmetic of that one block.

#include "sample_job.cuh"
#include "sample_kept.cuh"

// Stages are a job's settings for one step, as in kernels.Sampling. Zeros leave it to the plain path.
struct alignas(16) Stages {
    Repeats repeats;
    float sigma;
    uint32_t typical, xtc_threshold;
    uint32_t xtc;                 // its coin has come up
    float inv_temp, cut_inv_temp; // the first is 0 to take the best token that is left

    DEVICE bool narrows() const { return cut_inv_temp > 0; }
};

struct StagesArgs {
    Args plain;
    const Stages* stages; // [jobs]
};

// Moments is exact.Moments.
struct Moments {
    uint64_t count, sum, high, low;

    DEVICE void add(float z, float best) {
        if (z == -INFINITY) return;
        const uint32_t gap = fminf((best - z) * 0x1p14f, 0x1p31f - 128);
        count++, sum += gap, high += __umulhi(gap, gap), low += gap * gap;
    }

    DEVICE float floor(float best, float n) const {
        const double mean = double(sum) / count, variance = (double(high) * 0x1p32 + low) / count - mean * mean;
        return best - n * (float(sqrt(fmax(variance, 0.0))) * 0x1p-14f);
    }
};

// measure adds this finisher's part of the row to the sums that the first cut needs. They borrow the tallies of the first bins.
DEVICE void measure(const Row& row, const Stages& stages, Scale scale, Workspace* workspace, uint32_t part, uint32_t parts) {
    const auto publish = [&](int i, uint64_t own) {
        const uint64_t sum = block_sum(own);
        if (threadIdx.x == 0) atomicAdd(&workspace->cut[i], sum);
    };
    if (stages.sigma > 0) {
        Moments m = {};
        row.for_part(part, parts, [&](uint32_t, Eight z) {
#pragma unroll
            for (const float logit : z.v) m.add(logit, scale.best);
        });
        publish(0, m.count), publish(1, m.sum), publish(2, m.high), publish(3, m.low);
    } else if (row.sequence.top_k == 0) {
        Sums sums = {};
        row.for_part(part, parts, [&](uint32_t, Eight z) {
#pragma unroll
            for (const float logit : z.v) scale.add(sums, logit, stages.typical > 0);
        });
        publish(0, sums.weight), publish(1, sums.surprise);
    }
}

// The stages after top-n-sigma, in their order.
enum Stage { TopK, Typical, TopP, MinP, XTC, Pick };

// narrow runs in one block, after all the others have finished. It reports the outcome, and returns the token.
DEVICE int narrow(const Task& task, const Stages& stages, uint32_t vocab, Scale scale) {
    const Sequence& s = task.sequence;
    Workspace* const workspace = task.job.workspace.get();
    const Moments measured = {workspace->cut[0], workspace->cut[1], workspace->cut[2], workspace->cut[3]};
    __syncthreads(); // every thread has read them
    if (threadIdx.x < 4) workspace->cut[threadIdx.x] = 0;

    Kept kept = {surveyed_row(task, vocab), workspace, {0, down_to(-INFINITY)}};
    Sums sums = {measured.count, measured.sum}; // of what is kept; a weight of 0 if they are not known
    if (stages.sigma > 0) {
        kept.keys.high = down_to(measured.floor(scale.best, stages.sigma));
        sums = {};
    }

    const uint32_t on = (s.top_k > 0) << TopK | (stages.typical > 0) << Typical | s.has_top_p() << TopP | (s.min_p > 0) << MinP |
                        stages.xtc << XTC | 1 << Pick;
#pragma unroll 1 // one copy of each pass is quicker to compile, and the instruction cache holds it after its first use
    for (uint32_t left = on;; left &= left - 1) {
        const Stage stage = Stage(__ffs(left) - 1);
        const bool takes_best = stage == Pick && stages.inv_temp == 0;
        if (stage == Pick && !takes_best && stages.inv_temp != scale.inv_temp) scale.inv_temp = stages.inv_temp, sums = {};
        if (sums.weight == 0 && stage != TopK && stage != MinP && !takes_best) sums = kept.weigh(scale, stage == Typical);

        Order order = {scale, stage == Typical};
        if (stage == Typical) order.mean = double(sums.surprise) / sums.weight; // exact.MeanDepth

        // Top-k, top-p and the draw end at a token. Typical sampling ends at a distance, and min-p and XTC at a weight.
        float score = -INFINITY;
        if (stage != MinP && stage != XTC && !takes_best) {
            const uint64_t share = stage == Typical ? uint64_t(stages.typical) << 32 : task.random;
            const uint64_t goal = stage == TopK ? s.top_k : stage == TopP ? nucleus(sums.weight, s.top_p) : __umul64hi(sums.weight, share) + 1;
            const Bin last = kept.cross(order, stage == TopK ? Count : Cut, goal);
            if (stage == Pick) {
                report(task.job, token_of(last.keys.low), NoFault, Narrowed, sums.weight);
                return token_of(last.keys.low);
            }
            if (stage != Typical) {
                kept.keys.high = min(kept.keys.high, last.keys.high);
                sums = {stage == TopP ? last.through.cut : 0};
                continue;
            }
            score = logit_of(last.keys.low);
        }

        const Range<Key> found = kept.extent(order, score, stage == MinP ? s.min_p : stage == XTC ? nucleus(sums.weight, stages.xtc_threshold) : 0);
        if (takes_best) {
            report(task.job, token_of(found.low), NoFault, Narrowed, 0);
            return token_of(found.low);
        }
        if (stage == XTC && found.low >= found.high) continue; // there are not two choices to exclude one of
        kept.keys = stage == XTC ? Range<Key>{found.high, kept.keys.high} : found;
        scale.best = logit_of(kept.keys.low);
        sums = {};
    }
}

// finish_stages is finish for a row that narrows.
DEVICE void finish_stages(const Task& task, const Stages& stages, const Row& row, uint32_t finisher, uint32_t finishers) {
    const Job& job = task.job;
    Workspace* const workspace = job.workspace.get();
    if (finisher == 0 && threadIdx.x == 0) workspace->epoch = task.epoch + 1;

    const Scale scale = {complete_survey(row, workspace, task.epoch), stages.cut_inv_temp};
    if (const Fault fault = fault_of(scale.best)) {
        if (finisher == 0) report(job, NoToken, fault, Narrowed, 0);
        return;
    }
    measure(row, stages, scale, workspace, finisher, finishers);
    if (!last_to_arrive(&workspace->finished, finishers)) return;

    const int token = narrow(task, stages, row.vocab, scale);
    if (threadIdx.x == 0) row.remember(job.sequence, token);
}

KERNEL(Threads) sample_stages(const StagesArgs a) {
    __shared__ Task task;
    __shared__ Stages stages;
    const Stages own = a.stages[blockIdx.y];
    if (threadIdx.x == Threads - 1) stages = own;
    start(a.plain, task, &own.repeats, own.narrows());
    __syncthreads(); // every thread reads the task and the stages next
    const uint32_t finisher = arrive(&task.job.workspace->surveyed, gridDim.x, a.plain.finishers);
    if (finisher >= a.plain.finishers) return;

    const Row row = task.job.row(a.plain.vocab, task.sequence, &stages.repeats);
    if (stages.narrows()) {
        finish_stages(task, stages, row, finisher, a.plain.finishers);
    } else if (!row.sequence.greedy()) {
        finish(task, row, finisher, a.plain.finishers);
    } else if (finisher == 0) {
        take_best(task.job, row);
    }
}
