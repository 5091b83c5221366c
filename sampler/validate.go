package sampler

import (
	"maps"
	"math"
	"slices"
)

// largestBias is far past any useful one. Like the other bounds, it keeps a model's logits finite.
const largestBias = 1e6

// Validate reports the first setting that is out of range, and gives the range. The error is a [*SettingError].
func (c Config) Validate() error {
	for _, s := range declared {
		if err := s.Check(&c); err != nil {
			return refusef(s.Spelt(), "%v", err)
		}
	}
	if err := checkBreakers(c.DRYSequenceBreakers); err != nil {
		return err
	}
	if slices.Contains(c.Processors, nil) {
		return refusef("processors", "one of the processors is nil")
	}
	for _, token := range slices.Sorted(maps.Keys(c.LogitBias)) {
		if token < 0 {
			return refusef("logit-bias", "logit-bias names token %d; ids start at 0", token)
		}
		if bias := c.LogitBias[token]; !math.IsInf(bias, -1) && !(math.Abs(bias) <= largestBias) {
			return refusef("logit-bias", "the logit-bias of token %d is %g; it must be from %g to %g, or -inf to ban the token",
				token, bias, -largestBias, largestBias)
		}
	}
	return nil
}
