package cuda

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/internal/verify/effort"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

var tiledTypes = []tensor.Type{tensor.Q8_0, tensor.Q5_0, tensor.Q4_0, tensor.Q4_K, tensor.Q6_K, tensor.F16, tensor.BF16}

var codebookCase = regexp.MustCompile(`IQ[123]_`)

// With one multiprocessor, every tile is as large as it can be. With three, narrow tiles shrink and split their steps.
// The smaller GPU also has fewer stages, and less than a whole wide tile.
func TestTilesOnTheEmulator(t *testing.T) {
	for i, c := range conformance.TileCases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			for multiprocessors, profile := range map[int]emu.Profile{1: emu.H100, 3: emu.T4} {
				if (codebookCase.MatchString(c.Name) || !effort.All()) && (i+i/4)%2 != multiprocessors/2 { // codebook types share their code, so they always take turns
					continue
				}
				d := emu.New(emu.Options{Profile: profile, Seed: uint64(i), Races: true})
				assert.NoError(t, c.Check(opener(claim{d, driver.MultiprocessorCount, multiprocessors}, Options{})))
			}
		})
	}
}

// multiplyBatch runs MatMulAdd on n rows. It returns the loads of the weights, and each kernel's counters.
func multiplyBatch(t *testing.T, w tensor.Tensor, rows int) (*emu.Traffic, map[string]emu.Counters) {
	d := emu.New(emu.Options{})
	options := Options{FloatTensorCores: true, Tuning: map[string]int{minWideFill.Name: 0}}
	be, err := open(d, kernels.Limits{Rows: rows, Sequences: 2, Context: 1}, options)
	require.NoError(t, err)
	m, err := be.NewMatrix(w)
	require.NoError(t, err)
	weights := new(emu.Traffic)
	require.NoError(t, d.Watch(m.(*matrix).lines, weights))
	x, err := be.NewBuffer(rows, w.Cols())
	require.NoError(t, err)
	y, err := be.NewBuffer(rows, w.Rows())
	require.NoError(t, err)
	program := be.Compile(func(b *kernels.Batch) { be.MatMulAdd(b, y, x, m) })
	b := &kernels.Batch{Rows: make([]kernels.Row, rows), Pages: [][]int32{{0}, {0}}}
	b.Rows[rows-1].Seq = 1 // a few rows of one sequence would be a draft
	program.Run(b)
	require.NoError(t, be.Close())
	return weights, d.Counters()
}

// widest is the shape of a prompt's tiles on an H100.
func widest(t tensor.Type) tileShape {
	if slices.Contains(largeTypes, t) {
		return large
	}
	return wide
}

func TestABatchReadsEachWeightOnce(t *testing.T) {
	kernelFor := map[int]string{2: thin.kernel, 8: thin.kernel, 9: narrow.kernel, 16: narrow.kernel}
	for _, typ := range tiledTypes {
		w := tensor.Random(typ, 24, 1024, rand.New(rand.NewPCG(1, 1)), 1)
		kernelFor[64] = widest(typ).kernel
		for rows, kernel := range kernelFor {
			t.Run(fmt.Sprint(typ, " by ", rows), func(t *testing.T) {
				weights, counters := multiplyBatch(t, w, rows)
				assert.Contains(t, counters, kernel)
				assert.EqualValues(t, w.Bytes(), weights.Bytes.Load())
				assert.GreaterOrEqual(t, float64(weights.Bytes.Load())/float64(sectorBytes*weights.Sectors.Load()), 0.99)
			})
		}
	}
}

// Only the last pass over the results may have conflicts, so more runs must add none.
func TestTilesInnerLoopsHaveNoBankConflicts(t *testing.T) {
	for _, typ := range tiledTypes {
		for _, s := range []tileShape{thin, narrow, widest(typ)} {
			conflicts := func(cols int) uint64 {
				w := tensor.Random(typ, 32, cols, rand.New(rand.NewPCG(1, 1)), 1)
				_, counters := multiplyBatch(t, w, s.rows)
				require.Contains(t, counters, s.kernel)
				return counters[s.kernel].BankConflicts
			}
			assert.Equal(t, conflicts(256), conflicts(768), "%s, %s", typ, s.kernel)
		}
	}
}

// Short of a whole prompt, some multiprocessors may stay idle, because smaller tiles would cost more than they are
// worth.
func TestTilesOfAnEightBillionLayerFillAnH100(t *testing.T) {
	be, err := open(emu.New(emu.Options{Profile: emu.H100}), kernels.Limits{}, Options{})
	require.NoError(t, err)
	defer func() { require.NoError(t, be.Close()) }()
	fewestBlocks := map[int]int{8: 128, 16: 128, 32: 128, 64: 128, 128: 96, 256: 128, 512: 256, 2048: 1024}
	for _, typ := range tiledTypes[:5] { // the quantized ones
		for _, size := range [][2]int{{6144, 4096}, {4096, 4096}, {2 * 14336, 4096}, {4096, 14336}} {
			for rows, blocks := range fewestBlocks {
				c := be.chooseTiling(rows, size[0]/panelRows, size[1]/kernels.RunLen, weightBytes{panelBytes: panelRows * typ.Bytes(kernels.RunLen)})
				name := fmt.Sprintf("%s %v by %d: %+v", typ, size, rows, c)
				resident := min(max(c.blocks()/h100Multiprocessors, 1), be.card.maxSharedBytes/c.sharedBytes(), 2)
				inFlight := resident * (c.stages - 1) * c.sharedBytes() / c.stages
				assert.GreaterOrEqual(t, c.blocks(), blocks, name)
				assert.Equal(t, maxTiledWarps, c.crewWarps*c.stepRuns, name)
				assert.GreaterOrEqual(t, inFlight, wantInFlight, name)
			}
		}
	}
}
