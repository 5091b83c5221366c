package sampler_test

import (
	"math"
	"math/rand/v2"
	"sort"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/sampler"
)

// textbook returns each token's probability, in float64 and with none of the product's code.
func textbook(c sampler.Config, logits []float32) []float64 {
	softmax := func(tokens []int, temperature float64) []float64 {
		p, total := make([]float64, len(logits)), 0.0
		for _, token := range tokens {
			p[token] = math.Exp(float64(logits[token]) / temperature)
			total += p[token]
		}
		for token := range p {
			p[token] /= total
		}
		return p
	}
	kept := make([]int, len(logits))
	for token := range kept {
		kept[token] = token
	}
	sort.SliceStable(kept, func(i, j int) bool { return logits[kept[i]] > logits[kept[j]] })
	if c.TopK > 0 {
		kept = kept[:c.TopK]
	}
	p := softmax(kept, c.Temperature)
	if c.TempLast {
		p = softmax(kept, 1)
	}
	n := 0
	for sum := 0.0; n < len(kept) && sum < c.TopP && p[kept[n]] >= c.MinP*p[kept[0]]; n++ {
		sum += p[kept[n]]
	}
	return softmax(kept[:n], c.Temperature)
}

// misfit returns Pearson's chi-square as a standard normal score, by Wilson and Hilferty's cube root.
// Cells that expect fewer than five are pooled, and a token that should never be drawn gives +Inf.
func misfit(counts []int, p []float64) float64 {
	draws := 0
	for _, count := range counts {
		draws += count
	}
	var chiSquare, cells, seen, expected float64
	for token, count := range counts {
		if p[token] == 0 && count > 0 {
			return math.Inf(1)
		}
		seen, expected = seen+float64(count), expected+p[token]*float64(draws)
		if expected >= 5 {
			chiSquare += (seen - expected) * (seen - expected) / expected
			cells, seen, expected = cells+1, 0, 0
		}
	}
	variance := 2 / (9 * (cells - 1))
	return (math.Cbrt(chiSquare/(cells-1)) - (1 - variance)) / math.Sqrt(variance)
}

// A fair sampler scores above misfitLimit about once in 30,000 seeds.
const misfitLimit = 4

func gaussian(n int) []float32 {
	rng, logits := rand.New(rand.NewPCG(3, 4)), make([]float32, n)
	for i := range logits {
		logits[i] = float32(rng.NormFloat64())
	}
	return logits
}

func count(vocab, draws int, draw func() int32) []int {
	counts := make([]int, vocab)
	for range draws {
		counts[draw()]++
	}
	return counts
}

func drawer(t *testing.T, c sampler.Config, logits []float32) func() int32 {
	s, err := sampler.New(c, len(logits), nil)
	require.NoError(t, err)
	return func() int32 {
		token, err := s.Sample(logits, nil)
		require.NoError(t, err)
		return token
	}
}

func TestFrequenciesFitTheTextbook(t *testing.T) {
	logits := gaussian(40)
	onEveryDevice(t, func(t *testing.T, b *bench) {
		configs, draws := []sampler.Config{
			{Temperature: 0.7, TopP: 0.9},
			{Temperature: 1, TopP: 1},
			{Temperature: 1.5, TopP: 0.8, TopK: 20},
			{Temperature: 0.5, TopP: 0.95, MinP: 0.1, TempLast: true},
		}, 20000
		if b.Name() == "emu" { // which is slow, and is held to ref token for token elsewhere
			configs, draws = configs[:1], 500
		}
		for _, c := range configs {
			step := b.start(t, request{Config: c, logits: logits}, 1)
			counts := count(len(logits), draws, func() int32 { return step()[0].Token })
			assert.Less(t, misfit(counts, textbook(c, logits)), float64(misfitLimit), "%+v", c)
		}
	})
}

func TestTheSameTestFailsAPlantedBias(t *testing.T) {
	logits, c := gaussian(40), sampler.Defaults()
	score := func(draw func() int32) float64 { return misfit(count(len(logits), 20000, draw), textbook(c, logits)) }
	fair, best := drawer(t, c, logits), drawer(t, sampler.Config{}, logits)
	require.Less(t, score(fair), float64(misfitLimit))

	calls := 0
	for name, draw := range map[string]func() int32{
		"a temperature of 0.66": drawer(t, sampler.Config{Temperature: 0.66, TopP: 0.9}, logits),
		"a top-p of 0.88":       drawer(t, sampler.Config{Temperature: 0.7, TopP: 0.88}, logits),
		"a top-p of 0.92":       drawer(t, sampler.Config{Temperature: 0.7, TopP: 0.92}, logits),
		"the best token once in 25 draws": func() int32 {
			if calls++; calls%25 == 0 {
				return best()
			}
			return fair()
		},
	} {
		assert.Greater(t, score(draw), float64(misfitLimit), name)
	}
}

// Two draws are independent if their pair fits the product of their probabilities.
func TestDrawsAreIndependent(t *testing.T) {
	const vocab, draws = 6, 10000
	r, b := uncut(gaussian(vocab)...), openBench(t, "ref")
	p, pairs := textbook(r.Config, r.logits), []float64{}
	for _, first := range p {
		for _, second := range p {
			pairs = append(pairs, first*second)
		}
	}
	seeded := func(seed uint64) func() int32 {
		return drawer(t, sampler.Config{Temperature: 1, TopP: 1, Seed: seed}, r.logits)
	}
	step, one, seven, eight := b.start(t, r, 4), seeded(1), seeded(7), seeded(8)
	for name, pair := range map[string]func() int32{
		"steps":   func() int32 { return one()*vocab + one() },
		"seeds":   func() int32 { return seven()*vocab + eight() },
		"samples": func() int32 { four := step(); return four[0].Token*vocab + four[3].Token },
	} {
		assert.Less(t, misfit(count(vocab*vocab, draws, pair), pairs), float64(misfitLimit), name)
	}
}
