package conformance

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lockstep/lockstep/kernels"
)

// A SampleBench is one row of logits, and its settings.
type SampleBench struct {
	Name   string
	Vocab  int
	Fill   func(*rand.Rand, []float32)
	Change func(*kernels.Sampling) // from -t 0.7 -p 0.9; may be nil

	Allow     func(token int, logit float32) bool // the row's own mask; may be nil
	Generated float64                             // the share of the vocabulary that the sequence has generated, once each
	Looping   int                                 // the length of a prompt that goes round the 20 best tokens, and strays now and then
}

// benchVocab is Llama 3's.
const benchVocab = 128256

// SampleBenches returns the rows on which every sampler is measured.
func SampleBenches() []SampleBench {
	return []SampleBench{
		bench("peaked", peakedLogits),
		bench("flat", flatLogits),
		bench("level", eachOf(0)),
		bench("plateau", plateauLogits),
		bench("peaked/top-k", peakedLogits, topK(40)),
		bench("flat/top-k", flatLogits, topK(40)),
		bench("peaked/penalty", peakedLogits, repeat).after(64.0 / benchVocab),
		bench("peaked/top-5", peakedLogits, top(5)),
		bench("peaked/greedy", peakedLogits, greedy),
	}
}

// HardSampleBenches returns rows and settings that were chosen to be slow for a sampler that does not sort.
func HardSampleBenches() []SampleBench {
	allCuts := []change{topK(100_000), minP(1e-9), tempLast}
	everything := slices.Concat(allCuts, []change{repeat, top(kernels.MaxTop)})
	return []SampleBench{
		bench("two-valued", eachOf(0, 1)),
		bench("sorted", sortedLogits),
		bench("a-few-floats-apart", planted(each(nearFive), -1e30)),
		bench("of-every-size", planted(each(anyNegative), 0)),
		bench("ends-of-float32", eachOf(math.MaxFloat32, 3e38, 1e10, 0, -3e38, -math.MaxFloat32)),
		bench("with-a-NaN", planted(flatLogits, float32(math.NaN()))),
		bench("cut-between-twins", twinLogits, topP(0.5)),
		bench("cut-between-twins/penalties", twinLogits, topP(0.5), func(s *kernels.Sampling) { s.Presence = 1e-9 }).after(0.25),
		bench("ledge", ledgeLogits, minP(1e-4), tempLast),
		bench("plateau/all-cuts", plateauLogits, allCuts...),
		bench("plateau/top-64", plateauLogits, top(kernels.MaxTop)),
		bench("flat/all-cuts", flatLogits, allCuts...),
		bench("flat/top-64", flatLogits, top(kernels.MaxTop)),
		bench("flat/penalties", flatLogits, repeat).after(0.25),
		bench("flat/everything", flatLogits, everything...).after(1).allowing(func(token int, _ float32) bool { return token%9 > 0 }),
		bench("peaked/cold", peakedLogits, temperature(1e-30)),
		bench("peaked/hot", peakedLogits, temperature(1e6)),
		bench("peaked/no-cut", peakedLogits, temperature(1), topP(1)),
		bench("peaked/draw-in-the-tail", peakedLogits, temperature(3), topP(1)),
		bench("peaked/min-p", peakedLogits, topP(1), minP(0.05)),
		bench("peaked/temp-last", peakedLogits, topK(40), topP(0.95), minP(0.05), tempLast),
		bench("peaked/large-top-k", peakedLogits, topK(10_000)),
		bench("peaked/top-64", peakedLogits, top(kernels.MaxTop)),
		bench("peaked/penalties", peakedLogits, repeat).after(0.25),
		bench("peaked/half-masked", peakedLogits).allowing(func(token int, _ float32) bool { return token%2 == 0 }),
		bench("peaked/best-masked", peakedLogits).allowing(func(_ int, logit float32) bool { return logit < 5 }),
		bench("peaked/few-allowed", peakedLogits).allowing(func(token int, _ float32) bool { return token%5000 == 7 }),
	}
}

// StageSampleBenches returns a peaked and a flat row for each of DRY, top-n-sigma, typical sampling and XTC, and for all at once.
// They are at T = 1 with no other cut, unless their names say more.
func StageSampleBenches() (all []SampleBench) {
	for _, stage := range []struct {
		name    string
		changes []change
	}{
		{"dry", []change{dry}}, {"top-n-sigma", []change{sigma(1)}}, {"typical", []change{typical}}, {"xtc", []change{xtc}},
		{"all-with-top-k", []change{dry, sigma(1), topK(40), typical, topP(0.95), minP(0.05), xtc, temperature(0.8), tempLast}},
	} {
		changes := append([]change{temperature(1), topP(1)}, stage.changes...)
		for _, b := range []SampleBench{bench("peaked/"+stage.name, peakedLogits, changes...), bench("flat/"+stage.name, flatLogits, changes...)} {
			if b.Settings().DRY.Multiplier != 0 {
				b = b.looping(dryWindow)
			}
			all = append(all, b)
		}
	}
	return all
}

type change = func(*kernels.Sampling)

func temperature(t float32) change { return func(s *kernels.Sampling) { s.InvTemp = 1 / t } }
func topK(k int) change            { return func(s *kernels.Sampling) { s.TopK = k } }
func topP(p float64) change {
	return func(s *kernels.Sampling) { s.TopP = uint64(p * kernels.FullShare) }
}
func minP(p float64) change {
	return func(s *kernels.Sampling) { s.MinP = uint64(p * kernels.FullWeight) }
}
func top(n int) change             { return func(s *kernels.Sampling) { s.Top = n } }
func greedy(s *kernels.Sampling)   { s.Greedy = true }
func tempLast(s *kernels.Sampling) { s.TempLast = true }
func repeat(s *kernels.Sampling)   { s.Repeat, s.RepeatLastN = 1.1, math.MaxInt32 }

const dryWindow = 4096

func sigma(n float32) change      { return func(s *kernels.Sampling) { s.TopNSigma = n } }
func typical(s *kernels.Sampling) { s.Typical = 9 * kernels.FullShare / 10 }
func xtc(s *kernels.Sampling)     { s.XTCChance, s.XTCThreshold = kernels.FullShare, kernels.FullShare/10 }
func dry(s *kernels.Sampling) {
	s.DRY = kernels.DRY{Multiplier: 0.8, Base: 1.75, Allowed: 2, LastN: dryWindow}
}

func bench(name string, fill func(*rand.Rand, []float32), changes ...change) SampleBench {
	return SampleBench{Name: name, Vocab: benchVocab, Fill: fill, Change: func(s *kernels.Sampling) {
		for _, change := range changes {
			change(s)
		}
	}}
}

func (b SampleBench) after(generated float64) SampleBench {
	b.Generated = generated
	return b
}

func (b SampleBench) looping(tokens int) SampleBench {
	b.Looping = tokens
	return b
}

func (b SampleBench) allowing(allow func(int, float32) bool) SampleBench {
	b.Allow = allow
	return b
}

// Start puts the row on a back end, once for each sequence, and returns a function that samples them all.
// A mask that is not nil replaces the row's own.
func (b SampleBench) Start(be kernels.Backend, sequences int, mask []uint32) (step func() error, err error) {
	return startBenches(be, []SampleBench{b}, mask, make([]kernels.Result, sequences))
}

// startBenches deals rows of one length in turn to a sequence for each result.
func startBenches(be kernels.Backend, benches []SampleBench, mask []uint32, results []kernels.Result) (step func() error, err error) {
	vocab := benches[0].Vocab
	sampler, err := be.NewSampler(vocab)
	if err != nil {
		return nil, err
	}
	buffer, err := be.NewBuffer(len(benches), vocab)
	if err != nil {
		return nil, err
	}
	logits, draws := make([]float32, len(benches)*vocab), make([]kernels.Draw, len(results))
	for r, b := range benches {
		rng, row, rowMask := rand.New(rand.NewPCG(1, 2)), logits[r*vocab:][:vocab], mask
		b.Fill(rng, row)
		if mask == nil && b.Allow != nil {
			rowMask = maskOf(row, b.Allow)
		}
		s, prompt, generated := b.Settings(), b.Prompt(row), b.history(rng)
		for slot := r; slot < len(draws); slot += len(benches) {
			draws[slot], s.Sample = kernels.Draw{Row: r, Slot: slot, Mask: rowMask}, uint32(slot)
			if err := sampler.Start(slot, s, prompt, generated); err != nil {
				return nil, err
			}
		}
	}
	return func() error { return sampler.Sample(buffer, draws, results) }, be.Write(buffer, logits)
}

// Settings returns the row's.
func (b SampleBench) Settings() *kernels.Sampling {
	s := defaultSettings()
	if b.Change != nil {
		b.Change(s)
	}
	s.RepeatLastN = min(s.RepeatLastN, int(math.Ceil(b.Generated*float64(b.Vocab))))
	if s.TopK > b.Vocab { // the row has been shortened
		s.TopK = b.Vocab * 3 / 4
	}
	return s
}

// Prompt returns the tokens before a row that Fill has made.
func (b SampleBench) Prompt(logits []float32) []int32 {
	if b.Looping == 0 {
		return nil
	}
	rng, best, prompt := rand.New(rand.NewPCG(3, 4)), []int32{}, make([]int32, b.Looping)
	floor := slices.Sorted(slices.Values(logits))[max(0, len(logits)-20)]
	for token, logit := range logits {
		if logit >= floor {
			best = append(best, int32(token))
		}
	}
	for i := range prompt {
		if prompt[i] = best[i%len(best)]; i < len(prompt)-4 && rng.IntN(8) == 0 {
			prompt[i] = oneOf(rng, best...)
		}
	}
	return prompt
}

func (b SampleBench) history(rng *rand.Rand) (generated []int32) {
	for _, token := range rng.Perm(b.Vocab)[:int(math.Ceil(b.Generated*float64(b.Vocab)))] {
		generated = append(generated, int32(token))
	}
	return generated
}

func maskOf(logits []float32, allow func(int, float32) bool) []uint32 {
	mask := make([]uint32, kernels.MaskWords(len(logits)))
	for token, logit := range logits {
		if allow(token, logit) {
			mask[token/32] |= 1 << (token % 32)
		}
	}
	return mask
}

// BenchCase compares the first draws from a batch of the rows, at any length, with ref's.
func BenchCase(vocab, steps int, benches ...SampleBench) Case {
	limits := kernels.Limits{Rows: len(benches), Outputs: len(benches), Sequences: len(benches), Context: vocab + steps}
	return sampleCase(fmt.Sprintf("sampling %d chosen rows of %d logits", len(benches), vocab), limits, playBenches(vocab, steps, benches))
}

func playBenches(vocab, steps int, benches []SampleBench) func(kernels.Backend) ([]sampled, error) {
	benches = slices.Clone(benches)
	for i := range benches {
		benches[i].Vocab = vocab
	}
	return func(be kernels.Backend) (all []sampled, err error) {
		results := make([]kernels.Result, len(benches))
		sample, err := startBenches(be, benches, nil, results)
		for step := 0; step < steps && err == nil; step++ {
			err = sample()
			for i, b := range benches {
				all = append(all, sampled{fmt.Sprintf("step %d of %s", step, b.Name), fmt.Sprintf("%+v", results[i])})
			}
		}
		return all, err
	}
}
