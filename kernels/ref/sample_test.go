package ref

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

func TestDrawAtTheEndsOfTheRandomBits(t *testing.T) {
	r := sampler{slots: []sequence{{Sampling: kernels.Sampling{Repeat: 1, InvTemp: 1, TopP: kernels.FullShare}}}}
	stages, fault := r.Truncate(0, []float32{-100, -27.5, minusInf, 0, -1}, nil)
	require.Equal(t, kernels.NoFault, fault)
	require.Equal(t, []uint64{1, 0}, stages.Drawn.Weights[2:], "token 1 has the least weight there is, and token 0 has none")

	assert.Equal(t, int32(3), draw(stages, 0))
	assert.Equal(t, int32(1), draw(stages, math.MaxUint64))
}

func TestRandomBitsAreTheFirstTwoWordsOfPhilox(t *testing.T) {
	s := kernels.Sampling{Seed: 0x00000002_00000001, Sample: 4}
	words := exact.Philox([4]uint32{3, 4, 0, 0}, [2]uint32{1, 2})
	assert.Equal(t, uint64(words[0])+uint64(words[1])<<32, exact.Random(s.Seed, s.Sample, 3))
}
