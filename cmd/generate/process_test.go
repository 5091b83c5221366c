//go:build unix

package main

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const patience = time.Minute // only a test that fails waits so long

// program returns a command that runs the program, and that is killed when the test ends.
func program(t *testing.T, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Env = append(os.Environ(), asProgram+"=1")
	return cmd
}

// A screen holds the output that a test has yet to look at.
type screen struct {
	t      *testing.T
	mu     sync.Mutex
	unread []byte
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread = append(s.unread, p...)
	return len(p), nil
}

// expect waits for a pattern, takes the output up to its end, and returns its last group.
func (s *screen) expect(pattern string) string {
	s.t.Helper()
	wanted := regexp.MustCompile(pattern)
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		s.mu.Lock()
		text := string(s.unread)
		at := wanted.FindStringSubmatchIndex(text)
		if at != nil {
			s.unread = s.unread[at[1]:]
		}
		s.mu.Unlock()
		if at != nil {
			return text[at[len(at)-2]:at[len(at)-1]]
		}
		require.Less(s.t, time.Since(start), patience, "%s never came after %q", pattern, text[max(0, len(text)-500):])
	}
}

func TestAClosedPipeOrTerminalLeavesNoLogitsFile(t *testing.T) {
	for _, c := range []struct {
		code int
		want string
		end  func(*exec.Cmd, io.Closer) error
	}{
		{exitFailed, "broken pipe", func(_ *exec.Cmd, stdout io.Closer) error { return stdout.Close() }},
		{exitInterrupted, "interrupted", func(cmd *exec.Cmd, _ io.Closer) error { return cmd.Process.Signal(syscall.SIGHUP) }},
	} {
		dir := t.TempDir()
		// While this process takes SIGHUP, its child starts with the default action, even if the tests run under nohup.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
		cmd := program(t, "-m", tinyFile(t), "-c", "1000000", "--ignore-eos", "--save-logits", filepath.Join(dir, "logits"), "hi")
		var stderr strings.Builder
		cmd.Stderr = &stderr
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		signal.Reset(syscall.SIGHUP)
		_, err = stdout.Read(make([]byte, 1))
		require.NoError(t, err)

		require.NoError(t, c.end(cmd, stdout))
		assert.Error(t, cmd.Wait())
		assert.Equal(t, c.code, cmd.ProcessState.ExitCode())
		assert.Contains(t, stderr.String(), c.want)
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Empty(t, left)
	}
}
