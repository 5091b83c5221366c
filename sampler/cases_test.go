package sampler_test

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/internal/setting/settingtest"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/sampler"
)

// The first draw under these seeds starts with 26 zero bits, or 26 ones. It takes the first or the last kept token.
const firstKept, lastKept = 10710051, 34408659

func TestTheSeedsAreExtreme(t *testing.T) {
	assert.Zero(t, exact.Random(firstKept, 0, 0)>>38)
	assert.Zero(t, ^exact.Random(lastKept, 0, 0)>>38)
}

// uncut is T = 1 with every cut off, and a seed that takes the last kept token.
func uncut(logits ...float32) request {
	return request{Config: sampler.Config{Temperature: 1, TopP: 1, Seed: lastKept}, logits: logits}
}

func (r request) with(change func(*request)) request {
	change(&r)
	return r
}

func allow(bits uint32) func(*request) { return func(r *request) { r.mask = []uint32{bits} } }

func (r request) cut(temperature, topP float64) request {
	r.Temperature, r.TopP = temperature, topP
	return r
}

func TestSoftmax(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, b *bench) {
		for temperature, want := range map[float64][]float64{
			1: {.659, .242, .099}, 0.5: {.864, .117, .019}, 2: {.502, .304, .194},
		} {
			// The mass that top-k leaves is the running sum of the weights.
			r, sums := uncut(2, 1, 0.1).cut(temperature, 1), []float64{0}
			for r.TopK = 1; r.TopK <= 3; r.TopK++ {
				sums = append(sums, float64(b.draw(t, r).Mass))
			}
			for token, p := range want {
				assert.InDelta(t, p, (sums[token+1]-sums[token])/sums[3], 5e-4, "token %d at T = %g", token, temperature)
			}
		}
	})
}

func TestLastKeptToken(t *testing.T) {
	equal := func(n int) request { return uncut(slices.Repeat([]float32{1.5}, n)...) }
	onEveryDevice(t, func(t *testing.T, b *bench) {
		for name, c := range map[string]struct {
			request
			want int32
		}{
			"top-p 0.9 keeps three":       {uncut(2, 1, 0.5, -3).cut(1, 0.9), 2},
			"top-p 0.7 keeps two":         {uncut(2, 1, 0.5, -3).cut(1, 0.7), 1},
			"temperature before top-p":    {uncut(2, 0, -1).cut(0.7, 0.9), 0},
			"top-p 1e-8 keeps the best":   {uncut(1, 2, 1.9).cut(1, 1e-8), 1},
			"top-p 0 keeps the best":      {uncut(1, 2, 1.9).cut(1, 0), 1},
			"half of four equals":         {equal(4).cut(1, 0.5), 1},
			"0.8 of ten equals":           {equal(10).cut(1, 0.8), 7},
			"no cap on a flat nucleus":    {equal(10000).cut(1, 0.9), 8999},
			"-Inf is never drawn":         {uncut(1, -inf, 3), 0},
			"nor is a weight of zero":     {uncut(0, -16, -100), 1},
			"top-p is of what top-k left": {equal(10).cut(1, 0.5).with(func(r *request) { r.TopK = 4 }), 1},
			"the mask comes before a cut": {uncut(9, 1, 1, 1).cut(1, 0.5).with(allow(0b1110)), 2},
			"a mask excuses a NaN":        {uncut(1, nan, 3).with(allow(0b101)), 0},
			"greedy takes the lowest id":  {uncut(1, 3, 3).cut(0, 1), 1},
			"1/T overflows: greedy":       {uncut(1, 3, 3).cut(1e-40, 1), 1},
			"-0 ties with +0":             {uncut(-1, float32(math.Copysign(0, -1)), 0).cut(0, 1), 1},
		} {
			assert.Equal(t, c.want, b.draw(t, c.request).Token, name)
		}
	})
}

func TestEverySettingChangesTheToken(t *testing.T) {
	greedy := func(prompt, generated []int32, logits ...float32) request {
		return request{Config: sampler.Config{RepeatLastN: 64}, logits: logits, prompt: prompt, generated: generated}
	}
	zero, one := []int32{0}, []int32{1}
	repeat := func(r *request) { r.RepeatPenalty = 2 }
	lastN := func(n int) func(*request) { return func(r *request) { r.RepeatLastN = n } }
	penalty := func(frequency, presence float64) func(*request) {
		return func(r *request) { r.FrequencyPenalty, r.PresencePenalty = frequency, presence }
	}
	bias := func(b float64) func(*request) { return func(r *request) { r.LogitBias = map[int32]float64{0: b} } }
	first := uncut(3, 2, 1).with(func(r *request) { r.Seed = firstKept }) // 0.665, 0.245 and 0.090
	xtc := func(threshold float64) func(*request) {
		return func(r *request) { r.XTCProbability, r.XTCThreshold = 1, threshold }
	}
	loop := greedy([]int32{0, 1, 2}, []int32{0, 1}, 0, 0, 2, 1.5) // token 2 would extend a repeat of two
	dry := func(multiplier, base float64, allowed, lastN int, breakers ...string) func(*request) {
		return func(r *request) {
			r.DRYMultiplier, r.DRYBase, r.DRYAllowedLength, r.DRYPenaltyLastN, r.DRYSequenceBreakers = multiplier, base, allowed, lastN, breakers
		}
	}
	dried := loop.with(dry(0.8, 1.75, 2, 64))
	cases := map[string]struct {
		request
		change        func(*request)
		before, after int32
	}{
		"temperature": {uncut(0, -20), func(r *request) { r.Temperature = 2 }, 0, 1}, // e^-20 is below 2^-26
		"top-k":       {uncut(3, 2, 1), func(r *request) { r.TopK = 2 }, 2, 1},
		"top-p":       {uncut(3, 2, 1), func(r *request) { r.TopP = 0.8 }, 2, 1},
		"min-p":       {uncut(3, 2, 1), func(r *request) { r.MinP = 0.2 }, 2, 1},
		"temp-last":   {uncut(2, 0, -1).cut(0.7, 0.9), func(r *request) { r.TempLast = true }, 0, 1},
		"seed":        {uncut(-100, 2, 3, 1), func(r *request) { r.Seed = firstKept }, 3, 2},
		"mask":        {greedy(nil, nil, 2, 1), allow(0b10), 0, 1},
		"bias":        {greedy(nil, nil, 1, 2), bias(1.5), 1, 0},
		"ban":         {greedy(nil, nil, 1e30, 2), bias(math.Inf(-1)), 0, 1},

		"repeat in the prompt":       {greedy(zero, nil, 2, 1.5), repeat, 0, 1},
		"repeat in the output":       {greedy(nil, zero, 2, 1.5), repeat, 0, 1},
		"repeat of a negative logit": {greedy(zero, nil, -1, -1.5), repeat, 0, 1},
		"repeat only once":           {greedy([]int32{0, 0}, nil, 4, 1.5), repeat, 0, 0},
		"repeat after bias":          {greedy(zero, nil, 0, 1.5).with(bias(2)), repeat, 0, 1},
		"repeat-last-n":              {greedy(zero, one, 2, 0, 1.5).with(repeat), lastN(1), 2, 0},
		"repeat-last-n 0":            {greedy(zero, nil, 2, 1.5).with(repeat), lastN(0), 1, 0},
		"repeat-last-n -1":           {greedy(zero, one, 2, 0, 1.5).with(repeat), lastN(-1), 2, 2},

		"frequency":               {greedy(nil, []int32{0, 0}, 2, 1.5), penalty(0.3, 0), 0, 1},
		"neither sees the prompt": {greedy([]int32{0, 0}, nil, 2, 1.5), penalty(9, 9), 0, 0},
		"presence":                {greedy(nil, zero, 2, 1.5), penalty(0, 0.6), 0, 1},
		"presence only once":      {greedy(nil, []int32{0, 0}, 2, 1.5), penalty(0, 0.3), 0, 0},

		"top-n-sigma":                 {uncut(3, 2, 1), func(r *request) { r.TopNSigma = 1.5 }, 2, 1}, // sigma is 0.816
		"top-n-sigma leaves out -Inf": {uncut(3, 2, 1, -inf), func(r *request) { r.TopNSigma = 1.2 }, 2, 0},
		"typical":                     {uncut(3, 2, 1), func(r *request) { r.Typical = 0.8 }, 2, 1},
		"typical drops the best":      {uncut(1, 0, 0, 0, 0).with(func(r *request) { r.Seed = firstKept }), func(r *request) { r.Typical = 0.1 }, 0, 1},
		"xtc":                         {first, xtc(0.2), 0, 1},
		"xtc needs two choices":       {first, xtc(0.3), 0, 0},
		"xtc-threshold":               {first.with(xtc(0.2)), xtc(0.05), 1, 2},
		"xtc is of what min-p left":   {first.with(xtc(0.25)), func(r *request) { r.MinP = 0.2 }, 0, 1},
		"xtc before a greedy pick":    {first.cut(0, 1).with(xtc(0.2)), func(r *request) { r.TempLast = true }, 0, 1},

		"dry":                     {loop, dry(0.8, 1.75, 2, 64), 2, 3},
		"dry-base":                {loop.with(dry(0.4, 1, 1, 64)), dry(0.4, 2, 1, 64), 2, 3},
		"dry-allowed-length":      {dried, dry(0.8, 1.75, 3, 64), 3, 2},
		"dry-penalty-last-n":      {dried, dry(0.8, 1.75, 2, 4), 3, 2},
		"dry-penalty-last-n -1":   {loop, dry(0.8, 1.75, 2, -1), 2, 3},
		"a breaker in the repeat": {dried, dry(0.8, 1.75, 2, 64, "0"), 3, 2},
		"a breaker is spared":     {dried, dry(0.8, 1.75, 2, 64, "2"), 3, 2},
		"a breaker with a tail":   {dried, dry(0.8, 1.75, 2, 64, "2,0"), 3, 2},
		"a tail that differs":     {dried, dry(0.8, 1.75, 2, 64, "2,1"), 3, 3},
	}
	for _, s := range settingtest.Declared {
		tried := false
		for _, c := range cases {
			changed := c.with(c.change)
			tried = tried || c.before != c.after && !reflect.DeepEqual(s.Pointer(&c.Config), s.Pointer(&changed.Config))
		}
		assert.True(t, tried, "this test needs a case in which %s changes the token", s.Field.Name)
	}
	onEveryDevice(t, func(t *testing.T, b *bench) {
		for name, c := range cases {
			if err := b.check(t, c.with(c.change)); err != nil {
				t.Log(err) // a back end may refuse a stage, and may not ignore it
				continue
			}
			assert.Equal(t, c.before, b.draw(t, c.request).Token, "without %s", name)
			assert.Equal(t, c.after, b.draw(t, c.with(c.change)).Token, "with %s", name)
		}
	})
}

func TestXTCCutsAsOftenAsItsChanceAndApartFromTheDraw(t *testing.T) {
	c := sampler.Config{Temperature: 1, TopP: 1, XTCProbability: 0.3, XTCThreshold: 0.2}
	s, err := sampler.New(c, 3, nil)
	require.NoError(t, err)
	const draws = 20_000
	shares := make([]float64, 3)
	for range draws {
		token, err := s.Sample([]float32{float32(math.Log(6)), float32(math.Log(3)), 0}, nil)
		require.NoError(t, err)
		shares[token] += 1.0 / draws
	}
	assert.InDeltaSlice(t, []float64{0.7 * 0.6, 0.7*0.3 + 0.3*0.75, 0.7*0.1 + 0.3*0.25}, shares, 0.012)
}

// best is a stage on the host that moves the best logit to a token.
type best int32

func (b best) Process(logits []float32, _, _ []int32) { logits[b] = slices.Max(logits) + 1 }

func TestAProcessorFollowsBiasAndMaskAndLeavesTheRawLogits(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, b *bench) {
		r := request{logits: []float32{3, 2, 1, nan}, mask: []uint32{0b0111}}
		r.Processors, r.LogitBias = []sampler.Processor{best(1), best(2)}, map[int32]float64{0: 50}
		assert.EqualValues(t, 2, b.draw(t, r).Token)
		r.Processors = []sampler.Processor{best(3)}
		assert.EqualValues(t, 0, b.draw(t, r).Token, "the mask has the last word")

		r.logits, r.mask, r.top = []float32{3, 2, 1, 0}, nil, 1
		drawn := b.draw(t, r)
		assert.Equal(t, []any{int32(3), int32(0), float32(3)}, []any{drawn.Token, drawn.Top[0].Token, drawn.Top[0].Logit})
	})
}

func tokens(step func() []kernels.Result, steps int) (bySequence [benchSlots][]int32) {
	for range steps {
		for i, result := range step() {
			bySequence[i] = append(bySequence[i], result.Token)
		}
	}
	return bySequence
}

func TestPenaltiesFollowWhatIsDrawn(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, b *bench) {
		r := request{Config: sampler.Config{FrequencyPenalty: 1}, logits: []float32{3, 1.5, 1.25}}
		assert.Equal(t, []int32{0, 0, 1, 2, 0, 1}, tokens(b.start(t, r, 1), 6)[0])
		r.Config = sampler.Config{RepeatPenalty: 10, RepeatLastN: 2}
		assert.Equal(t, []int32{0, 1, 2, 0, 1, 2}, tokens(b.start(t, r, 1), 6)[0])
	})
}

func TestFaultsAreNamedErrors(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, b *bench) {
		for _, c := range []struct {
			request
			want error
		}{
			{uncut(1, nan, 3), sampler.ErrNotFinite},
			{uncut(1, inf, 3), sampler.ErrNotFinite},
			{uncut(-inf, -inf, -inf), sampler.ErrNoneLeft},
			{uncut(1, 2, 3).with(allow(0b11000)), sampler.ErrNoneLeft},
		} {
			for _, temperature := range []float64{0, 1} {
				result := b.draw(t, c.cut(temperature, 1))
				assert.ErrorIs(t, sampler.FaultError(result.Fault), c.want, "%v at T = %g", c.logits, temperature)
				assert.EqualValues(t, kernels.NoToken, result.Token)
			}
		}
	})
}

func TestSamplesUnderOneSeed(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, b *bench) {
		r := uncut(make([]float32, 60)...)
		first := tokens(b.start(t, r, 4), 4)
		assert.Equal(t, first, tokens(b.start(t, r, 4), 4))
		assert.Len(t, slices.CompactFunc(first[:], slices.Equal), 4, "the samples must differ")

		r.generated = first[0][:3]
		assert.Equal(t, first[0][3], b.draw(t, r).Token, "a sequence that resumes must draw as if it had not stopped")
	})
}

func TestTopIsOfTheRawLogits(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, b *bench) {
		r := uncut(1, -inf, 2, 0.1, -200).cut(0.5, 0.1)
		r.LogitBias, r.mask, r.top = map[int32]float64{3: 9}, []uint32{0b01001}, 5
		result := b.draw(t, r)
		assert.EqualValues(t, 3, result.Token)

		require.Len(t, result.Top, 4)
		logTotal := math.Log(math.Exp(2) + math.Exp(1) + math.Exp(0.1))
		for rank, token := range []int32{2, 0, 3, 4} {
			assert.Equal(t, token, result.Top[rank].Token)
			assert.Equal(t, r.logits[token], result.Top[rank].Logit)
			assert.InEpsilon(t, float64(r.logits[token])-logTotal, result.Top[rank].LogProb, 1e-6)
		}
	})
}
