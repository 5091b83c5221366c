//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/verify/damage"
	"github.com/lockstep/lockstep/internal/verify/effort"
)

// jobLines returns n lines of every kind, of which one in a hundred fails.
func jobLines(n int, random *rand.Rand) string {
	var lines strings.Builder
	for i := range n {
		if i%100 == 50 {
			fmt.Fprintln(&lines, noTokenLeft)
			continue
		}
		prompt := []string{`"prompt": [1, %d]`, `"raw": true, "prompt": "%d"`, `"regex": "[a-z]", "prompt": "%d"`, `"messages": [{"role": "user", "content": "%d"}]`}
		kind := i % 3
		if i%20 == 0 { // a conversation costs the most
			kind = 3
		}
		fmt.Fprintf(&lines, `{"id": %d, "max_tokens": %d, `+prompt[kind]+"}\n", i, 1+random.IntN(3), random.IntN(100))
	}
	return lines.String()
}

func TestAJobKilledAtRandomMomentsEndsAsOneThatRanThrough(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	lines, stops := 1000, 4
	if effort.All() {
		lines, stops = 5000, 8
	}
	failed := fmt.Sprintf("%d of %d completions failed", lines/100, lines)
	random, file := rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "out")
	args := []string{"-m", chatFile(t), "--invariant", "--threads", "1", "-s", "1", "--prompts", saveFile(t, "prompts", jobLines(lines, random))}
	through := generate(t, "", append(args, "--json")...)
	require.Contains(t, through.stderr, failed)

	args = append(args, "--out", file)
	for i := range stops {
		// Each run is stopped once the file has reached some size in the next tenth of the whole.
		size := int64((float64(i) + random.Float64()) * float64(len(through.stdout)) / 10)
		if before, err := os.Stat(file); err == nil {
			size = max(size, before.Size())
		}
		signal := []os.Signal{syscall.SIGKILL, syscall.SIGKILL, syscall.SIGKILL, os.Interrupt}[i%4]
		cmd := program(t, append(args, "--batch", fmt.Sprint(1+random.IntN(32)))...)
		require.NoError(t, cmd.Start())
		require.Eventually(t, func() bool {
			info, err := os.Stat(file)
			return err == nil && info.Size() > size
		}, patience, time.Millisecond)
		require.NoError(t, cmd.Process.Signal(signal))
		require.Error(t, cmd.Wait())
		require.NotEqual(t, exitFailed, cmd.ProcessState.ExitCode(), "it was stopped before its end")
	}
	last := generate(t, "", args...)
	assert.Contains(t, last.stderr, "Carrying on")
	assert.Contains(t, last.stderr, failed)
	want, got := lasting(t, through.stdout), lasting(t, readFile(t, file))
	require.Len(t, got, lines)
	for i := range want {
		require.Equal(t, want[i], got[i])
	}
}

func TestAJobCarriesOnAfterAFullDisk(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	line := `{"prompt": "a", "id": "` + strings.Repeat("x", damage.Room*2/5) + `"}` + "\n"
	file := filepath.Join(t.TempDir(), "out")
	args := []string{"-m", tinyFile(t), "-n", "1", "--prompts", saveFile(t, "prompts", strings.Repeat(line, 4)), "--out", file}
	var out outcome
	require.NoError(t, damage.FullDisk(func() error { out = generate(t, "", args...); return nil }))
	assert.Equal(t, exitFailed, out.code)
	assert.Regexp(t, "2 of 4 results are in .*\n.*cannot store a result: .*file too large", out.stderr)
	assert.Len(t, lasting(t, readFile(t, file)), 2)
	succeed(t, "", args...)
	assert.Len(t, lasting(t, readFile(t, file)), 4)
}
