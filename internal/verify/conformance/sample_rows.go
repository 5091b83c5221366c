package conformance

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lockstep/lockstep/kernels"
)

var minusInf, plusInf = float32(math.Inf(-1)), float32(math.Inf(1))

// flatLogits fills a row with standard normal logits. Top-p 0.9 at T = 0.7 keeps nearly half of them.
func flatLogits(rng *rand.Rand, row []float32) { each(normal)(rng, row) }

// peakedLogits fills a row as a language model does: a few likely tokens, over a Gaussian tail that is never weightless.
func peakedLogits(rng *rand.Rand, row []float32) {
	each(func(rng *rand.Rand) float32 { return 2 * normal(rng) })(rng, row)
	for rank := range 20 {
		row[rng.IntN(len(row))] = 16 - float32(2.5*math.Log(float64(1+rank)))
	}
}

func sortedLogits(rng *rand.Rand, row []float32) {
	flatLogits(rng, row)
	slices.Sort(row)
}

// plateauLogits puts one token above a plateau that holds nearly all the weight.
func plateauLogits(rng *rand.Rand, row []float32) { planted(eachOf(0), 3)(rng, row) }

// ledgeLogits has one best token and, in every 512, thirteen equal ones that min-p 1e-4 just drops at T = 1.
// That is about the longest list of heavy tokens that a GPU's short path accepts.
func ledgeLogits(rng *rand.Rand, row []float32) {
	flatLogits(rng, row)
	for part := range slices.Chunk(row, 512) {
		eachOf(20.55)(rng, part[:min(13, len(part))])
	}
	row[len(row)-1] = 30
}

// twinLogits has two best tokens, and a tail so light that only its exact weight tells whether top-p 0.5 keeps both.
func twinLogits(rng *rand.Rand, row []float32) {
	flatLogits(rng, row)
	row[0], row[len(row)-1] = 18, 18
}

// rowShapes starts with the three that the largest cases have room for.
var rowShapes = []struct {
	name string
	fill func(*rand.Rand, []float32)
}{
	{"flat", flatLogits},
	{"peaked", peakedLogits},
	{"tied", each(func(rng *rand.Rand) float32 { return float32(rng.IntN(5)) / 2 })},
	{"sorted", sortedLogits},
	{"level", eachOf(-7.25)},
	{"one above a plateau", planted(eachOf(1), 3)},
	{"a few floats apart", planted(each(nearFive), -1e30)},
	{"zeros and denormals", eachOf(0, math.Float32frombits(1<<31), 1e-45, -1e-45, 3e-45, 1e-39)},
	{"of every size", planted(each(anyNegative), 0)},
	{"at the ends of float32", eachOf(math.MaxFloat32, 3e38, 1e10, 0, -3e38, -math.MaxFloat32)},
	{"far apart", each(func(rng *rand.Rand) float32 { return 100 * normal(rng) })},
	{"mostly -Inf", eachOf(minusInf, minusInf, minusInf, minusInf, minusInf, minusInf, 1, 2.5)},
	{"all -Inf", eachOf(minusInf)},
	{"with a NaN", planted(flatLogits, math.Float32frombits(0xffc00001))},
	{"with +Inf", planted(flatLogits, plusInf)},
}

func normal(rng *rand.Rand) float32 { return float32(rng.NormFloat64()) }

func nearFive(rng *rand.Rand) float32 { return 5 + float32(rng.IntN(300))/(1<<21) }

func anyNegative(rng *rand.Rand) float32 { return -math.Float32frombits(rng.Uint32N(0x7f000000)) }

func oneOf[T any](rng *rand.Rand, values ...T) T { return values[rng.IntN(len(values))] }

func each(logit func(*rand.Rand) float32) func(*rand.Rand, []float32) {
	return func(rng *rand.Rand, row []float32) {
		for i := range row {
			row[i] = logit(rng)
		}
	}
}

func eachOf(logits ...float32) func(*rand.Rand, []float32) {
	return each(func(rng *rand.Rand) float32 { return oneOf(rng, logits...) })
}

func planted(fill func(*rand.Rand, []float32), logit float32) func(*rand.Rand, []float32) {
	return func(rng *rand.Rand, row []float32) {
		fill(rng, row)
		row[rng.IntN(len(row))] = logit
	}
}

// likelyTokens returns tokens for bias and penalties to act on, with the best and the last among them.
func likelyTokens(rng *rand.Rand, row []float32) []int32 {
	tokens := []int32{int32(max(0, slices.Index(row, slices.Max(row)))), int32(len(row) - 1)}
	for range oneOf(rng, 3, 2*longestHistory) {
		tokens = append(tokens, rng.Int32N(int32(len(row))))
	}
	return tokens
}

func randomHistory(rng *rand.Rand, likely []int32) []int32 {
	history := make([]int32, oneOf(rng, 0, 0, 1, 5, longestHistory))
	for i := range history {
		history[i] = oneOf(rng, likely...)
	}
	return history
}

// defaultSettings is -t 0.7 -p 0.9.
func defaultSettings() *kernels.Sampling {
	return &kernels.Sampling{Repeat: 1, InvTemp: 1 / 0.7, TopP: 9 * kernels.FullShare / 10}
}

// randomSettings leaves each stage off about half the time.
func randomSettings(rng *rand.Rand, vocab int, likely []int32) *kernels.Sampling {
	s := &kernels.Sampling{
		Repeat:   1,
		Greedy:   rng.IntN(8) == 0,
		InvTemp:  oneOf[float32](rng, 1/0.7, 1/0.7, 1/0.7, 1, 1, 0.4, 8, 1e-6, 3e38),
		TempLast: rng.IntN(3) == 0,
		TopK:     oneOf(rng, 0, 0, 0, 0, 1, min(40, vocab), 1+rng.IntN(vocab), vocab),
		TopP:     uint64(oneOf(rng, 1, 1, 1, 0.9, 0.9, 0.5, rng.Float64(), 1-1e-10, 0) * kernels.FullShare),
		MinP:     uint64(oneOf(rng, 0, 0, 0, 0, 0, 0.05, rng.Float64(), 1e-12, 1) * kernels.FullWeight),
		Seed:     rng.Uint64(),
		Sample:   oneOf(rng, 0, rng.Uint32()),
		Top:      min(vocab, oneOf(rng, 0, 0, 0, 1, 5, kernels.MaxTop)),
	}
	s.LogProb = s.Seed%3 == 0
	if rng.IntN(2) == 0 {
		s.Repeat, s.RepeatLastN = oneOf[float32](rng, 1, 1.1, 3, 0.7), oneOf(rng, 0, 1, 2, 64, 2*longestHistory)
		s.Frequency, s.Presence = oneOf[float32](rng, 0, 0.3, -0.1), oneOf[float32](rng, 0, 1.7, -0.6)
	}
	if s.Seed%2 == 0 {
		randomStages(rand.New(rand.NewPCG(s.Seed, 0)), s, likely)
	}
	if s.Seed%11 == 0 {
		s.Process = process
	}
	if rng.IntN(3) == 0 {
		for _, token := range slices.Compact(slices.Sorted(slices.Values(likely[:4]))) {
			s.Bias = append(s.Bias, kernels.Bias{Token: token, Value: oneOf(rng, minusInf, 0, 3*normal(rng), normal(rng))})
		}
	}
	return s
}

// randomStages turns on each of DRY, top-n-sigma, typical sampling and XTC about half the time.
func randomStages(rng *rand.Rand, s *kernels.Sampling, likely []int32) {
	s.TopNSigma = oneOf(rng, 0, 0, 0, 0, 1, 2.5, 4*rng.Float32(), 1e6)
	s.Typical = oneOf[uint64](rng, 0, 0, 0, 0, 1, kernels.FullShare/5, 1+rng.Uint64N(kernels.FullShare-1), kernels.FullShare-1)
	s.XTCChance = oneOf[uint64](rng, 0, 0, kernels.FullShare/2, kernels.FullShare)
	s.XTCThreshold = uint64(oneOf(rng, 0, 1e-4, 0.01, 0.1, rng.Float64()/2, 0.5) * kernels.FullShare)
	if rng.IntN(2) == 0 {
		return
	}
	s.DRY = kernels.DRY{
		Multiplier: oneOf[float32](rng, 0.8, 5, 1e6), Base: oneOf[float32](rng, 1, 1.75, 1e6),
		Allowed: oneOf(rng, 0, 1, 1, 2), LastN: oneOf(rng, 0, 3, 64, 2*longestHistory),
	}
	for _, head := range slices.Sorted(slices.Values(likely[2 : 2+rng.IntN(4)])) {
		s.DRY.Breakers = append(s.DRY.Breakers, kernels.Breaker{Head: head, Tail: likely[:rng.IntN(3)]})
	}
}

// process is a stage on the host that depends on all that it is given, and tries to bring back a token that may be masked.
func process(logits []float32, prompt, generated []int32) {
	best, hash := slices.Index(logits, slices.Max(logits)), uint32(len(prompt))
	for _, token := range slices.Concat(prompt, generated) {
		hash = 31*hash + uint32(token)
	}
	if best >= 0 {
		logits[hash%uint32(len(logits))] = logits[best]
	}
}

// randomMask is nil, or allows half the tokens, or a few. It may have bits past the vocabulary.
func randomMask(rng *rand.Rand, vocab int) []uint32 {
	kind := rng.IntN(5)
	if kind > 1 {
		return nil
	}
	mask := make([]uint32, kernels.MaskWords(vocab))
	for i := range mask {
		if kind == 0 || rng.IntN(len(mask)) < 2 {
			mask[i] = rng.Uint32()
		}
	}
	return mask
}
