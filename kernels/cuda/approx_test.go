package cuda

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

func TestApproximateSuiteOnTheEmulator(t *testing.T) {
	for i, c := range conformance.ApproximateCases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			for j, profile := range []emu.Profile{emu.H100, emu.T4} {
				d := emu.New(emu.Options{Profile: profile, Seed: uint64(2*i + j), Races: true})
				assert.NoError(t, c.Check(opener(d, Options{FloatTensorCores: true})))
			}
		})
	}
}

func TestTheSelfCheckReachesEveryTensorCoreKernel(t *testing.T) {
	probe := func(typ tensor.Type, floatTensorCores, approximate bool) (map[string]emu.Counters, error) {
		d := emu.New(emu.Options{})
		err := conformance.Probe(opener(d, Options{FloatTensorCores: floatTensorCores}), conformance.Needs{
			Types: []tensor.Type{typ}, Attention: []conformance.Heads{{Queries: 1, Layout: kernels.KVLayout{Heads: 1, HeadDim: 16}}}, Approximate: approximate,
		})
		return d.Counters(), err
	}
	for typ, floatTensorCores := range map[tensor.Type]bool{tensor.Q4_K: false, tensor.F16: true, tensor.BF16: true} {
		counters, err := probe(typ, floatTensorCores, floatTensorCores)
		require.NoError(t, err)
		for _, kernel := range []string{"matmul_row", thin.kernel, narrow.kernel, widest(typ).kernel, "attention_1", "attention_2", "attention_4", "attention_8"} {
			assert.Contains(t, counters, kernel, typ)
		}
		assert.Contains(t, counters, map[bool]string{true: "flash_attention", false: "attention_prompt"}[floatTensorCores])
	}
	_, err := probe(tensor.F16, true, false)
	assert.ErrorContains(t, err, "but ref has", "an exact check must notice float tensor cores")
}

// A tile of 16 rows has 64 queries here, so one block serves them all.
func TestPromptAttentionReadsTheCacheOnceForATile(t *testing.T) {
	s := shape{tensor.F32, tensor.F32, 8, 8, 8, 4, 1, 128, 32, 1, 128}
	d := emu.New(emu.Options{})
	l, kv := openLayer(t, d, s, Options{FloatTensorCores: true}), new(emu.Traffic)
	require.NoError(t, d.Watch(l.kv.(*cache).pool, kv))
	l.step(t, s.batch(chunk{0, 0, 32}))

	positionBytes := l.kv.Layout().PageBytes() / kernels.PageLen
	assert.EqualValues(t, (16+32)*positionBytes, kv.Bytes.Load())
	assert.Equal(t, kv.Bytes.Load(), sectorBytes*kv.Sectors.Load())
	require.Contains(t, d.Counters(), "flash_attention")
	assert.Zero(t, d.Counters()["flash_attention"].BankConflicts)
}

func TestTheSelfCheckOfAQuantizedCacheRunsOnlyItsKernels(t *testing.T) {
	be := openEmpty(t, emu.New(emu.Options{}), Options{FloatTensorCores: true})
	require.NoError(t, conformance.Probe(be.Sibling, conformance.Needs{
		Attention: []conformance.Heads{{Queries: 1, Layout: kernels.KVLayout{Heads: 1, HeadDim: 32, Type: kernels.KVQ8_0}}},
		Windows:   true, Sinks: true, Approximate: true,
	}))
	for _, source := range []string{"attention", "approx_attention_64", "rope"} {
		assert.Contains(t, be.launcher.modules, source+"_q8_0")
		assert.NotContains(t, be.launcher.modules, source+"_f16")
	}
}
