package main

import (
	"slices"

	"github.com/spf13/pflag"

	"github.com/lockstep/lockstep/internal/record"
	"github.com/lockstep/lockstep/sampler"
)

const effortUsage = "how long a reasoning model thinks: a `LEVEL` such as none, low, medium or high"

// settingsFlags are the flags that shape one completion: sampling, ending and chat.
type settingsFlags struct {
	set      *pflag.FlagSet
	sampling samplingFlags
	values   record.Settings
	think    bool
}

func (f *settingsFlags) register(set *pflag.FlagSet, maxTokens int) {
	f.set = set
	f.sampling.register(set)
	v := &f.values
	set.IntVarP(&v.MaxTokens, "max-tokens", "n", maxTokens, "stop after `N` tokens; -1 stops only when the context is full")
	set.StringArrayVar((*[]string)(&v.Stop), "stop", nil, "stop just before this `TEXT` (repeatable)")
	set.BoolVar(&v.IgnoreEOS, "ignore-eos", false, "ban the tokens that end a text")
	set.StringVar(&v.System, "system", "", "`TEXT` of the system message")
	set.BoolVar(&v.Raw, "raw", false, "continue the prompt as it is, without the chat template")
	set.BoolVar(&f.think, "think", false, "turn a reasoning model's thinking on, or off with --think=false")
	set.StringVar(&v.ReasoningEffort, "reasoning-effort", "", effortUsage)
}

// apply returns the settings, in which a flag beats a model's defaults.
func (f *settingsFlags) apply(defaults sampler.Config) (record.Settings, error) {
	s := f.values
	config, err := f.sampling.apply(defaults)
	if err != nil {
		return s, usageError{err}
	}
	s.SetSampling(config)
	if f.set.Changed("think") {
		s.Think = &f.think
	}
	if slices.Contains(s.Stop, "") {
		return s, usagef("--stop is empty, so it would end the text before it began")
	}
	if err := s.Validate(); err != nil {
		return s, usageError{err}
	}
	return s, nil
}
