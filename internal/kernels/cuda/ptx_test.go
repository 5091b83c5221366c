package cuda

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func eachModule(t *testing.T, test func(t *testing.T, path, ptx string)) {
	paths, err := fs.Glob(ptxFiles, "ptx/*.ptx")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		ptx, err := ptxFiles.ReadFile(path)
		require.NoError(t, err)
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, path, string(ptx)) })
	}
}

var (
	approximate = regexp.MustCompile(`\.(approx|ftz|full)\b`)
	// Without an explicit rounding mode, ptxas is free to fuse a product with a sum.
	floatArithmetic = regexp.MustCompile(`\b(add|sub|mul|mad|fma|div|rcp|sqrt)(\.\w+)*\.b?f(16|32|64)`)
)

// inexact reports whether a line of PTX may give other bits than IEEE arithmetic in the order written.
func inexact(line string) bool {
	op := floatArithmetic.FindString(line)
	return approximate.MatchString(line) || op != "" && !strings.Contains(op, ".rn.")
}

func TestInexactKnowsBadInstructions(t *testing.T) {
	for _, op := range []string{
		"ex2.approx.f32", "max.ftz.f32", "div.full.f32", "mul.f32", "add.f32", "sub.f64", "fma.rz.f32", "atom.global.add.f32",
	} {
		assert.True(t, inexact("\t"+op+" %f1, %f2, %f3;"), op)
	}
	for _, op := range []string{"mul.rn.f32", "add.s32", "mul.wide.u32", "cvt.f32.f16", "max.f32"} {
		assert.False(t, inexact("\t"+op+" %f1, %f2, %f3;"), op)
	}
}

func TestPTXIsExactAndBounded(t *testing.T) {
	eachModule(t, func(t *testing.T, path, ptx string) {
		exact := !strings.HasPrefix(path, "ptx/approx_") // those run only with FloatTensorCores
		for line := range strings.Lines(ptx) {
			if exact && (strings.Contains(line, ".f") || strings.Contains(line, ".approx")) && inexact(line) {
				t.Errorf("not exact: %s", line)
			}
		}
		assert.Contains(t, ptx, "\n.version 8.4\n.target sm_80\n", "findCard checks for these")
		entries := strings.Split(ptx, ".entry ")[1:]
		assert.NotEmpty(t, entries)
		for _, entry := range entries {
			header, _, _ := strings.Cut(entry, "{")
			assert.Contains(t, header, ".maxntid", "a kernel needs launch bounds")
		}
	})
}

func TestPTXAssemblesWithoutSpillsOrStack(t *testing.T) {
	toolkit := os.Getenv("LOCKSTEP_CUDA")
	if toolkit == "" {
		t.Skip("needs ptxas: set LOCKSTEP_CUDA to the folder of a CUDA 12.4 toolkit")
	}
	const clean = " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
	eachModule(t, func(t *testing.T, path, ptx string) {
		t.Parallel()
		for _, arch := range []string{"sm_80", "sm_86", "sm_89", "sm_90"} {
			cubin := filepath.Join(t.TempDir(), "out.cubin")
			out, err := exec.Command(filepath.Join(toolkit, "bin", "ptxas"), "-v", "-Werror", "-arch", arch, "-o", cubin, path).
				CombinedOutput()
			require.NoError(t, err, "%s", out)
			report := string(out)
			assert.GreaterOrEqual(t, strings.Count(report, clean), strings.Count(ptx, ".entry "), report)
			assert.Equal(t, strings.Count(report, "stack frame"), strings.Count(report, clean), report)
		}
	})
}
