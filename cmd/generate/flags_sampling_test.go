package main

import (
	"fmt"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/setting/settingtest"
	"github.com/lockstep/lockstep/sampler"
)

func parseSamplingFlags(base sampler.Config, args string) (sampler.Config, error) {
	var f samplingFlags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	f.register(set)
	if err := set.Parse(strings.Fields(args)); err != nil {
		return base, err
	}
	return f.apply(base)
}

func TestEverySettingHasAFlag(t *testing.T) {
	want, args := settingtest.Unusual(), "--logit-bias=10+1.5"
	for _, s := range declared {
		if s.Flag != "logit-bias" {
			args += fmt.Sprintf(" --%s=%s", s.Flag, strings.Trim(fmt.Sprint(s.In(&want)), "[]"))
		}
	}
	got, err := parseSamplingFlags(sampler.Defaults(), args)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestSamplingFlagsReachTheirSettings(t *testing.T) {
	got, err := parseSamplingFlags(sampler.Config{}, "-t 1.5 -p 0.5 -k 7 --min-p 0.25 "+
		"-s 18446744073709551615 --temp-last "+
		"--repeat-penalty 1.1 --repeat-last-n -1 --frequency-penalty 0.2 --presence-penalty -0.3 "+
		"-l 15+2.5 -l 15-1 --logit-bias 3-inf -l 0+1e-2")
	require.NoError(t, err)
	assert.Equal(t, sampler.Config{
		Temperature: 1.5, TopP: 0.5, TopK: 7, MinP: 0.25, Seed: math.MaxUint64, TempLast: true,
		RepeatPenalty: 1.1, RepeatLastN: -1, FrequencyPenalty: 0.2, PresencePenalty: -0.3,
		LogitBias: map[int32]float64{15: 1.5, 3: math.Inf(-1), 0: 0.01},
	}, got)
}

func TestOnlyGivenSamplingFlagsBeatTheFile(t *testing.T) {
	file := sampler.Config{Temperature: 0.6, TopP: 0.95, TopK: 20, LogitBias: map[int32]float64{1: 1}}
	got, err := parseSamplingFlags(file, "-p 0.9 -k 0 -s 0 -l 2+2")
	require.NoError(t, err)
	assert.Equal(t, sampler.Config{Temperature: 0.6, TopP: 0.9, LogitBias: map[int32]float64{1: 1, 2: 2}}, got)
	assert.Len(t, file.LogitBias, 1)
}

func TestBreakersAreReadAsLlamaCppReadsThem(t *testing.T) {
	for args, want := range map[string][]string{
		"": {"\n", ":", `"`, "*"},
		`--dry-sequence-breaker \n --dry-sequence-breaker a,b`: {"\n", "a,b"},
		"--dry-sequence-breaker none":                          {},
	} {
		c, err := parseSamplingFlags(sampler.Defaults(), args)
		require.NoError(t, err)
		assert.Equal(t, want, c.DRYSequenceBreakers)
	}
}

func TestASeedIsDrawnUnlessGiven(t *testing.T) {
	seeds := map[uint64]bool{}
	for range 20 {
		c, err := parseSamplingFlags(sampler.Defaults(), "")
		require.NoError(t, err)
		assert.Equal(t, c.Seed, uint64(float64(c.Seed)))
		seeds[c.Seed] = true
	}
	assert.Len(t, seeds, 20)
}

func TestHighTemperaturesThatAreNotThreadCounts(t *testing.T) {
	for args, want := range map[string]float64{"-t 2": 2, "-t 8.0": 8, "--temp 8": 8, "-t0": 0} {
		c, err := parseSamplingFlags(sampler.Defaults(), args)
		require.NoError(t, err, args)
		assert.Equal(t, want, c.Temperature, args)
	}
}

func TestBadSamplingFlagsAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"-t 8":                              "for threads use --threads 8",
		"-t warm":                           "a number such as 0.7",
		"-t 1 --temp 2":                     "give one of them",
		"-p Hello":                          "for a prompt use --prompt",
		"--top-p 7":                         "from 0 to 1",
		"--temp nan":                        "from 0 to 1e+06",
		"--temp -1":                         "from 0 to 1e+06",
		"--typical 2":                       "from 0 to 1",
		"--dry-multiplier 1 --dry-base 0.5": "from 1 to 1e+06",
		"--dry-penalty-last-n -2":           "-1 for the whole context",
		"--dry-sequence-breaker=":           "from 1 to 40 bytes",
		"-l 15":                             "as in 15+2.5",
		"-l +2":                             "as in 15+2.5",
		"-l 15+inf":                         "as in 15+2.5",
		"-l 15+1e9":                         "from -1e+06 to 1e+06",
	} {
		_, err := parseSamplingFlags(sampler.Defaults(), args)
		assert.ErrorContains(t, err, want, args)
	}
}
