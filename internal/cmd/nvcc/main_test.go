package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func inToolkit(path string) bool { return strings.HasPrefix(path, "/cuda/") }

func TestTidyKeepsOnlyOurLines(t *testing.T) {
	got, err := tidy(`//
// Compiler Build ID: 1
.entry k()
{
	.loc	1 4 0

	.loc	1 5 3
	mov.u32 	%r1, %tid.x;
	.loc	1 5 9
	add.s32 	%r1, %r1, 1;
	.loc	2 397 9, function_name $L__info_string0, inlined_at 1 6 2
$L__BB0_1:
	.loc	1 0 9
	// begin inline asm
	bar.sync 0;
}
	.file	1 "/home/a/k.cu"
	.file	2 "/cuda/include/intrinsics.hpp"
	.section	.debug_str
	{
.b8 95,0
	}
`, "a/k.cu", inToolkit)
	require.NoError(t, err)
	assert.Equal(t, `// Code generated from k.cu by nvcc 12.4. DO NOT EDIT.

.entry k()
{
	.loc 1 5 0
	mov.u32 %r1, %tid.x;
	add.s32 %r1, %r1, 1;
$L__BB0_1:
	.loc 1 6 0
	bar.sync 0;
}
.file 1 "k.cu"
`, got)
}

func TestTidyRefusesNamesThatHashThePath(t *testing.T) {
	_, err := tidy(".shared .b8 _ZN36_GLOBAL__N__1f2e3d4c_4_k_cu_1xE[4];\n", "k.cu", inToolkit)
	assert.ErrorContains(t, err, "depends on the folder")
}

func TestOnlyOneReleaseWillDo(t *testing.T) {
	assert.NoError(t, checkRelease("nvcc", "Cuda compilation tools, release 12.4, V12.4.131"))
	assert.ErrorContains(t, checkRelease("nvcc", "Cuda compilation tools, release 12.40, V12.40.1"), "is release 12.40")
	assert.ErrorContains(t, checkRelease("nvcc", ""), "is release unknown")
}

// useNvcc skips the test unless there is a compiler, and gives it an empty cache.
func useNvcc(t *testing.T) {
	if os.Getenv("LOCKSTEP_CUDA") == "" {
		t.Skip("needs nvcc: set LOCKSTEP_CUDA to the folder of a CUDA 12.4 toolkit")
	}
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
}

func write(t *testing.T, dir, name, text string) {
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
}

func read(t *testing.T, dir, name string) string {
	text, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return string(text)
}

func TestVariantsAreTheSameFromAnyFolder(t *testing.T) {
	dirs := []string{t.TempDir(), t.TempDir()}
	for _, dir := range dirs {
		useNvcc(t)
		write(t, dir, "k.cu", "// nvcc:each N 3 5\nextern \"C\" __global__ void k(int* p) { *p = __shfl_xor_sync(~0u, *p, N); }\n")
		require.NoError(t, generate(dir, []string{filepath.Join(dir, "*.cu")}))
	}
	assert.Equal(t, read(t, dirs[0], "k_3.ptx"), read(t, dirs[1], "k_3.ptx"))
	assert.NotEqual(t, read(t, dirs[0], "k_3.ptx"), read(t, dirs[0], "k_5.ptx"))
}

func TestSeveralEachLinesGiveEveryCombination(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "k.cu", "// nvcc:each N 3 5\n// nvcc:each T A B\n")
	all, err := variants(filepath.Join(dir, "k.cu"))
	require.NoError(t, err)
	flags := map[string][]string{}
	for _, v := range all {
		flags[v.output] = v.flags
	}
	assert.Equal(t, map[string][]string{
		"k_3_a.ptx": {"-DN=3", "-DT=A"}, "k_3_b.ptx": {"-DN=3", "-DT=B"}, "k_5_a.ptx": {"-DN=5", "-DT=A"}, "k_5_b.ptx": {"-DN=5", "-DT=B"},
	}, flags)
}

func TestOutputsFollowTheirSources(t *testing.T) {
	useNvcc(t)
	dir := t.TempDir()
	run := func() error { return generate(dir, []string{filepath.Join(dir, "k.cu")}) }
	write(t, dir, "k.cu", "#include \"outer.cuh\"\nextern \"C\" __global__ void k(int* p) { *p = N; }\n")
	write(t, dir, "outer.cuh", "#include <stdint.h>\n # include \"inner.cuh\" // of N\n")
	write(t, dir, "inner.cuh", "#define N 1234\n")
	write(t, dir, "other.cu", "// nvcc:each N 1\n")
	for _, name := range []string{"other_1.ptx", "other_2.ptx", "gone.ptx"} {
		write(t, dir, name, "// Code generated from a source\n")
	}
	write(t, dir, "by_hand.ptx", ".version 8.4\n")
	require.NoError(t, run())
	first := read(t, dir, "k.ptx")
	assert.Contains(t, first, "1234")
	left, _ := fs.Glob(os.DirFS(dir), "*.ptx")
	assert.Equal(t, []string{"by_hand.ptx", "k.ptx", "other_1.ptx"}, left)

	write(t, dir, "k.ptx", first+"edited")
	require.NoError(t, run())
	assert.Equal(t, first, read(t, dir, "k.ptx"))

	write(t, dir, "inner.cuh", "#define N 5678\n")
	require.NoError(t, run())
	assert.Contains(t, read(t, dir, "k.ptx"), "5678")

	write(t, dir, "inner.cuh", "#error planted\n")
	assert.ErrorContains(t, run(), "#error planted")
	write(t, dir, "inner.cuh", "#include HEADER\n")
	assert.ErrorContains(t, run(), "cannot follow #include HEADER")
	write(t, dir, "other_1.cu", "")
	assert.ErrorContains(t, run(), "both produce other_1.ptx")
}
