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
		RepeatLastN: min(c.RepeatLastN, context),
		Frequency:   float32(c.FrequencyPenalty),
		Presence:    float32(c.PresencePenalty),
		InvTemp:     float32(1 / c.Temperature),
		TempLast:    c.TempLast,
		TopK:        min(c.TopK, vocab),
		TopP:        uint64(c.TopP * kernels.FullShare),
		MinP:        uint64(c.MinP * kernels.FullWeight),
		Seed:        c.Seed,
		Process:     chain(c.Processors),
	}
	if c.RepeatLastN == wholeContext {
		k.RepeatLastN = context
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
	return k, nil
}
