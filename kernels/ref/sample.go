package ref

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

var minusInf = float32(math.Inf(-1))

// sequence is all that the sampler knows of one sequence.
type sequence struct {
	kernels.Sampling
	Prompt, Generated []int32
}

type sampler struct {
	base.Seal
	slots []sequence
}

// NewSampler implements [kernels.Backend].
func (b *backend) NewSampler(int) (kernels.Sampler, error) {
	return &sampler{slots: make([]sequence, b.limits.Sequences)}, nil
}

// Check refuses nothing: a stage is what this package says it is.
func (*sampler) Check(*kernels.Sampling) error { return nil }

func (r *sampler) Start(slot int, s *kernels.Sampling, prompt, generated []int32) error {
	r.slots[slot] = sequence{*s, slices.Clone(prompt), slices.Clone(generated)}
	r.slots[slot].Bias = slices.Clone(s.Bias)
	return nil
}

func (r *sampler) Sample(logits kernels.Buffer, draws []kernels.Draw, results []kernels.Result) error {
	for i, d := range draws {
		if i > 0 && base.Missed(d.Draft, results[i-1].Token) {
			results[i] = kernels.Result{Token: kernels.NoToken, Fault: kernels.WrongDraft}
			continue
		}
		seq, raw := &r.slots[d.Slot], row(logits, d.Row)
		stages, fault := r.Truncate(d.Slot, raw, d.Mask)
		if fault != kernels.NoFault {
			results[i] = kernels.Result{Token: kernels.NoToken, Fault: fault}
			continue
		}
		results[i] = kernels.Result{Token: stages.Ranked[stages.Drawn.First], Top: top(raw, seq.Top)}
		if !seq.Greedy {
			results[i].Token, results[i].Mass = draw(stages, exact.Random(seq.Seed, seq.Sample, len(seq.Generated))), sum(stages.Drawn.Weights)
		}
		if seq.LogProb {
			results[i].LogProb = logProb(raw, results[i].Token)
		}
		seq.Generated = append(seq.Generated, results[i].Token)
	}
	return nil
}

func (*sampler) Score(logits kernels.Buffer, given []kernels.Given, results []kernels.Result) error {
	for i, g := range given {
		switch raw := row(logits, g.Row); {
		case slices.ContainsFunc(raw, faulty):
			results[i] = kernels.Result{Token: kernels.NoToken, Fault: kernels.NotFinite}
		case slices.Max(raw) == minusInf:
			results[i] = kernels.Result{Token: kernels.NoToken, Fault: kernels.NoneLeft}
		default:
			results[i] = kernels.Result{Token: g.Token, Top: top(raw, g.Top), LogProb: logProb(raw, g.Token)}
		}
	}
	return nil
}

// logProb is the log-softmax of the raw logits, at one token.
func logProb(raw []float32, token int32) float32 {
	if slices.ContainsFunc(raw, faulty) {
		return float32(math.NaN())
	}
	best, total := slices.Max(raw), uint64(0)
	for _, logit := range raw {
		total += exact.Weight(logit, best, 1)
	}
	return exact.LogProb(raw[token]+0, best+0, total) // -0 becomes +0
}

// Truncate does everything but the draw: it ranks the tokens, weighs them, and applies each cut.
// Package sampler explains a draw with it.
func (r *sampler) Truncate(slot int, raw []float32, mask []uint32) (base.Stages, kernels.Fault) {
	seq := &r.slots[slot]
	s := base.Stages{Logits: seq.adjust(raw, mask)}
	if slices.ContainsFunc(s.Logits, faulty) {
		return s, kernels.NotFinite
	}
	if s.Ranked = rank(s.Logits); len(s.Ranked) == 0 {
		return s, kernels.NoneLeft
	}
	if seq.TakesBest() {
		s.Drawn.Weights = []uint64{kernels.FullWeight}
		return s, kernels.NoFault
	}

	first, c := 0, candidates{logits: logitsOf(s.Logits, s.Ranked)}
	c.weights = weigh(c.logits, seq.CutInvTemp())
	s.All.Weights = c.weights
	for _, cut := range cuts {
		from, to := cut.keep(seq, c)
		first, c = first+from, candidates{c.logits[from:to], c.weights[from:to]}
		if from > 0 { // another token is the best now
			c.weights = weigh(c.logits, seq.CutInvTemp())
		}
		s.Cuts = append(s.Cuts, base.Kept{Name: cut.name, First: first, Weights: c.weights})
	}
	s.Drawn = base.Kept{First: first, Weights: []uint64{kernels.FullWeight}}
	if !seq.Greedy {
		s.Drawn.Weights = weigh(c.logits, seq.InvTemp)
	}
	return s, kernels.NoFault
}

// draw lays the kept weights end to end, and returns the token that lies random/2^64 of the way along them.
func draw(s base.Stages, random uint64) int32 {
	point, _ := bits.Mul64(random, sum(s.Drawn.Weights))
	return s.Ranked[s.Drawn.First+reach(s.Drawn.Weights, point+1)]
}

// adjust returns the logits after bias, penalties, mask and any stage of the program's own.
func (seq *sequence) adjust(raw []float32, mask []uint32) []float32 {
	z := slices.Clone(raw)
	for _, b := range seq.Bias {
		z[b.Token] += b.Value
	}
	if seq.Penalized() {
		seq.penalize(z)
	}
	if seq.DRY.Multiplier != 0 {
		dry(z, &seq.DRY, slices.Concat(seq.Prompt, seq.Generated))
	}
	applyMask(z, mask)
	if seq.Process != nil {
		seq.Process(z, seq.Prompt, seq.Generated)
		applyMask(z, mask)
	}
	return z
}

func applyMask(z []float32, mask []uint32) {
	for token := range z {
		if mask != nil && mask[token/32]>>(token%32)&1 == 0 {
			z[token] = minusInf
		}
	}
}

func (seq *sequence) penalize(z []float32) {
	history := slices.Concat(seq.Prompt, seq.Generated)
	for token := range tally(history[max(0, len(history)-seq.RepeatLastN):]) {
		if z[token] > 0 {
			z[token] /= seq.Repeat
		} else {
			z[token] = float32(z[token] * seq.Repeat)
		}
	}
	for token, count := range tally(seq.Generated) {
		z[token] -= exact.FMA(float32(count), seq.Frequency, seq.Presence)
	}
}

// top returns the n best raw logits. A NaN or +Inf, which a mask may excuse, leaves them all without a probability.
func top(raw []float32, n int) []kernels.Candidate {
	if n == 0 || slices.ContainsFunc(raw, faulty) {
		return nil
	}
	ranked := rank(raw)
	total := sum(weigh(logitsOf(raw, ranked), 1))
	var best []kernels.Candidate
	for _, token := range ranked[:min(n, len(ranked))] {
		logit := raw[token] + 0 // -0 becomes +0
		logProb := exact.LogProb(logit, raw[ranked[0]]+0, total)
		best = append(best, kernels.Candidate{Token: token, Logit: logit, LogProb: logProb})
	}
	return best
}

// rank returns the tokens above -Inf: the largest first, and the lowest id first among equals.
func rank(z []float32) []int32 {
	tokens := make([]int32, 0, len(z))
	for token, logit := range z {
		if logit > minusInf {
			tokens = append(tokens, int32(token))
		}
	}
	slices.SortFunc(tokens, func(a, b int32) int { return cmp.Or(cmp.Compare(z[b], z[a]), cmp.Compare(a, b)) })
	return tokens
}

func logitsOf(z []float32, tokens []int32) []float32 {
	logits := make([]float32, len(tokens))
	for i, token := range tokens {
		logits[i] = z[token]
	}
	return logits
}

// weigh takes logits in rank order.
func weigh(logits []float32, invTemp float32) []uint64 {
	weights := make([]uint64, len(logits))
	for i, logit := range logits {
		weights[i] = exact.Weight(logit, logits[0], invTemp)
	}
	return weights
}

// reach returns the first index at which the running sum of weights is at least goal, which is at most their total.
func reach(weights []uint64, goal uint64) int {
	i := 0
	for running := weights[0]; running < goal; running += weights[i] {
		i++
	}
	return i
}

func sum(weights []uint64) (total uint64) {
	for _, w := range weights {
		total += w
	}
	return total
}

func tally(tokens []int32) map[int32]int {
	counts := map[int32]int{}
	for _, token := range tokens {
		counts[token]++
	}
	return counts
}

// faulty reports whether a logit is NaN or +Inf.
func faulty(logit float32) bool { return !(logit <= math.MaxFloat32) }
