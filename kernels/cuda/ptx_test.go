package cuda

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/base"
	nvidia "github.com/lockstep/lockstep/internal/gpu/toolkit"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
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
		"ex2.approx.f32", "max.ftz.f32", "div.full.f32", "mul.f32", "add.f32", "sub.f64", "fma.rz.f32",
		"atom.global.add.f32",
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

// ptxas moves ld.global.nc above the wait, where it would read what the kernel before has not yet written.
func TestKernelsThatLaunchEarlyHaveNoReadOnlyLoads(t *testing.T) {
	eachModule(t, func(t *testing.T, _, ptx string) {
		for _, entry := range strings.Split(ptx, ".entry ")[1:] {
			assert.False(t, strings.Contains(entry, "griddepcontrol") && strings.Contains(entry, ".nc"), entry[:20])
		}
		assert.NotContains(t, ptx, "\tgriddepcontrol", "older GPUs refuse it, so it must stay in a comment")
	})
}

// toolkit runs one of NVIDIA's programs, unless its result is cached, or skips the test.
func toolkit(t *testing.T, program string, args ...string) string {
	root := os.Getenv("LOCKSTEP_CUDA")
	if root == "" {
		t.Skipf("needs %s: set LOCKSTEP_CUDA to the folder of a CUDA 12.4 toolkit", program)
	}
	out, err := nvidia.Command{Path: filepath.Join(root, "bin", program), Args: args}.Run()
	require.NoError(t, err, "%s", out)
	return out
}

// assemble returns the path of the machine code for one architecture, and ptxas's report.
func assemble(t *testing.T, ptx, arch string) (cubin, report string) {
	ptx = regexp.MustCompile(`(?m)^// .* registers on sm_90\n`).ReplaceAllString(ptx, "") // so the generator's result is found in the cache
	source, cubin := filepath.Join(t.TempDir(), "in.ptx"), filepath.Join(t.TempDir(), "out.cubin")
	require.NoError(t, os.WriteFile(source, []byte(ptx), 0o644))
	return cubin, toolkit(t, "ptxas", "-v", "-Werror", "-arch", arch, "-o", cubin, source)
}

// globalAccess matches the machine instructions that reach global memory.
var globalAccess = regexp.MustCompile(`\b(LDG|LDGSTS|STG|ATOMG|REDG?)\.[.\w]*`)

var allowedEarly = regexp.MustCompile(`^LDG\.E\.E[FL]|^LDGSTS.*\.LTC128B`)

var (
	machineLine = regexp.MustCompile(`(?m)^(\.L_x_\d+):|/\*[0-9a-f]{4,}\*/ +(@\S+ +)?([^;]*?) *;`)
	branchLabel = regexp.MustCompile(`\.L_x_\d+`)
)

// beforeTheWait returns the instructions that a thread can reach, along any branch, without having waited (ACQBULK).
func beforeTheWait(function string) (early []string) {
	lines := machineLine.FindAllStringSubmatch(function, -1)
	seen := make([]bool, len(lines))
	var walk func(int)
	walk = func(i int) {
		for ; i < len(lines) && !seen[i]; i++ {
			seen[i] = true
			always, text := lines[i][2] == "", lines[i][3]
			if always && text == "ACQBULK" {
				return
			}
			early = append(early, lines[i][2]+text)
			if strings.HasPrefix(text, "BRA") {
				walk(slices.IndexFunc(lines, func(line []string) bool { return line[1] == branchLabel.FindString(text) }))
			}
			if always && (text == "EXIT" || strings.HasPrefix(text, "BRA `")) {
				return
			}
		}
	}
	walk(0)
	return early
}

func TestBeforeTheWaitFollowsEveryBranch(t *testing.T) {
	early := beforeTheWait(`
		/*0000*/ @P0 BRA ` + "`" + `(.L_x_1) ;
		/*0010*/ ACQBULK ;
		/*0020*/ STG.E [R2.64], R0 ;
		/*0030*/ EXIT ;
.L_x_1:
		/*0040*/ LDG.E R0, [R2.64] ;
		/*0050*/ ACQBULK ;
		/*0060*/ EXIT ;`)
	assert.Equal(t, []string{"LDG.E"}, globalAccess.FindAllString(strings.Join(early, "\n"), -1))
	assert.NotContains(t, early, "EXIT")
}

// checkWaitsComeFirst checks what the emulator cannot: that ptxas has moved nothing above a kernel's wait but
// loads of weights and of the batch, which have marks of their own, and has sent no load through the read-only cache.
func checkWaitsComeFirst(t *testing.T, machineCode string) {
	functions := strings.Split(machineCode, "\n.text.")[1:]
	assert.NotEmpty(t, functions)
	for _, function := range functions {
		name, _, _ := strings.Cut(function, ":")
		early := strings.Join(beforeTheWait(function), "\n")
		assert.Contains(t, function, "ACQBULK", name)
		assert.NotRegexp(t, `\b(EXIT|BRX)\b`, early, "%s may end, or jump anywhere, before its wait", name)
		for _, access := range globalAccess.FindAllString(early, -1) {
			assert.True(t, allowedEarly.MatchString(access), "%s has %s before its wait", name, access)
		}
		assert.False(t, strings.Contains(function, ".CONSTANT"), "%s has a read-only load", name)
	}
}

func TestPTXAssemblesWithoutSpillsOrStack(t *testing.T) {
	const clean = " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
	toolkit(t, "ptxas", "--version")
	eachModule(t, func(t *testing.T, path, ptx string) {
		t.Parallel()
		// ptxas gives sm_89 the instructions that it gives sm_86.
		texts := map[string]string{"sm_80": ptx, "sm_86": ptx, "sm_90": forHopper.Replace(ptx)}
		if runsOnTuring(path) {
			texts["sm_75"] = forTuring(ptx)
		}
		for arch, text := range texts {
			cubin, report := assemble(t, text, arch)
			if arch == "sm_90" && strings.Contains(text, "griddepcontrol") {
				checkWaitsComeFirst(t, toolkit(t, "nvdisasm", "-c", cubin))
			}
			assert.GreaterOrEqual(t, strings.Count(report, clean), strings.Count(ptx, ".entry "), report)
			assert.Equal(t, strings.Count(report, "stack frame"), strings.Count(report, clean), report)
		}
	})
}

// In Hopper's machine code, a decoding kernel asks for a whole piece of weights (W), waits for the kernel before it (A),
// and only then reads anything else (L). Each later piece is also asked for in one go, between dot products (D).
func TestAThreadLoadsItsWholePieceAtOnce(t *testing.T) {
	letters := map[string]string{"LDG.E.EF.128": "W", "LDG.E.EF": "", "LDG.E.EF.U16": "", "ACQBULK": "A", "IDP.4A": "D", "BAR": "B"}
	instruction := regexp.MustCompile(`LDG[.\w]*|ACQBULK|IDP.4A|BAR`)
	for _, typ := range tensor.SupportedTypes() {
		for _, operation := range []string{"matmul", "glu"} {
			m := matrix{Matrix: base.NewMatrix(tensor.Tensor{Type: typ, Shape: []int{1}})}
			t.Run(m.module(operation), func(t *testing.T) {
				t.Parallel()
				ptx, err := ptxFiles.ReadFile("ptx/" + m.module(operation) + ".ptx")
				require.NoError(t, err)
				cubin, _ := assemble(t, forHopper.Replace(string(ptx)), "sm_90")
				var order strings.Builder
				for _, name := range instruction.FindAllString(toolkit(t, "nvdisasm", "-c", cubin), -1) {
					letter, known := letters[name]
					if !known {
						letter = "L"
					}
					order.WriteString(letter)
				}
				lines := 8 // of floats
				if typ.Quantized() {
					lines = int(geometryOf(typ, kernels.RunLen).rowLines)
				}
				assert.Regexp(t, fmt.Sprintf(`(^|[^W])W{%d}A[LBD]+W{%[1]d}B`, lines), order.String())
			})
		}
	}
}

// runsOnTuring is false for the one module that needs BF16, which [backend.tiled] never chooses there.
func runsOnTuring(path string) bool { return path != "ptx/approx_matmul_bf16.ptx" }
