//go:build amd64 || arm64

package cpu

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

func TestRepackGivesUpEachByteOnceItIsCopied(t *testing.T) {
	opened, err := New(kernels.Limits{Rows: 1, Outputs: 1, Sequences: 1, Context: 1}, Options{Threads: 3})
	require.NoError(t, err)
	defer opened.Close()
	be, source := opened.(*backend), tensor.Tensor{Type: tensor.Q8_0, Shape: []int{64, 101}}
	source.Data = slices.Repeat([]byte{1}, source.Bytes())
	want, err := be.NewMatrix(source)
	require.NoError(t, err)
	got, err := be.Repack(source, func(data []byte) {
		for i := range data {
			data[i]++
		}
	})
	require.NoError(t, err)
	assert.Equal(t, want.(*matrix).panels, got.(*matrix).panels)
	assert.Equal(t, slices.Repeat([]byte{2}, source.Bytes()), source.Data)
}
