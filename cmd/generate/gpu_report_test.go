package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
)

// gpuReport runs the script on a stand-in, which echoes its arguments unless one of the shell's cases takes them.
func gpuReport(t *testing.T, cases string, args ...string) (report string, ran []string, err error) {
	if _, err := exec.LookPath("timeout"); err != nil || runtime.GOOS != "linux" {
		t.Skip("needs Linux's bash and coreutils")
	}
	binary, path := saveFile(t, "generate", "#!/bin/sh\ncase \"$*\" in\n"+cases+"\n*) echo \"ran $*\" ;;\nesac"), filepath.Join(t.TempDir(), "report")
	require.NoError(t, os.Chmod(binary, 0o755))
	err = exec.Command("../../scripts/gpu-report.sh", append([]string{binary, "-o", path}, args...)...).Run()
	text, readErr := os.ReadFile(path)
	require.NoError(t, readErr)
	for _, m := range regexp.MustCompile(`(?m)^ran (.*)`).FindAllStringSubmatch(string(text), -1) {
		ran = append(ran, m[1])
	}
	return string(text), ran, err
}

func TestTheGPUReportGoesInOrderOfValueAndLoadsEachModelOnce(t *testing.T) {
	report, ran, err := gpuReport(t, "")
	require.NoError(t, err, report)
	assert.Regexp(t, `(?s)selftest[^\n]*--real=false.*-t 0.7 -p 0.9.*--sampler.*8b[^\n]*,tuned.*--gpu-layers 16.*--constants.*--verbose.*--modelled[^\n]*$`, strings.Join(ran, "\n"))
	for _, model := range []string{"/1b:", "/7b:", "/8b:"} {
		loads := slices.DeleteFunc(slices.Clone(ran), func(line string) bool {
			return !strings.Contains(line, model) || strings.Contains(line, "--kernels") || strings.Contains(line, "--gpu-layers")
		})
		assert.Len(t, loads, 1, model)
	}

	// The short selftest names its cases, which must still be there.
	var names []string
	for _, c := range slices.Concat(conformance.Cases(), conformance.TileCases(), conformance.SampleCases()) {
		names = append(names, c.Name)
	}
	for _, spec := range testmodel.All {
		names = append(names, "model "+spec.Name)
	}
	_, patterns, found := strings.Cut(ran[1], "--run ")
	require.True(t, found, ran[1])
	for pattern := range strings.SplitSeq(patterns, "|") {
		assert.True(t, slices.ContainsFunc(names, regexp.MustCompile(pattern).MatchString), pattern)
	}
}

// With no file or device to be had, a command that gets past its flags fails with another code than theirs.
func TestTheGPUReportsCommandsAreValid(t *testing.T) {
	_, ran, _ := gpuReport(t, "", "--llama-bench", "peer", "--ggml", "libraries", "--model", "missing.gguf", "--device", "cuda:999")
	require.Greater(t, len(ran), 10)
	for _, line := range ran[1:] {
		line, _, _ = strings.Cut(line, " --run")
		if !strings.HasPrefix(line, "selftest") { // which would start a second process
			out := generate(t, "", strings.Fields(line)...)
			assert.Equal(t, exitFailed, out.code, "%s: %s", line, out.stderr)
		}
	}
}

func TestTheGPUReportCarriesOnAfterFailures(t *testing.T) {
	report, ran, err := gpuReport(t, `*--real=false*|*"--random 7b"*) echo broken; exit 1 ;;
*--compare\ untuned*) exit 1 ;;
*,tuned*) echo 5 tokens/s; exit 1 ;;`)
	assert.EqualError(t, err, "exit status 1")
	for _, want := range []string{"broken\nPROBLEM: exit code 1: short selftest", "broken\nPROBLEM: no file: 7b:q4_0", "--modelled"} {
		assert.Contains(t, report, want)
	}
	again := slices.DeleteFunc(ran, func(line string) bool { return !strings.HasSuffix(line, "--no-autotune --no-dependent-launch") })
	require.Len(t, again, 1, "only a bench that gave no speed is tried again")
	assert.Contains(t, again[0], "/1b:")
}

func TestTheGPUReportStopsAStepThatHangsAndKeepsItsOutput(t *testing.T) {
	report, _, err := gpuReport(t, `*--real=false*) echo half way; sleep 60 ;;`, "--seconds", "6")
	assert.EqualError(t, err, "exit status 1")
	assert.Regexp(t, `(half way\nPROBLEM: stopped after \d s|no time left): short selftest`, report) // the second on a very busy machine
	assert.Contains(t, report, "no time left: constants")
}
