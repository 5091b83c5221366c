package cuda_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/bench/measure"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cuda"
)

func TestEveryFamilyHasRefsBitsOnTuring(t *testing.T) {
	device.Register("t4", func(l kernels.Limits, _ device.Options) (kernels.Backend, error) {
		return cuda.Open(l, cuda.Options{Driver: driver.Named(emu.New(emu.Options{Profile: emu.T4}))})
	})
	paths, err := filepath.Glob("../../testdata/families/*.gguf")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	tokens := []int32{3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3, 2, 3} // a prompt, and then one row
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			m, err := model.Open(path)
			require.NoError(t, err)
			defer m.File.Close()
			logits := func(device string) (rows [][]float32) {
				in, err := m.LoadWithOutputs(model.Options{Device: device, Chunk: len(tokens) - 1, Context: 32}, len(tokens))
				require.NoError(t, err)
				defer in.Backend.Close()
				require.NoError(t, measure.Logits(t.Context(), in, tokens, 0, func(_ int, row []float32) { rows = append(rows, slices.Clone(row)) }))
				require.Len(t, rows, len(tokens))
				return rows
			}
			assert.Equal(t, logits("ref"), logits("t4"))
		})
	}
}
