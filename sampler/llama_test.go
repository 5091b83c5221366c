package sampler_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/bench/ggml"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cpu"
	"github.com/lockstep/lockstep/sampler"
	"github.com/lockstep/lockstep/tokenizer"
)

func openLlama(t testing.TB) *ggml.Device {
	dir := os.Getenv("LOCKSTEP_GGML")
	if dir == "" {
		t.Skip("needs llama.cpp: set LOCKSTEP_GGML to a folder of its shared libraries")
	}
	d, err := ggml.Open(dir, "cpu", 1)
	require.NoError(t, err)
	t.Cleanup(d.Close)
	return d
}

// llamaKeeps returns the logits that llama.cpp's chain leaves. The model has the vocabulary of the breakers, if there are any.
func llamaKeeps(t *testing.T, d *ggml.Device, c sampler.Config, in sampler.Input, model string) map[int32]float32 {
	chain, err := ggml.Stages{
		DRYMultiplier: float32(c.DRYMultiplier), DRYBase: float32(c.DRYBase), DRYAllowed: int32(c.DRYAllowedLength),
		DRYLastN: int32(c.DRYPenaltyLastN), DRYBreakers: c.DRYSequenceBreakers, Model: model,
		TopNSigma: float32(c.TopNSigma), TopK: int32(c.TopK), Typical: float32(c.Typical), TopP: float32(c.TopP), MinP: float32(c.MinP),
		XTCProbability: float32(c.XTCProbability), XTCThreshold: float32(c.XTCThreshold), Temperature: float32(c.Temperature),
		History: slices.Concat(in.Prompt, in.Generated),
	}.Start(d, in.Logits)
	require.NoError(t, err)
	defer chain.Close()
	kept, err := chain.Kept()
	require.NoError(t, err)
	return kept
}

// weKeep returns the tokens that may be drawn, in order of id.
func weKeep(t *testing.T, c sampler.Config, in sampler.Input) []int32 {
	e, err := sampler.Explain(c, in)
	require.NoError(t, err)
	last := e.Stages[len(e.Stages)-1]
	return slices.Sorted(slices.Values(e.Ranked[last.First:len(last.P)]))
}

func uncutLikeLlama() sampler.Config {
	c := sampler.Defaults()
	c.Temperature, c.TopP, c.TempLast, c.DRYSequenceBreakers = 1, 1, true, nil
	return c
}

// nearATie reports whether a slight change to the cuts changes what they keep.
func nearATie(t *testing.T, c sampler.Config, in sampler.Input) bool {
	kept := weKeep(t, c, in)
	return slices.ContainsFunc([]float64{1 - 1e-4, 1 + 1e-4}, func(factor float64) bool {
		near := c
		for _, setting := range []*float64{&near.TopNSigma, &near.Typical, &near.TopP, &near.MinP, &near.XTCThreshold} {
			if math.Abs(*setting) != 1 {
				*setting *= factor
			}
		}
		return !slices.Equal(kept, weKeep(t, near, in))
	})
}

func TestEachCutKeepsWhatLlamaCppKeeps(t *testing.T) {
	type change = func(*rand.Rand, *sampler.Config)
	sigma := func(rng *rand.Rand, c *sampler.Config) { c.TopNSigma = 0.2 + 3*rng.Float64() }
	typical := func(rng *rand.Rand, c *sampler.Config) { c.Typical = 0.05 + 0.9*rng.Float64() }
	xtc := func(rng *rand.Rand, c *sampler.Config) { c.XTCProbability, c.XTCThreshold = 1, 0.01+0.1*rng.Float64() }
	older := func(rng *rand.Rand, c *sampler.Config) {
		c.TopK, c.TopP, c.MinP, c.Temperature = 5+rng.IntN(60), 0.7+0.29*rng.Float64(), 0.1*rng.Float64(), float64(rng.IntN(3))/2
	}
	for name, changes := range map[string][]change{
		"top-n-sigma": {sigma}, "typical": {typical}, "xtc": {xtc},
		// With top-n-sigma's -Inf in its list, llama.cpp's entropy is NaN, so those two are not compared together.
		"top-n-sigma with the others": {sigma, xtc, older}, "typical with the others": {typical, xtc, older},
	} {
		t.Run(name, func(t *testing.T) {
			const rows = 100
			d, rng, compared, cut := openLlama(t), rand.New(rand.NewPCG(5, 6)), 0, 0
			for range rows {
				c, in, spread := uncutLikeLlama(), sampler.Input{Logits: make([]float32, 2+rng.IntN(400))}, 0.5+2.5*rng.Float64()
				for i := range in.Logits {
					in.Logits[i] = float32(spread*rng.NormFloat64() - 4)
				}
				for _, change := range changes {
					change(rng, &c)
				}
				if nearATie(t, c, in) {
					continue
				}
				kept := weKeep(t, c, in)
				require.Equal(t, slices.Sorted(maps.Keys(llamaKeeps(t, d, c, in, ""))), kept, "%+v", c)
				if compared++; len(kept) < len(in.Logits) {
					cut++
				}
			}
			assert.Greater(t, compared, rows*8/10)
			assert.Greater(t, cut, rows/3)
		})
	}
}

func TestDRYTakesWhatLlamaCppTakes(t *testing.T) {
	d, rng, contents := openLlama(t), rand.New(rand.NewPCG(7, 8)), testmodel.Tiny.Build()
	model := contents.File(t)
	words, err := tokenizer.New(contents.Metadata)
	require.NoError(t, err)
	// Some of the vocabulary's pieces hold a breaker, and some end with the start of one.
	phrases, breakers := []string{"ab", "12", "aE", "Db", "xyz", "xyz", "xyzw", "?\n", `":`, "b c"}, []string{"\n", ":", `"`, "b c", "Ex", "2"}

	const rows = 150
	penalized := 0
	for range rows {
		c, text := uncutLikeLlama(), ""
		c.DRYMultiplier, c.DRYBase, c.DRYAllowedLength, c.DRYPenaltyLastN = 0.1+rng.Float64(), 1+rng.Float64(), rng.IntN(4), 1+rng.IntN(200)
		c.Tokenizer, c.DRYSequenceBreakers = words, breakers[rng.IntN(len(breakers)):]
		for range 60 {
			text += phrases[rng.IntN(len(phrases))]
		}
		tokens := words.Encode(text+text[:rng.IntN(12)], tokenizer.Options{})
		in := sampler.Input{Logits: make([]float32, words.Size()), Prompt: tokens[:20], Generated: tokens[20:]}

		e, err := sampler.Explain(c, in)
		require.NoError(t, err)
		for token, logit := range llamaKeeps(t, d, c, in, model) {
			require.InDelta(t, logit, e.Logits[token], -1e-6*float64(logit), "token %d after %v with %+v", token, tokens, c)
		}
		if slices.Min(e.Logits) < 0 {
			penalized++
		}
	}
	assert.Greater(t, penalized, rows/3)
}

// BenchmarkStages draws from 128,256 logits on one thread, with the CPU's sampler and then with llama.cpp's. Each draw of ours adds a
// token to the history and llama.cpp's do not, so ours starts its sequence again each time, and pays for that.
func BenchmarkStages(b *testing.B) {
	for _, row := range conformance.StageSampleBenches() {
		logits, s := make([]float32, row.Vocab), row.Settings()
		row.Fill(rand.New(rand.NewPCG(1, 2)), logits)
		prompt := row.Prompt(logits)
		b.Run(row.Name+"/lockstep", func(b *testing.B) { timeOurs(b, s, logits, prompt) })
		b.Run(row.Name+"/llama.cpp", func(b *testing.B) { timeLlama(b, s, logits, prompt) })
	}
}

func timeOurs(b *testing.B, s *kernels.Sampling, logits []float32, prompt []int32) {
	be, err := cpu.New(kernels.Limits{Rows: 1, Outputs: 1, Sequences: 1, Context: len(prompt) + 1}, cpu.Options{Threads: 1})
	require.NoError(b, err)
	defer be.Close()
	kernel, err := be.NewSampler(len(logits))
	require.NoError(b, err)
	buffer, err := be.NewBuffer(1, len(logits))
	require.NoError(b, err)
	require.NoError(b, be.Write(buffer, logits))
	draws, results := make([]kernels.Draw, 1), make([]kernels.Result, 1)
	for b.Loop() {
		s.Seed++
		if kernel.Start(0, s, prompt, nil) != nil || kernel.Sample(buffer, draws, results) != nil || results[0].Fault != kernels.NoFault {
			b.Fatal("the draw failed")
		}
	}
}

func timeLlama(b *testing.B, s *kernels.Sampling, logits []float32, prompt []int32) {
	share := func(n uint64) float32 { return float32(n) / kernels.FullShare }
	stages := ggml.Stages{
		DRYMultiplier: s.DRY.Multiplier, DRYBase: s.DRY.Base, DRYAllowed: int32(s.DRY.Allowed), DRYLastN: int32(s.DRY.LastN), History: prompt,
		TopNSigma: s.TopNSigma, TopK: int32(s.TopK), Typical: 1, TopP: share(s.TopP), MinP: float32(s.MinP) / kernels.FullWeight,
		XTCProbability: share(s.XTCChance), XTCThreshold: share(s.XTCThreshold), Temperature: 1 / s.InvTemp,
	}
	if s.Typical > 0 {
		stages.Typical = share(s.Typical)
	}
	chain, err := stages.Start(openLlama(b), logits)
	require.NoError(b, err)
	defer chain.Close()
	for b.Loop() {
		if err := chain.Run(1); err != nil {
			b.Fatal(err)
		}
	}
}
