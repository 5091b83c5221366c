package journal

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzMend checks that mending removes no whole value, and that the next one gets a line of its own.
func FuzzMend(f *testing.F) {
	for _, text := range []string{"[1]\n[\"a", "[1]\r[2]\r", "[1]\n[2]\x00\x00", "[1][2", "notes"} {
		f.Add(text)
	}
	path := filepath.Join(f.TempDir(), "file")
	f.Fuzz(func(t *testing.T, text string) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		j, err := Open(path, 0o600, "[")
		require.NoError(t, err)
		defer j.unlock()
		removed, err := j.Mend()
		if err != nil {
			require.ErrorIs(t, err, ErrForeign)
			require.Equal(t, text, contents(t, path))
			return
		}
		kept, lost := text[:len(text)-int(removed)], text[len(text)-int(removed):]
		require.NotContains(t, lost, "\n")
		for end := range len(lost) {
			require.False(t, json.Valid([]byte(lost[:end+1])), "lost %q", lost)
		}
		if kept != "" {
			kept = strings.TrimSuffix(kept, "\n") + "\n"
		}
		require.NoError(t, j.Append([]int{0}, false))
		require.Equal(t, kept+"[0]\n", contents(t, path))
	})
}
