package kernelbench

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/bench/ggml"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cuda"
	"github.com/lockstep/lockstep/kernels/ref"
	"github.com/lockstep/lockstep/tensor"
)

func kernelsOfSpec(t *testing.T, types ...tensor.Type) []*Kernel {
	spec := testmodel.Spec{Types: types, Width: 256, Hidden: 512, Heads: 4, KVHeads: 2, HeadDim: 64}
	m, err := model.Open(spec.Build().File(t))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.File.Close()) })
	all, err := OfModel(m.File)
	require.NoError(t, err)
	return all
}

func TestAModelsKernelsAreListedOnceEach(t *testing.T) {
	var got []string
	for _, k := range kernelsOfSpec(t, tensor.Q4_0) {
		got = append(got, fmt.Sprint(k.Operation, " ", k.Types, " ", k.Shape, " ", k.calls, " ", k.work(step{"", 3, 1, 100}).bytes))
	}
	// A row of 256 weights has 8 blocks of 18 bytes. A position has 2 heads of 64 halves, for keys and for values.
	assert.Equal(t, []string{
		fmt.Sprint("Embed Q4_0 273x256 1 ", 3*144),
		fmt.Sprint("Project Q4_0 256+128+128x256 2 ", 512*144),
		fmt.Sprint("Attend F16 4/2x64 2 ", 3*100*512),
		fmt.Sprint("ProjectAdd Q4_0 256x256 2 ", 256*144),
		fmt.Sprint("Gate Q4_0 512+512x256 2 ", 1024*144),
		fmt.Sprint("ProjectAdd Q4_0 256x512 2 ", 512*144),
		fmt.Sprint("Logits Q4_0 273x256 1 ", 273*144),
		fmt.Sprint("Sample F32 273 1 ", 3*4*273),
	}, got)
}

// ofEveryFamily returns the distinct kernels of the tiny models.
func ofEveryFamily(t *testing.T) (all []*Kernel) {
	paths, err := filepath.Glob("../../../testdata/families/*.gguf")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	seen := map[string]bool{}
	for _, path := range paths {
		m, err := model.Open(path)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, m.File.Close()) })
		own, err := OfModel(m.File)
		require.NoError(t, err)
		calls := 0
		for _, k := range own {
			if calls += k.calls; !seen[k.String()] {
				all, seen[k.String()] = append(all, k), true
			}
		}
		assert.Equal(t, len(trace.Calls(m.Config.Walk))+1, calls, path)
	}
	return all
}

func parsed(t *testing.T, texts ...string) (all []*Kernel) {
	for _, text := range texts {
		k, err := Parse(text)
		require.NoError(t, err, text)
		all = append(all, k)
	}
	return all
}

// oneOfEachKind has every operation.
var oneOfEachKind = []string{
	"embed:q8_0:100x64", "matmul:q8_0:64+32x64,norm", "matmul-add:q8_0:32x64", "glu:q8_0:32x64,norm,gelu", "logits:q8_0:100x64,norm",
	"moe:q8_0:2/8x32x64,norm,scales", "attention:2/1x32", "attention:2/1x32,q8_0", "attention:2/1x32,window=20,shared", "conv:4x64", "delta-rule:2/1x32",
	"rowwise:64,norm,gate,silu", "sample:300,top-p=0.9",
}

func firstResult(t *testing.T, be kernels.Backend, w *work, r rotation) (*runner, []float32) {
	ours, err := prepare(t.Context(), be, w, r)
	require.NoError(t, err)
	result, err := ours.once()
	require.NoError(t, err)
	return ours, result
}

// The emulator counts the loads, so a speed cannot be claimed for bytes that were not read.
func TestAPassReadsTheBytesThatItIsCreditedWith(t *testing.T) {
	s, r := step{"", 2, 1, 90}, rotation{passes: 1, calls: 2}
	for _, k := range parsed(t, oneOfEachKind...) {
		d, w := emu.New(emu.Options{}), k.work(s)
		be, err := cuda.Open(s.limits(), cuda.Options{Driver: driver.Named(d)})
		require.NoError(t, err)
		ours, got := firstResult(t, be, w, r)
		_, want := firstResult(t, ref.New(s.limits()), w, r)
		assert.Equal(t, want, got, "%s", k)

		d.ResetCounters()
		require.NoError(t, ours.run(1))
		least := r.calls * w.bytes
		if k.Operation == trace.Sample {
			least = w.bytes
		}
		assert.GreaterOrEqual(t, int(d.Total().BytesLoaded), least, "%s", k)
		require.NoError(t, be.Close())
	}
}

func TestThousandsOfCallsLeaveTheValuesOfTheSameSize(t *testing.T) {
	for _, k := range parsed(t, "conv:4x8", "delta-rule:2/1x8", "attention:1/1x8", "rowwise:8,scale") {
		for _, s := range []step{{"", 1, 1, 1}, {"", 1, 3, 3}, {"", 1, 1, 9}} {
			ours, _ := firstResult(t, ref.New(s.limits()), k.work(s), rotation{1, 1})
			require.NoError(t, ours.run(2000))
			last, err := ours.once()
			require.NoError(t, err)
			for _, v := range last {
				assert.InDelta(t, -3, math.Log10(math.Abs(float64(v))), 5, "%s", k)
			}
		}
	}
}

func TestOperationsAreCountedAsTheManualSays(t *testing.T) {
	s := step{"", 2, 3, 10} // positions 7, 8 and 9
	for text, want := range map[string]int{
		"matmul:q8_0:64+32x64":     6 * 2 * 96 * 64,
		"glu:f16:32x64":            6 * 2 * 2 * 32 * 64,
		"moe:q8_0:2/8x32x64":       6 * 2 * 2 * 3 * 32 * 64,
		"attention:4/2x8":          2 * (8 + 9 + 10) * 4 * 4 * 8,
		"attention:4/2x8,window=9": 2 * (8 + 9 + 9) * 4 * 4 * 8,
		"conv:4x64":                6 * 2 * 4 * 64,
		"delta-rule:4/2x16":        6 * 7 * 4 * 16 * 16,
		"embed:f16:10x8":           0,
		"rowwise:8,norm":           0,
	} {
		assert.Equal(t, want, parsed(t, text)[0].ops(s), text)
	}
}

func TestAKernelIsHeldToTheCeilingOfItsArithmetic(t *testing.T) {
	var onCPU, onGPU []string
	for _, k := range parsed(t, "matmul:f32+q4_0:8+64x64", "glu:bf16:8x8", "attention:1/1x8", "matmul:f32:8x8", "conv:4x8") {
		onCPU, onGPU = append(onCPU, k.arithmetic(nil)), append(onGPU, k.arithmetic(map[string]float64{"f16": 1}))
	}
	assert.Equal(t, []string{"int8", "f32", "f32", "f32", "f32"}, onCPU)
	assert.Equal(t, []string{"int8", "f16", "f16", "f32", "f32"}, onGPU)
}

func TestRoutingIsUnevenAndCallsShareNoExpert(t *testing.T) {
	const count, used = 128, 8
	loads := func(logits []float32) (tokens [count]int) {
		for row := range slices.Chunk(logits, count) {
			least := slices.Sorted(slices.Values(row))[count-used]
			for e, logit := range row {
				if logit >= least {
					tokens[e]++
				}
			}
		}
		return tokens
	}
	k := parsed(t, "moe:q8_0:8/128x32x32")[0]
	const expertBytes = 3 * 32 * 34
	for _, rows := range []int{1, 3, 512} {
		w := k.work(step{"", 1, rows, rows})
		owners := map[int]int{}
		for version, logits := range w.theirs.(ggml.MoE).Routings {
			chosen, tokens := 0, loads(logits)
			for e, n := range tokens {
				if n > 0 {
					assert.NotContains(t, owners, e)
					owners[e], chosen = version, chosen+1
				}
			}
			assert.Equal(t, chosen*expertBytes, w.bytes)
			assert.Greater(t, slices.Max(tokens[:]), 3*rows*used/count)
		}
		assert.Greater(t, len(owners), count/2)
	}
}

// meter is ref, but counts the calls on each matrix.
type meter struct {
	kernels.Backend
	calls []int
}

type numbered struct {
	kernels.Matrix
	number int
}

func (m *meter) NewMatrix(t tensor.Tensor) (kernels.Matrix, error) {
	m.calls = append(m.calls, 0)
	return numbered{base.NewMatrix(t), len(m.calls) - 1}, nil
}

func (m *meter) MatMulAdd(_ *kernels.Batch, _, _ kernels.Buffer, w kernels.Matrix) {
	m.calls[w.(numbered).number]++
}

func TestTheCopiesFillTheWorkingSetAndTakeTurns(t *testing.T) {
	k := kernelsOfSpec(t, tensor.F32)[3] // 256 KiB
	for _, c := range []struct {
		queued bool
		rows   int
		want   rotation
	}{{false, 1, rotation{1, 8}}, {false, 32, rotation{4, 2}}, {false, 256, rotation{8, 1}}, {true, 256, rotation{1, 8}}} {
		s := step{"", 1, c.rows, c.rows}
		r := (&bench{Config: Config{WorkingSet: 2}, queued: c.queued}).rotationFor(k.work(s))
		require.Equal(t, c.want, r)
		be := &meter{Backend: ref.New(s.limits())}
		ours, err := prepare(t.Context(), be, k.work(s), r)
		require.NoError(t, err)
		for range r.passes {
			require.NoError(t, ours.run(1))
		}
		assert.Equal(t, []int{1, 1, 1, 1, 1, 1, 1, 1}, be.calls)
	}
}

func TestAFeatureThatTheSelfCheckTurnedOffIsNotTimed(t *testing.T) {
	passed := cuda.Options{NoDependentLaunch: true, NoGraphs: true}
	passed.Driver = driver.Named(emu.New(emu.Options{}))
	keeper, err := cuda.Open(kernels.Limits{}, passed)
	require.NoError(t, err)
	defer keeper.Close()
	b := &bench{}
	b.settle(keeper)
	assert.Equal(t, device.Options{Options: model.Options{NoDependentLaunch: true, NoGraphs: true, Invariant: true}, NoSelfCheck: true}, b.options)
}

func TestTimingStopsWhenInterrupted(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	_, err := timings(ctx, func(int) error { interrupt(); return nil }, 3)
	assert.ErrorIs(t, err, context.Canceled)
}
