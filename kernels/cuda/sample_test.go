package cuda

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/internal/verify/effort"
	"github.com/lockstep/lockstep/kernels"
)

func TestSampleMatchesRef(t *testing.T) {
	for i, c := range conformance.SampleCases() {
		if !effort.Takes(c.Name, 2) {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			// The race detector is too slow for the three largest rows, which run no code that the others do not.
			races := i < len(conformance.SampleCases())-3
			d := emu.New(emu.Options{Profile: []emu.Profile{emu.H100, emu.T4}[i%2], Seed: uint64(i), Races: races})
			require.NoError(t, c.Check(opener(d, Options{})))
		})
	}
}

// startSampleBench returns a step on an emulator whose counters are at zero.
func startSampleBench(t testing.TB, bench conformance.SampleBench, rows int, mask []uint32) (*emu.Driver, func() error) {
	d := emu.New(emu.Options{})
	be, err := open(d, kernels.Limits{Rows: 1, Outputs: 1, Sequences: rows, Context: 64}, Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, be.Close()) })
	step, err := bench.Start(be, rows, mask)
	require.NoError(t, err)
	d.ResetCounters()
	return d, step
}

func TestSampleIsOneLaunchAndMovesOnlyMasksAndResults(t *testing.T) {
	const vocab, maskBytes, resultBytes, jobBytes = 96, 12, 16, 80
	mask := []uint32{1, 2, 3}
	for name, c := range map[string]struct {
		rows, top int
		mask      []uint32
		up, down  int
	}{
		"one row":              {1, 0, nil, 0, resultBytes},
		"a full launch":        {32, 0, nil, 0, 32 * resultBytes},
		"masks":                {3, 0, mask, 3 * maskBytes, 3 * resultBytes},
		"the top five":         {2, 5, nil, 0, 2 * (2*resultBytes + 5*8)},
		"an uploaded job list": {33, 0, mask, 33*maskBytes + 4 + 33*jobBytes, 33 * resultBytes},
	} {
		t.Run(name, func(t *testing.T) {
			bench := conformance.SampleBenches()[0]
			bench.Vocab, bench.Change = vocab, func(s *kernels.Sampling) { s.Top, s.Frequency = c.top, 0.5 }
			d, step := startSampleBench(t, bench, c.rows, c.mask)
			require.NoError(t, step())
			assert.Equal(t, emu.Calls{
				KernelLaunches: 1, Uploads: min(1, c.up), UploadBytes: c.up, Downloads: 1, DownloadBytes: c.down,
			}, d.Calls())
		})
	}
}

// sampleIdleGPU accepts a step's calls and does nothing, so that what is allocated is ours.
type sampleIdleGPU struct{ driver.Driver }

func (sampleIdleGPU) Upload(driver.Ptr, []byte, driver.Stream) error   { return nil }
func (sampleIdleGPU) Download([]byte, driver.Ptr, driver.Stream) error { return nil }
func (sampleIdleGPU) LaunchKernel(*driver.Launch, driver.Stream) error { return nil }
func (sampleIdleGPU) RecordEvent(driver.Event, driver.Stream) error    { return nil }
func (sampleIdleGPU) WaitEvent(driver.Event) error                     { return nil }
func (sampleIdleGPU) WaitStream(driver.Stream) error                   { return nil }

func TestSampleDoesNotAllocate(t *testing.T) {
	const rows = sampleInlineJobs + 1
	limits := kernels.Limits{Rows: 1, Outputs: 1, Sequences: rows, Context: 1}
	be, err := open(sampleIdleGPU{emu.New(emu.Options{})}, limits, Options{})
	require.NoError(t, err)
	defer be.Close()
	bench := conformance.SampleBenches()[0]
	bench.Vocab, bench.Change = 96, func(s *kernels.Sampling) {
		s.Top, s.TopNSigma, s.DRY = kernels.MaxTop, 1, kernels.DRY{Multiplier: 1, Base: 1, LastN: 8}
	}
	step, err := bench.Start(be, rows, []uint32{1, 2, 3})
	require.NoError(t, err)
	assert.Zero(t, testing.AllocsPerRun(10, func() { err = step() }))
	assert.NoError(t, err)
}
