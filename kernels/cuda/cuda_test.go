package cuda

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/internal/verify/effort"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

func opener(d driver.Driver, options Options) conformance.Open {
	return func(limits kernels.Limits) (kernels.Backend, error) { return open(d, limits, options) }
}

// Each case runs twice, so that it meets the newest GPU's instructions and limits and the oldest's, graphs and plain launches, and two orders of warps.
func TestSuiteOnTheEmulator(t *testing.T) {
	for i, c := range conformance.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			h100 := emu.New(emu.Options{Profile: emu.H100, Seed: uint64(2 * i), Races: true})
			require.NoError(t, c.Check(opener(h100, Options{})))
			if effort.Takes(c.Name, 4) {
				t4 := emu.New(emu.Options{Profile: emu.T4, Seed: uint64(2*i + 1)})
				require.NoError(t, c.Check(opener(t4, Options{NoGraphs: true})))
			}
		})
	}
}

func TestSuiteOnARealGPU(t *testing.T) {
	d, err := driver.Load()
	if err == nil {
		err = d.Init()
	}
	if errors.Is(err, driver.ErrNoDriver) || errors.Is(err, driver.ErrNoDevice) || errors.Is(err, driver.ErrStubLibrary) {
		t.Skip("needs an NVIDIA GPU:", err)
	}
	require.NoError(t, err)
	keeper, err := open(d, kernels.Limits{}, Options{}) // keeps the context, which is slow to make, between cases
	require.NoError(t, err)
	defer func() { require.NoError(t, keeper.Close()) }()
	t.Log("on", keeper.Description())

	for _, typ := range tensor.SupportedTypes() {
		t.Run("repacking "+typ.String(), func(t *testing.T) { checkRepackShapes(t, d, typ) })
	}
	for _, e := range edges {
		t.Run(e.name, func(t *testing.T) { e.check(t, d) })
	}
	for _, c := range slices.Concat(conformance.Cases(), conformance.TileCases(), conformance.SampleCases()) {
		t.Run(c.Name, func(t *testing.T) {
			for _, options := range []Options{{}, {NoGraphs: true}, {NoDependentLaunch: true}} {
				require.NoError(t, c.Check(opener(d, options)), "%+v", options)
			}
		})
	}
	for _, c := range conformance.ApproximateCases() {
		t.Run(c.Name, func(t *testing.T) { require.NoError(t, c.Check(opener(d, Options{FloatTensorCores: true}))) })
	}
}
