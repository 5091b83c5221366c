package cuda

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/kernels"
)

func TestOnlyARowThatNeedsAStageTakesItsKernel(t *testing.T) {
	dry := kernels.DRY{Multiplier: 1, Base: 2, Allowed: 2, LastN: 64}
	for name, c := range map[string]struct {
		change  func(*kernels.Sampling)
		looping int
		kernel  string
		uploads int
	}{
		"top-n-sigma":         {func(s *kernels.Sampling) { s.TopNSigma = 1 }, 0, "sample_stages", 1},
		"typical":             {func(s *kernels.Sampling) { s.Typical = kernels.FullShare / 2 }, 0, "sample_stages", 1},
		"XTC":                 {func(s *kernels.Sampling) { s.XTCChance = kernels.FullShare }, 0, "sample_stages", 1},
		"DRY":                 {func(s *kernels.Sampling) { s.DRY = dry }, 64, "sample_stages", 1},
		"XTC that misses":     {func(s *kernels.Sampling) { s.XTCChance = 1 }, 0, "sample", 0},
		"DRY with no repeat":  {func(s *kernels.Sampling) { s.DRY = dry }, 0, "sample", 0},
		"greedy with the cut": {func(s *kernels.Sampling) { s.TopNSigma, s.Greedy = 1, true }, 0, "sample", 0},
	} {
		t.Run(name, func(t *testing.T) {
			bench := conformance.SampleBenches()[0]
			bench.Vocab, bench.Change, bench.Looping = 96, c.change, c.looping
			d, step := startSampleBench(t, bench, 2, nil)
			require.NoError(t, step())
			calls := d.Calls()
			assert.Equal(t, []int{1, c.uploads, 1}, []int{calls.KernelLaunches, calls.Uploads, calls.Downloads})
			assert.EqualValues(t, 1, d.Counters()[c.kernel].Launches)
		})
	}
}

// A level row is all one band, which is longer than shared memory holds.
func TestStagesOnALevelRowMatchRef(t *testing.T) {
	bench := benchNamed(t, "plateau")
	bench.Change = func(s *kernels.Sampling) {
		s.TopNSigma, s.TopK, s.Typical, s.XTCChance, s.XTCThreshold = 1e3, 9000, kernels.FullShare/2, kernels.FullShare, kernels.FullShare>>14
		s.InvTemp = 1
	}
	paths := checkPaths(t, racing(1), Options{}, conformance.BenchCase(9300, 1, bench).Check)
	assert.Equal(t, pathCounts{narrowedPath: 1}, paths)
}
