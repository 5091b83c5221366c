package cuda

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

func TestPackingAddsAtMostFivePercent(t *testing.T) {
	for _, typ := range tensor.SupportedTypes() {
		for cols := 512; cols <= 28672; cols += typ.BlockLen() {
			packed, file := int(geometryOf(typ, cols).panelLines)*lineBytes, panelRows*typ.Bytes(cols)
			// A narrow panel of a small type is so few lines that rounding up to one adds more.
			rounded := (typ == tensor.MXFP4 && cols == 544 || codebookBytes(typ) > 0 && cols < 1536) && packed == ceilDiv(file, lineBytes)*lineBytes
			if packed < file || 100*packed > 105*file && !rounded {
				t.Fatalf("%s, %d wide: %d bytes for the file's %d", typ, cols, packed, file)
			}
		}
	}
}

// multiplyOnce returns the counters of MatMulAdd's kernel for one row and n weights.
func multiplyOnce(t *testing.T, w tensor.Tensor) emu.Counters {
	d := emu.New(emu.Options{})
	be, err := open(d, kernels.Limits{Rows: 1, Outputs: 1, Sequences: 1, Context: 1}, Options{})
	require.NoError(t, err)
	be.card.multiprocessors = 1 // so two blocks, whatever the number of rows
	m, err := be.NewMatrix(w)
	require.NoError(t, err)
	x, err := be.NewBuffer(1, w.Cols())
	require.NoError(t, err)
	y, err := be.NewBuffer(1, w.Rows())
	require.NoError(t, err)
	require.NoError(t, be.Write(x, make([]float32, w.Cols())))
	be.Compile(func(b *kernels.Batch) { be.MatMulAdd(b, y, x, m) }).Run(small.batch(chunk{0, 0, 1}))
	require.NoError(t, be.Close())
	return d.Counters()["matmul_row"]
}

// Doubling the rows leaves the work on the input as it was, so the difference is the weights' traffic alone.
func TestDecodingReadsEachWeightOnceInWholeSectors(t *testing.T) {
	const cols = 4096
	for _, typ := range tensor.SupportedTypes() {
		for _, rows := range []int{32, 64} { // with 64, a warp takes one run of four panels, as in a model
			coded := codebookBytes(typ) > 0
			if (typ == tensor.Q3_K || coded) && rows == 32 { // a known miss: a trailer fills half a sector, and Q3_K uses 96.5%
				continue
			}
			t.Run(fmt.Sprint(typ, "/", rows), func(t *testing.T) {
				rng := rand.New(rand.NewPCG(1, 1))
				w := tensor.Random(typ, rows, cols, rng, 1)
				less, more := multiplyOnce(t, w), multiplyOnce(t, tensor.Random(typ, 2*rows, cols, rng, 1))
				bytes, sectors := more.BytesLoaded-less.BytesLoaded, more.SectorsLoaded-less.SectorsLoaded
				assert.EqualValues(t, w.Bytes()+4*rows, bytes, "the weights, and y")
				if coded { // their trailers are a larger share, and their lookups meet banks at random
					assert.GreaterOrEqual(t, float64(bytes)/float64(32*sectors), 0.96)
					assert.Less(t, more.BankConflicts, uint64(3*2*rows*cols/4/warpSize), "under four passes for a quad")
					return
				}
				assert.GreaterOrEqual(t, float64(bytes)/float64(32*sectors), 0.98)
				assert.Zero(t, more.BankConflicts)
			})
		}
	}
}
