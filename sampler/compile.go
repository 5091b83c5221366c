package sampler

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
)

// Compile checks the settings, and returns them as a back end's [kernels.Sampler] takes them: fitted to a vocabulary and to
// the longest sequence that they will see. The caller sets Sample and Top.
func (c Config) Compile(vocab, context int) (*kernels.Sampling, error) {
	if vocab < 1 || vocab > kernels.MaxVocab {
		return nil, fmt.Errorf("the vocabulary has %d tokens; the sampler takes from 1 to %d", vocab, kernels.MaxVocab)
	}
	if context < 1 {
		return nil, fmt.Errorf("the context is %d tokens; it must be 1 or more", context)
	}
	if err := c.Validate(); err != nil {
		return nil, err
	}
	k := &kernels.Sampling{
		Repeat:      float32(cmp.Or(c.RepeatPenalty, 1)),
		RepeatLastN: window(c.RepeatLastN, context),
		Frequency:   float32(c.FrequencyPenalty),
		Presence:    float32(c.PresencePenalty),
		InvTemp:     float32(1 / c.Temperature),
		TempLast:    c.TempLast,
		TopK:        min(c.TopK, vocab),
		TopP:        uint64(c.TopP * kernels.FullShare),
		MinP:        uint64(c.MinP * kernels.FullWeight),
		TopNSigma:   float32(max(c.TopNSigma, 0)),
		Seed:        c.Seed,
		Process:     chain(c.Processors),
	}
	if c.Typical > 0 && c.Typical < 1 {
		k.Typical = max(1, uint64(c.Typical*kernels.FullShare))
	}
	if c.XTCProbability > 0 && c.XTCThreshold <= 0.5 {
		k.XTCChance, k.XTCThreshold = uint64(c.XTCProbability*kernels.FullShare), uint64(c.XTCThreshold*kernels.FullShare)
	}
	if math.IsInf(float64(k.InvTemp), 0) {
		k.Greedy, k.InvTemp = true, 0
	}
	for _, token := range slices.Sorted(maps.Keys(c.LogitBias)) {
		if err := base.CheckTokens("logit-bias", vocab, token); err != nil {
			return nil, refusef("logit-bias", "%v", err)
		}
		k.Bias = append(k.Bias, kernels.Bias{Token: token, Value: float32(c.LogitBias[token])})
	}
	if float32(c.DRYMultiplier) == 0 {
		return k, nil
	}
	var err error
	k.DRY, err = c.compileDRY(vocab, context)
	if err != nil {
		return nil, err
	}
	return k, nil
}

func (c Config) compileDRY(vocab, context int) (d kernels.DRY, err error) {
	d = kernels.DRY{
		Multiplier: float32(c.DRYMultiplier), Base: float32(c.DRYBase), Allowed: c.DRYAllowedLength, LastN: window(c.DRYPenaltyLastN, context),
	}
	if c.Tokenizer == nil {
		d.Breakers, err = parseBreakers(c.DRYSequenceBreakers, vocab)
	} else {
		d.Breakers = findBreakers(c.DRYSequenceBreakers, c.Tokenizer, vocab)
	}
	return d, err
}

// window returns how many tokens a penalty looks at. -1 asks for the whole context.
func window(lastN, context int) int {
	if lastN < 0 {
		return context
	}
	return min(lastN, context)
}
