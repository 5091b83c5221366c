package tuner

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/gpu/tuning"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cuda"
	"github.com/lockstep/lockstep/kvcache"
	"github.com/lockstep/lockstep/tensor"
)

// With two rows, tiled-min-rows=3 takes the matmuls from the mmq kernels to matmul_tile and glu_tile.
var (
	twoRows  = kernels.Limits{Rows: 2, Outputs: 1, Sequences: 1, Context: 8}
	minRows  = tuning.Key{Class: tuning.NewClass(tuning.Layers, 2, 0), Name: "tiled-min-rows"}
	dp4a     = tuning.Choices{minRows: 3}
	q4Model  = withTypes(tensor.Q4_0)
	onTiles  = func(c map[string]emu.Counters) bool { return c["mmq_thin"].Launches > 0 }
	slowDP4A = func(c map[string]emu.Counters) float64 { return pick(onTiles(c), 2000, 2100) }
	fastDP4A = func(c map[string]emu.Counters) float64 { return pick(onTiles(c), 2100, 2000) }
)

func pick(condition bool, yes, no float64) float64 {
	if condition {
		return yes
	}
	return no
}

func searchAll(t *testing.T, b *bench) Result {
	t.Helper()
	result, err := b.Search(t.Context(), 0, nil)
	require.NoError(t, err)
	require.True(t, result.Complete)
	return result
}

func TestTheFasterOfTwoVariantsIsChosenAndRuns(t *testing.T) {
	for _, c := range []struct {
		cost func(map[string]emu.Counters) float64
		want tuning.Choices
	}{{fastDP4A, dp4a}, {slowDP4A, tuning.Choices{}}} {
		for _, noGraphs := range []bool{false, true} {
			b := setup{options: cuda.Options{NoGraphs: noGraphs}}.open(t).only(minRows.Name).plant(c.cost)
			before := b.prompt(t)
			require.True(t, onTiles(b.emulator.Counters()))

			result := searchAll(t, b)
			assert.Equal(t, c.want, result.Choices)
			assert.Empty(t, result.Problems)
			assert.Equal(t, before, b.prompt(t))
			assert.Equal(t, len(c.want) == 0, onTiles(b.emulator.Counters()), "the graph that had been made is made again")
		}
	}
}

func TestTheDefaultStaysUnlessAnotherIsClearlyFaster(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		micros func(tiles bool, turn int) float64
		chosen bool
	}{
		"half a percent faster":        {func(tiles bool, _ int) float64 { return pick(tiles, 2010, 2000) }, false},
		"two percent faster":           {func(tiles bool, _ int) float64 { return pick(tiles, 2040, 2000) }, true},
		"equal, in noise":              {func(bool, int) float64 { return 2000 + 1000*rng.Float64() }, false},
		"equal, on a GPU that warms":   {func(_ bool, turn int) float64 { return 9000 * (1 - 0.03*float64(turn)) }, false},
		"faster, on a GPU that slows":  {func(tiles bool, turn int) float64 { return pick(tiles, 2200, 2000) * (1 + 0.03*float64(turn)) }, true},
		"faster, but disturbed once":   {func(tiles bool, turn int) float64 { return pick(tiles, 2100, pick(turn/2 == 3, 9000, 2000)) }, true},
		"slower, and the other lagged": {func(tiles bool, turn int) float64 { return pick(tiles, pick(turn < 5, 90000, 2000), 2100) }, false},
	} {
		turn := 0
		b := setup{}.open(t).only(minRows.Name).plant(func(counted map[string]emu.Counters) float64 {
			turn++
			return c.micros(onTiles(counted), turn)
		})
		s := b.begin(t)
		require.NoError(t, s.settle(minRows))
		assert.Equal(t, c.chosen, len(s.result.Choices) > 0, name)
	}
}

func TestTheUsersChoiceWins(t *testing.T) {
	b := setup{options: cuda.Options{Tuning: map[string]int{minRows.Name: 2}}}.open(t).only(minRows.Name).plant(fastDP4A)
	require.Equal(t, dp4a, searchAll(t, b).Choices)
	b.prompt(t)
	assert.True(t, onTiles(b.emulator.Counters()))
}

func TestTheBudgetIsKeptAndSpentInOrderOfValue(t *testing.T) {
	limits := kernels.Limits{Rows: 4, Outputs: 1, Sequences: 1, Context: 8}
	for _, c := range []struct {
		budget time.Duration
		micros float64
	}{{time.Millisecond, 2000}, {50 * time.Millisecond, 2000}, {FirstRun, 100_000}, {FirstRun, 900_000}} {
		b := setup{limits: limits}.open(t).plant(func(map[string]emu.Counters) float64 { return c.micros })
		var names []string
		result, err := b.Search(t.Context(), c.budget, func(c Comparison) { names = append(names, c.Name) })
		require.NoError(t, err)
		assert.False(t, result.Complete)
		oneStep := time.Duration(c.micros) * time.Microsecond // the first cannot be foreseen
		assert.LessOrEqual(t, b.elapsed, max(c.budget, oneStep))
		if c.budget > 20*oneStep {
			assert.Greater(t, b.elapsed, c.budget*8/10)
			assert.Equal(t, []string{"attend-fill", "tiled-min-rows"}, slices.Compact(names)[:2])
		}
	}
}

func TestAnInterruptEndsTheSearch(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	b := setup{}.open(t).plant(func(c map[string]emu.Counters) float64 { interrupt(); return fastDP4A(c) })
	_, err := b.Search(ctx, 0, nil)
	assert.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, b.Choices)
}

func TestAVariantThatIsWrongIsReportedAndNeverChosen(t *testing.T) {
	for name, c := range map[string]struct {
		gpu  faulty
		want string
	}{
		"other rounding":  {faulty{kernel: "matmul_tile", from: "fma.rn.f32", to: "fma.rz.f32"}, "it changes value"},
		"no output":       {faulty{kernel: "glu_tile", skip: true}, "it changes value"},
		"a failed launch": {faulty{kernel: "glu_tile", refuse: true}, "glu_tile"},
	} {
		b := setup{fault: c.gpu, limits: kernels.Limits{Rows: 4, Outputs: 1, Sequences: 1, Context: 8}}.open(t).only(minRows.Name).plant(fastDP4A)
		before := b.prompt(t)
		result := searchAll(t, b)
		assert.Empty(t, result.Choices, name)
		require.NotEmpty(t, result.Problems, name)
		assert.Regexp(t, `^tiled-min-rows=3 is left out of the tuning \(layers, 2 rows\): .*`+c.want, result.Problems[0], name)
		assert.Len(t, result.Problems, 4, "%s: each value once", name)
		assert.Equal(t, before, b.prompt(t), name)
	}
}

func TestAGPUThatVariesIsNotTuned(t *testing.T) {
	var b *bench
	b = setup{}.open(t).only(minRows.Name).plant(func(c map[string]emu.Counters) float64 {
		x := b.calls[0].Out
		require.NoError(t, b.gpu.Write(x, []float32{float32(b.elapsed)}))
		require.NoError(t, b.gpu.Read(nil, x, 0))
		return fastDP4A(c)
	})
	result, err := b.Search(t.Context(), 0, nil)
	assert.ErrorContains(t, err, "different results twice")
	assert.Empty(t, result.Problems, "no value is to blame")
	assert.Empty(t, b.Choices)
}

func TestNaNIsNoAgreement(t *testing.T) {
	model := q4Model.Build()
	copy(model.Tensor("blk.0.ffn_norm.weight").Data, []byte{0xff, 0xff, 0xff, 0xff})
	result := searchAll(t, setup{path: model.File(t)}.open(t).only(minRows.Name).plant(fastDP4A))
	assert.Empty(t, result.Choices)
	assert.Equal(t, []string{"the tuning leaves out layers, 2 rows, whose results hold NaN and so cannot be compared"}, result.Problems)
}

// The planted clock favours whatever takes work off the float tensor cores.
func TestChoicesThatWouldChangeABitAreNotTried(t *testing.T) {
	f16 := withTypes(tensor.F16).Build().File(t)
	b := setup{path: f16, options: cuda.Options{FloatTensorCores: true}, limits: kernels.Limits{Rows: 32, Outputs: 1, Sequences: 1, Context: 32}}.open(t)
	b.only(minRows.Name, "attend-tensor-rows").plant(func(c map[string]emu.Counters) float64 {
		return 2000 + float64(c["mmq_thin"].MMA+c["mmq_narrow"].MMA+c["flash_attention"].MMA)
	})
	assert.Equal(t, Result{Choices: tuning.Choices{}, Complete: true}, searchAll(t, b))
}

// Its clock is noise, so many choices change.
func TestTuningLeavesNoTraceInAnyKindOfModel(t *testing.T) {
	for _, family := range []string{"qwen35moe", "gemma4", "gpt2"} {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			s := setup{
				path: "../../../testdata/families/" + family + ".gguf", options: cuda.Options{FloatTensorCores: true},
				limits: kernels.Limits{Rows: 2, Outputs: 2, Sequences: 2, Context: 8},
			}
			want, b, rng := s.open(t).prompt(t), s.open(t), rand.New(rand.NewPCG(2, 2))
			b.only("attend-fill", minRows.Name, "product-own-input-kb")
			b.plant(func(map[string]emu.Counters) float64 { return 1 + rng.Float64() }).Clock.Modelled = true
			head, layers, _ := splitLayers(b.calls)
			for _, layer := range layers {
				require.Same(t, head[0].Out, layer[len(layer)-1].Out, "what is compared is the residual stream")
			}
			free, graphs := b.free(t), b.spy.graphs
			result := searchAll(t, b)
			assert.NotEmpty(t, result.Choices)
			assert.Empty(t, result.Problems)
			assert.Equal(t, graphs, b.spy.graphs)
			assert.LessOrEqual(t, b.spy.mostGraphs, graphs+5)
			assert.InDelta(t, free, b.free(t), 4<<10, "a choice may need a little more scratch")
			assert.Equal(t, want, b.prompt(t))
		})
	}
}

func TestEveryFamilyIsTimedOnEachOfItsKernels(t *testing.T) {
	paths, _ := filepath.Glob("../../../testdata/families/*.gguf")
	require.NotEmpty(t, paths)
	for _, path := range paths {
		f, err := gguf.Open(path)
		require.NoError(t, err)
		tuner := planned(t, f, twoRows)
		tuner.Clock.Modelled = true
		timed := slices.Concat(tuner.callsOf(minRows.Class), tuner.callsOf(tuning.NewClass(tuning.Logits, 1, 0)))
		for _, c := range tuner.calls {
			assert.True(t, slices.ContainsFunc(timed, func(own trace.Call) bool { return own.String() == c.String() }), "%s: %s", path, c.Label)
		}
		head, layers, tail := splitLayers(tuner.calls)
		labels := func(calls []trace.Call) (all []string) {
			for _, c := range calls {
				all = append(all, c.Label)
			}
			return all
		}
		assert.Equal(t, labels(tuner.calls), labels(slices.Concat(head, slices.Concat(layers...), tail)), path)
		require.NoError(t, f.Close())
	}
}

func TestEnoughLayersAreTimedToLeaveTheCache(t *testing.T) {
	layersIn := func(l2Bytes int) (n int) {
		for _, c := range (setup{l2Bytes: l2Bytes}).open(t).plant(nil).callsOf(minRows.Class) {
			n += strings.Count(c.Label, "ffn_down")
		}
		return n
	}
	const layerBytes = (2*32*32 + 2*16*32 + 3*64*32) * 18 / 32
	assert.Equal(t, 1, layersIn(layerBytes/4))
	assert.Equal(t, 2, layersIn(layerBytes/3))
}

func TestEveryBatchLiesInItsClassAndWithinTheLimits(t *testing.T) {
	f, err := gguf.Open(testmodel.Tiny.Build().File(t))
	require.NoError(t, err)
	defer f.Close()
	for _, limits := range []kernels.Limits{
		{Rows: 1, Outputs: 1, Sequences: 1, Context: 1},
		{Rows: 263, Outputs: 8, Sequences: 8, Context: 8192},
		{Rows: 256, Outputs: 64, Sequences: 1, Context: 640},
		{Rows: 17, Outputs: 3, Sequences: 3, Context: 5},
		{Rows: 8447, Outputs: 256, Sequences: 256, Context: 1 << 20},
	} {
		tuner := planned(t, f, limits)
		for _, tuner.pages = range []int{kernels.Pages(limits.Context), limits.Sequences * kernels.Pages(limits.Context)} {
			classes := tuner.classes()
			assert.Contains(t, classes, tuning.NewClass(tuning.Attention, 1, limits.Context))
			for _, c := range classes[1:] {
				b := tuner.batchOf(c)
				assert.Equal(t, c, tuning.NewClass(c.Part, len(b.Rows), int(b.Rows[len(b.Rows)-1].Pos)+1))
				require.True(t, len(b.Rows) <= limits.Rows && len(b.Outputs) <= limits.Outputs, c)
				for _, r := range b.Rows {
					require.True(t, r.Pos >= 0 && int(r.Pos) < limits.Context && int(r.Seq) < limits.Sequences, c)
					require.Less(t, int(b.Pages[r.Seq][int(r.Pos)/kernels.PageLen]), tuner.pages, c)
				}
			}
		}
		assert.Contains(t, tuner.classes(), tuning.NewClass(tuning.Layers, min(limits.Rows, limits.Context), 0))
	}
}

func TestWindowLayersAreTimedWithinTheirOwnPool(t *testing.T) {
	f, err := gguf.Open("../../../testdata/families/gemma4-moe.gguf")
	require.NoError(t, err)
	defer f.Close()
	limits, sliding := kernels.Limits{Rows: 263, Outputs: 8, Sequences: 8, Context: 1 << 16}, kernels.Attention{Window: 40}
	tuner := planned(t, f, limits)
	tuner.WindowPages = kvcache.WindowPages(sliding.Window, kernels.PageLen, limits.Sequences, limits.Rows)
	for _, c := range tuner.classes()[1:] {
		b := tuner.batchOf(c)
		for _, r := range b.Rows {
			require.GreaterOrEqual(t, sliding.Page(b, r, sliding.FirstVisible(r)/kernels.PageLen), 0, c)
			require.Less(t, sliding.Page(b, r, int(r.Pos)/kernels.PageLen), tuner.WindowPages, c)
		}
	}
}

// A tunable whose name put it in the wrong part would be tried, and have no effect.
func TestEveryPartsChoicesReachItsLaunches(t *testing.T) {
	b := setup{multiprocessors: 16, limits: kernels.Limits{Rows: 2, Outputs: 2, Sequences: 2, Context: 1024}}.open(t)
	rig, err := b.newRig()
	require.NoError(t, err)
	defer rig.sibling.Close()
	launches := func(c tuning.Class, choices tuning.Choices) string {
		v, err := rig.variant(c, choices)
		require.NoError(t, err)
		return v.Launches()
	}
	attention, logits := tuning.NewClass(tuning.Attention, 1, 1024), tuning.NewClass(tuning.Logits, 2, 0)
	for key, value := range map[tuning.Key]int{{Class: attention, Name: "attend-fill"}: 0, {Class: logits, Name: minRows.Name}: 3, minRows: 3} {
		assert.NotEqual(t, launches(key.Class, nil), launches(key.Class, tuning.Choices{key: value}), key)
		for _, other := range []tuning.Class{tuning.NewClass(tuning.Attention, 1, 512), tuning.NewClass(tuning.Layers, 1, 0)} {
			assert.Equal(t, launches(other, nil), launches(other, tuning.Choices{key: value}), "%v in %v", key, other)
		}
	}
}

func TestTheSamplerIsTimedOnEightDrawsThatRepeat(t *testing.T) {
	b := setup{}.open(t).plant(func(c map[string]emu.Counters) float64 { return float64(c["sample"].Launches) })
	rig, err := b.newRig()
	require.NoError(t, err)
	defer rig.sibling.Close()
	var results [2][]uint32
	for i := range results {
		v, err := rig.variant(tuning.NewClass(tuning.Sampler, 0, 0), nil)
		require.NoError(t, err)
		var launches float64
		launches, results[i], err = v.run()
		require.NoError(t, err)
		assert.EqualValues(t, 8, launches)
	}
	assert.Equal(t, results[0], results[1])
	assert.Greater(t, len(slices.Compact(slices.Sorted(slices.Values(results[0])))), 2, "the tokens vary")
}
