package cuda

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/gpu/timing"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

func TestTheSelfCheckReachesEveryKernelOfACodebookType(t *testing.T) {
	d, types := emu.New(emu.Options{Profile: emu.T4}), []tensor.Type{tensor.IQ1_S}
	require.NoError(t, conformance.Probe(opener(d, Options{}), conformance.Needs{Types: types, Experts: types}))
	for _, kernel := range []string{
		"embed", "matmul_row", "matmul_tile", "glu_row", "glu_tile", thin.kernel, narrow.kernel, wide.kernel, "moe_glu_row", "moe_tile", ragged.kernel,
	} {
		require.Contains(t, d.Counters(), kernel)
	}
}

// BenchmarkModelledCodebooks multiplies by one feed-forward matrix of Llama 3 8B's, alone, with nothing prefetched.
func BenchmarkModelledCodebooks(b *testing.B) {
	const outputs, cols = 14336, 4096
	for _, typ := range []tensor.Type{
		tensor.Q4_K, tensor.Q2_K, tensor.IQ3_S, tensor.IQ3_XXS, tensor.IQ2_S, tensor.IQ2_XS, tensor.IQ2_XXS, tensor.IQ1_M, tensor.IQ1_S,
	} {
		for _, rows := range []int{1, 8} {
			b.Run(fmt.Sprint(typ, "/rows=", rows), func(b *testing.B) {
				w := tensor.Random(typ, 64, cols, rand.New(rand.NewPCG(1, 1)), 1)
				w.Data, w.Shape = slices.Repeat(w.Data, outputs/w.Rows()), []int{cols, outputs}
				var times []timing.Range
				var counted emu.Counters
				for b.Loop() {
					times, counted = modelMatMul(b, w, rows)
				}
				reportModelled(b, timing.Sum(times))
				b.ReportMetric(float64(len(w.Data))/timing.Nominal.DRAM/1e6, "floor-µs")
				b.ReportMetric(float64(counted.Instructions)*warpSize*kernels.RunLen/(outputs*cols), "instructions/run")
			})
		}
	}
}

func modelMatMul(t testing.TB, w tensor.Tensor, rows int) ([]timing.Range, emu.Counters) {
	d := emu.New(emu.Options{})
	be, err := open(d, kernels.Limits{Rows: rows, Sequences: 1, Context: rows}, Options{Tuning: modelledTuning})
	require.NoError(t, err)
	defer func() { require.NoError(t, be.Close()) }()
	m, err := quickMatrix(be, w)
	require.NoError(t, err)
	x, err := be.NewBuffer(rows, w.Cols())
	require.NoError(t, err)
	require.NoError(t, be.Write(x, tensor.Random(tensor.F32, rows, w.Cols(), rand.New(rand.NewPCG(2, 2)), 1).Floats()))
	y, err := be.NewBuffer(rows, w.Rows())
	require.NoError(t, err)
	program := be.Compile(func(b *kernels.Batch) { be.MatMul(b, y, x, kernels.Norm{}, []kernels.Matrix{m}) })
	require.NoError(t, be.Read(nil, y, 0))
	d.ResetCounters()
	launches, err := d.Record(func() error { program.Run(batchAt(0, rows)); return be.Read(nil, y, 0) })
	require.NoError(t, err)
	timing.AsOneGraph(launches)
	return replay(t, nil, launches), d.Total()
}
