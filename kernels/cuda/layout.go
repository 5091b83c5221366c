package cuda

import (
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// The sizes in matrix.cuh.
const (
	panelRows   = 8
	vectorBytes = 16
	lineBytes   = panelRows * vectorBytes
)

// A layout is the host's half of one in types.cuh.
type layout struct {
	activations activations
	spareBytes  int // of a run, that do not fit its vectors: its extras and its trailer
}

var layouts = map[tensor.Type]layout{
	tensor.F32:    {floats, 0},
	tensor.F16:    {floats, 0},
	tensor.BF16:   {floats, 0},
	tensor.Q8_0:   {blocks, 0},
	tensor.Q5_0:   {blocks, 0},
	tensor.Q4_0:   {blocks, 0},
	tensor.IQ4_NL: {blocks, 0},
	tensor.MXFP4:  {blocks, 8},
	tensor.Q5_1:   {blocks, 0},
	tensor.Q4_1:   {blocks, 0},
	tensor.Q6_K:   {superblocks, 2},
	tensor.Q5_K:   {superblocks, 0},
	tensor.Q4_K:   {superblocks, 0},
	tensor.Q3_K:   {superblocks, 14},
	tensor.Q2_K:   {superblocks, 4},
	tensor.IQ4_XS: {superblocks, 8},

	tensor.IQ3_S:   {superblocks, 14},
	tensor.IQ3_XXS: {superblocks, 2},
	tensor.IQ2_S:   {superblocks, 2},
	tensor.IQ2_XS:  {superblocks, 10},
	tensor.IQ2_XXS: {superblocks, 2},
	tensor.IQ1_M:   {superblocks, 8},
	tensor.IQ1_S:   {superblocks, 2},
}

// geometry mirrors Geometry in matrix.cuh.
type geometry struct{ runs, rowLines, panelLines int32 }

func geometryOf(t tensor.Type, cols int) geometry {
	runs := ceilDiv(cols, kernels.RunLen)
	spare := layouts[t].spareBytes
	// An odd last block of 32 brings the 2 bytes of its missing partner's scale. It always ends 2 bytes past a word,
	// so they never need another line.
	rowLines := ceilDiv(t.Bytes(cols)-spare*cols/kernels.RunLen, vectorBytes)
	return geometry{int32(runs), int32(rowLines), int32(rowLines + ceilDiv(panelRows*runs*spare, lineBytes))}
}
