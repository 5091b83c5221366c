package cuda

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/internal/verify/effort"
	"github.com/lockstep/lockstep/tensor"
)

// A trial is a small job on a small GPU, on which some choices matter as they do for a real model on a real one.
type trial struct {
	multiprocessors int
	shape           shape
	steps           [][]chunk
}

func (c trial) gpu(options emu.Options) driver.Driver {
	return claim{claim{emu.New(options), driver.MultiprocessorCount, c.multiprocessors}, driver.L2CacheBytes, 16 << 10}
}

// launches describes all that the job would launch.
func (c trial) launches(t *testing.T, options Options) (all []string) {
	be, err := open(roomless{c.gpu(emu.Options{})}, c.shape.limits(), options)
	require.NoError(t, err)
	defer func() { require.NoError(t, be.Close()) }()
	require.NoError(t, be.do(func() error {
		for _, chunks := range c.steps {
			for _, s := range be.newPlan(be.bucketOf(c.shape.batch(chunks...)), hollowLayer(be, c.shape)).steps {
				all = append(all, fmt.Sprint(s.kernel.name, s.blocks, s.kernel.threads, s.kernel.sharedBytes, s.prefetch))
			}
		}
		return nil
	}))
	return all
}

func promptOf(rows int) [][]chunk { return [][]chunk{{{0, 0, rows}}} }

// The cheapest come first.
var trials = func() (all []trial) {
	for _, rows := range []int{1, 2, 4, 8, 16, 32, 64, 128} {
		for _, multiprocessors := range []int{1, 2, 3, 4, 9, 20} {
			all = append(all, trial{multiprocessors, shape{tensor.Q4_0, tensor.Q8_0, 800, 32, 40, 4, 1, 8, rows, 1, 128}, promptOf(rows)})
		}
	}
	deep := shape{tensor.F32, tensor.F32, 8, 8, 8, 4, 1, 8, 128, 2, 4096}
	return append(all,
		trial{2, deep, [][]chunk{fillSharedPages, {{1, 4032, 1}}}},
		trial{1, shape{tensor.F32, tensor.F32, 8, 8, 8, 1, 1, 8, 16, 1, 16}, promptOf(16)},
		trial{1, shape{tensor.Q4_0, tensor.Q4_0, 8192, 32, 160, 1, 1, 32, 1, 1, 1}, promptOf(1)},
	)
}()

func TestEveryTuningChangesALaunchAndNoBit(t *testing.T) {
	for _, choice := range Tunables() {
		require.Contains(t, choice.Candidates, choice.Default, choice.Name)
		if strings.HasPrefix(choice.Name, "sample") || choice.Name == minTiledExpertRows.Name { // those have tests of their own
			continue
		}
		for _, value := range slices.DeleteFunc(slices.Clone(choice.Candidates), func(v int) bool { return v == choice.Default }) {
			t.Run(fmt.Sprint(choice.Name, "=", value), func(t *testing.T) {
				t.Parallel()
				usual, tuned := Options{}, Options{Tuning: map[string]int{choice.Name: value}}
				at := slices.IndexFunc(trials, func(c trial) bool { return !slices.Equal(c.launches(t, usual), c.launches(t, tuned)) })
				require.NotEqual(t, -1, at, "no trial's launches change")
				if c := trials[at]; effort.Takes(t.Name(), 3) {
					matchRef(t, c.gpu(emu.Options{Races: true, Seed: uint64(value)}), tuned, c.shape, c.steps)
				}
			})
		}
	}
}

func TestExpertsGiveTheSameBitsOnEitherKindOfTile(t *testing.T) {
	cases := conformance.ProbeCases(conformance.Needs{Experts: []tensor.Type{tensor.Q4_0}})
	for rows, want := range map[int]bool{4: true, 32: false} {
		d := emu.New(emu.Options{Races: true})
		require.NoError(t, cases[0].Check(opener(d, Options{Tuning: map[string]int{minTiledExpertRows.Name: rows}})))
		_, tiled := d.Counters()[ragged.kernel]
		require.Equal(t, want, tiled)
	}
}
