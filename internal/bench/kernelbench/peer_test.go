package kernelbench

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/cpu"

	"github.com/lockstep/lockstep/internal/bench/ggml"
	"github.com/lockstep/lockstep/internal/bench/measure"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/kernels/ref"
)

func ggmlDir(t *testing.T) string {
	dir := os.Getenv("LOCKSTEP_GGML")
	if dir == "" {
		t.Skip("needs ggml: set LOCKSTEP_GGML to a folder of its shared libraries")
	}
	return dir
}

func openGGML(t *testing.T) *ggml.Device {
	d, err := ggml.Open(ggmlDir(t), "cpu", 1)
	require.NoError(t, err)
	t.Cleanup(d.Close)
	return d
}

// apart is the difference of ggml's result for one kernel from ref's for another, after some passes.
func apart(t *testing.T, d *ggml.Device, ours, theirs *Kernel, s step, passes int) float64 {
	r := rotation{passes: 1, calls: 2}
	mine, err := prepare(t.Context(), ref.New(s.limits()), ours.work(s), r)
	require.NoError(t, err)
	peer, err := theirs.work(s).theirs.Prepare(d, r.passes, r.calls)
	require.NoError(t, err, "%s", theirs)
	defer peer.Close()
	require.NoError(t, mine.run(passes))
	require.NoError(t, peer.Run(passes))
	want, err := mine.once()
	require.NoError(t, err)
	got, err := peer.Once()
	require.NoError(t, err)
	require.Len(t, got, len(want), "%s", ours)
	return difference(want, got)
}

// Decoding past every window, a prompt from its start, and a chunk whose rows see different windows.
var steps = []step{{"tg", 3, 1, 150}, {"pp", 1, 5, 5}, {"pp", 2, 9, 70}}

// For F16 weights, ggml rounds activations to halves, and it takes GELU from a table of halves.
const floatTolerance = 0.003

func TestGGMLDoesTheSameWorkForEveryFamily(t *testing.T) {
	d := openGGML(t)
	for _, k := range ofEveryFamily(t) {
		for _, s := range steps {
			if k.runs(s) {
				assert.Less(t, apart(t, d, k, k, s, 0), floatTolerance, "%s in %v", k, s)
			}
		}
	}
}

func TestGGMLDoesTheSameWorkForOtherTypesAndSettings(t *testing.T) {
	d := openGGML(t)
	for _, k := range parsed(t,
		"embed:q6_k:50x256", "matmul:q4_k+q4_k+q6_k:64+32+32x256,norm", "matmul-add:q4_0:64x256", "glu:q8_0:64x256,norm,merged",
		"logits:q5_k:50x256,norm", "moe:q4_k+q4_k+q6_k:2/4x256x256,norm", "moe:q4_0:1/4x32x64,merged", "moe:mxfp4:32/32x32x32",
		"sample:5000,temp=1.5,top-k=5", "sample:5000,temp=3,top-p=0.5", "sample:5000,temp=2,min-p=0.2", "attention:4/2x32,q8_0",
	) {
		for _, s := range steps {
			if k.runs(s) {
				assert.Less(t, apart(t, d, k, k, s, 0), 0.025, "%s in %v", k, s) // each rounds activations to bytes in its own way
			}
		}
	}
}

func TestGGMLCarriesTheRecurrentStateAsWeDo(t *testing.T) {
	d, k := openGGML(t), parsed(t, "delta-rule:4/2x16")[0]
	for _, s := range steps {
		assert.Less(t, apart(t, d, k, k, s, 1), floatTolerance, "%v", s)
	}
}

func TestOtherWorkWouldNotPassForTheSame(t *testing.T) {
	d := openGGML(t)
	for _, pair := range [][2]string{
		{"glu:f16:32x64", "glu:f16:32x64,gelu"},
		{"moe:f16:2/4x32x32", "moe:f16:2/4x32x32,gelu"},
		{"moe:f16:2/4x32x32", "moe:f16:2/4x32x32,scales"},
		{"matmul:f16:32x64", "matmul:f16:32x64,norm"},
		{"attention:4/2x16", "attention:4/2x16,rotary=4"},
		{"attention:4/2x16,window=40", "attention:4/2x16,window=41"},
		{"rowwise:64,norm", "rowwise:64,layer-norm"},
		{"sample:5000,temp=2", "sample:5000,temp=2,top-p=0.9"},
	} {
		k := parsed(t, pair[:]...)
		assert.Greater(t, apart(t, d, k[0], k[1], steps[0], 0), maxDifference, pair)
	}
}

func runBeside(t *testing.T, dir string, texts ...string) (r *Report, warnings []string) {
	r, err := Run(t.Context(), parsed(t, texts...), Config{
		Options: model.Options{Device: "cpu", Threads: 1, Warn: func(text string) { warnings = append(warnings, text) }},
		Work:    measure.Workload{Generate: 2}, Repeats: 1, WorkingSet: 1, GGML: dir,
	})
	require.NoError(t, err)
	return r, warnings
}

func TestABuildWithoutTheMachinesInstructionsGetsAWarning(t *testing.T) {
	r, warnings := runBeside(t, ggmlDir(t), "matmul:q4_0:64x256")
	assert.Positive(t, r.Kernels[0].GGML)
	assert.Empty(t, r.Kernels[0].GGMLNote)
	require.NotEmpty(t, r.GGMLBuild.Features)
	if !cpu.X86.HasAVX2 || slices.Contains(r.GGMLBuild.Features, "AVX2") {
		assert.NotContains(t, r.GGMLBuild.Lacks, "AVX2")
		t.Skip("needs a processor with AVX2 and a ggml without, such as conda-forge's")
	}
	require.Len(t, warnings, 1)
	assert.Regexp(t, "without this machine's .*AVX2.*GGML_NATIVE", warnings[0])
}

func TestARowSaysWhatThePeerLacks(t *testing.T) {
	libraries, err := filepath.Glob(filepath.Join(ggmlDir(t), "libggml*"))
	require.NoError(t, err)
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's loader")
	}
	openGGML(t) // which finds what those libraries need
	dir := t.TempDir()
	for _, path := range libraries {
		require.NoError(t, os.Symlink(path, filepath.Join(dir, filepath.Base(path))))
	}
	r, _ := runBeside(t, dir, "sample:100", "rowwise:8,add")
	assert.Zero(t, r.Kernels[0].GGML)
	assert.Contains(t, r.Kernels[0].GGMLNote, "libllama")
	assert.Positive(t, r.Kernels[1].GGML)
}
