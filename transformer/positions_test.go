package transformer_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/ref"
	"github.com/lockstep/lockstep/transformer"
)

// countsWrites is a back end that knows how many rows of each buffer have been written.
type countsWrites struct {
	kernels.Backend
	rows map[kernels.Buffer]int
}

func (be countsWrites) Write(dst kernels.Buffer, src []float32) error {
	be.rows[dst] = len(src) / dst.Cols()
	return be.Backend.Write(dst, src)
}

func TestRopeTablesAreFilledAsFarAsTheyAreUsed(t *testing.T) {
	const context = 100_000
	f, err := gguf.Open(testmodel.Tiny.Build().File(t))
	require.NoError(t, err)
	defer f.Close()
	be := countsWrites{ref.New(kernels.Limits{Rows: 64, Outputs: 1, Sequences: 1, Context: context}), map[kernels.Buffer]int{}}
	m, err := transformer.Load(f, be, transformer.Options{Pages: 1})
	require.NoError(t, err)
	var rope kernels.Buffer
	for _, c := range trace.Calls(m.Walk) {
		if c.Rope != nil {
			rope = c.Rope
		}
	}

	b := &kernels.Batch{Rows: make([]kernels.Row, kernels.PageLen), Pages: [][]int32{make([]int32, kernels.Pages(context))}}
	for i := range b.Rows { // every position is in this one page
		b.Rows[i].Pos = int32(i)
	}
	require.NoError(t, m.Forward(b))
	for _, c := range []struct{ pos, filled int }{{8191, 8192}, {8192, 16384}, {100, 16384}, {context - 1, context}} {
		b.Rows = []kernels.Row{{Pos: int32(c.pos)}}
		require.NoError(t, m.Forward(b))
		assert.Equal(t, c.filled, be.rows[rope])
		turns := make([]float32, rope.Cols())
		require.NoError(t, be.Read(turns, rope, c.pos))
		sin, cos := math.Sincos(float64(c.pos)) // the first pair turns by one radian for each position
		assert.InDeltaSlice(t, []float64{cos, sin}, turns[:2], 1e-6)
	}
}
