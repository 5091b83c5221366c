package engine

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/sampler"
)

// Defaults returns [sampler.Defaults], with any settings that the model's file recommends in place of its own.
func (e *Engine) Defaults() sampler.Config { return e.defaults }

func (e *Engine) readDefaults(md gguf.Metadata) sampler.Config {
	c, f := sampler.Defaults(), md.Fields()
	for key, setting := range map[string]*float64{
		"temp": &c.Temperature, "top_p": &c.TopP, "min_p": &c.MinP, "penalty_repeat": &c.RepeatPenalty,
		"xtc_probability": &c.XTCProbability, "xtc_threshold": &c.XTCThreshold,
	} {
		// The file holds float32, and its 0.9 must mean what a user's 0.9 does.
		shortest := strconv.FormatFloat(f.Float("general.sampling."+key, *setting), 'g', -1, 32)
		*setting, _ = strconv.ParseFloat(shortest, 64) // it parses all that FormatFloat writes
	}
	c.TopK = max(0, f.Int("general.sampling.top_k", c.TopK))
	c.RepeatLastN = f.Int("general.sampling.penalty_last_n", c.RepeatLastN)
	if err := cmp.Or(f.Err(), c.Validate()); err != nil {
		e.warn(fmt.Sprintf("ignoring the sampling settings that the model recommends: %v", err))
		return sampler.Defaults()
	}
	return c
}
