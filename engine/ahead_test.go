package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cuda"
)

// Sequences end in every way while their next rows are queued ahead, and others take over their slots and pages.
func TestQueueingAheadChangesNoToken(t *testing.T) {
	path := testmodel.Tiny.Build().File(t)
	run := func(name string) (tokens [][]int32, ahead int) {
		s := newStepper(t, path, Options{Device: name, Invariant: true, Batch: 2, Context: 128, KVTokens: 192})
		long := subject(58, 16) // it crosses a page
		long.Logits = false
		addStages(&long.Sampling)
		var sequences []*sequence
		for _, r := range []Request{
			long,
			{Prompt: testmodel.Prompt(3, 1), Sampling: force(token("x"), token("y"), testmodel.EOS)},
			{Prompt: testmodel.Prompt(4, 2), Sampling: hot(1), Grammar: regex(t, "[a-z]{3}")},
			{Prompt: testmodel.Prompt(60, 3), Sampling: hot(2), MaxTokens: 9, IgnoreEOS: true}, // it runs out of pages
			{Prompt: testmodel.Prompt(2, 4), Sampling: hot(3), IgnoreEOS: true},
		} {
			sequences = append(sequences, s.submit(r))
		}
		for cancelled := sequences[4]; s.step(); {
			if s.scheduler.ahead {
				ahead++
			}
			if len(cancelled.tokens) == 8 {
				s.scheduler.cancel(cancelled)
			}
		}
		sequences = append(sequences, s.submit(Request{Prompt: testmodel.Prompt(2, 5), MaxTokens: 3}))
		for s.step() {
			continue
		}
		assert.Zero(t, s.scheduler.pool.InUse())
		for _, seq := range sequences {
			tokens = append(tokens, seq.tokens)
		}
		return tokens, ahead
	}
	want, _ := run("ref")
	got, ahead := run("emu")
	assert.Equal(t, want, got)
	assert.Greater(t, ahead, 10)
}

func TestATokenTakesOneGraphOneSampleAndOneCopyEachWay(t *testing.T) {
	gpu := emu.New(emu.Options{Races: true})
	device.Register("counted", func(l kernels.Limits, _ device.Options) (kernels.Backend, error) {
		return cuda.Open(l, cuda.Options{Driver: driver.Named(gpu)})
	})
	s := newStepper(t, testmodel.Tiny.Build().File(t), Options{Device: "counted", Batch: 1})
	r := subject(2, 0)
	r.Logits = false
	s.submit(r)
	s.step()
	s.step()

	const steps = 5
	gpu.ResetCounters()
	for range steps {
		s.step()
		require.True(t, s.scheduler.ahead)
	}
	calls := gpu.Calls()
	assert.EqualValues(t, steps, calls.GraphLaunches)
	assert.EqualValues(t, steps, calls.KernelLaunches)
	assert.EqualValues(t, steps, calls.Uploads)
	assert.EqualValues(t, steps, calls.Downloads)
	assert.Less(t, calls.UploadBytes+calls.DownloadBytes, steps*128)
}
