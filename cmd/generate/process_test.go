//go:build unix

package main

import (
	"os"
	"os/exec"
	"regexp"
	"sync"
	"testing"
	"time"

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
