package cuda

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/kernels"
)

// A kernel that fails here has an instruction that turing.go must learn to lower.
func TestEveryModuleLoadsOnTuring(t *testing.T) {
	be := openEmpty(t, emu.New(emu.Options{Profile: emu.T4}), Options{})
	eachModule(t, func(t *testing.T, path, ptx string) {
		assert.Equal(t, strings.Count(ptx, "\n"), strings.Count(forTuring(ptx), "\n"), "errors name the committed file's lines")
		err := be.do(func() error {
			_, err := be.module(strings.TrimSuffix(strings.TrimPrefix(path, "ptx/"), ".ptx"))
			return err
		})
		if runsOnTuring(path) {
			assert.NoError(t, err)
		} else {
			assert.ErrorIs(t, err, driver.ErrInvalidPTX)
			assert.ErrorContains(t, err, "it needs .target sm_80")
		}
	})
}

func TestTuringsSamplerTakesTheVocabulariesThatFit(t *testing.T) {
	const most = 819200
	d := emu.New(emu.Options{Profile: emu.T4})
	require.NoError(t, conformance.RandomSampleCase(most, 1, 1, 0).Check(opener(d, Options{})))
	_, err := openEmpty(t, d, Options{}).NewSampler(most + 1)
	assert.EqualError(t, err, "the vocabulary has 819201 tokens, and the sampler on emulated T4 takes up to 819200: use the CPU")
	assert.Equal(t, kernels.MaxVocab, openEmpty(t, emu.New(emu.Options{Profile: emu.SM86}), Options{}).card.mostTokens())
}
