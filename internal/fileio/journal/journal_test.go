package journal

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func contents(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestACrashAtAnyByteLosesOnlyItsLine(t *testing.T) {
	path, long := filepath.Join(t.TempDir(), "file"), `["`+strings.Repeat("x", 9000)+`"]`
	whole := "[1]\n" + long + "\n"
	for cut, want := range map[int]string{
		0: "", 1: "", 3: "[1]\n", 4: "[1]\n", 5: "[1]\n", 4096: "[1]\n", 4100: "[1]\n", len(whole) - 2: "[1]\n", len(whole) - 1: whole, len(whole): whole,
	} {
		require.NoError(t, os.WriteFile(path, []byte(whole[:cut]), 0o600))
		j, err := Open(path, 0o600, "[1", `["`)
		require.NoError(t, err)
		removed, err := j.Mend()
		require.NoError(t, err)
		assert.EqualValues(t, max(0, cut-len(want)), removed)
		require.NoError(t, j.Append([]string{"<"}, true))
		require.NoError(t, j.Close())
		assert.Equal(t, want+`["<"]`+"\n", contents(t, path), cut)
	}
}

func TestAnotherKindOfFileIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, text := range []string{"notes", "notes\n", "[1]\nnotes", "\x00\x00", "[1]\r[2]\r", "[1]\n[2][3]", "[1]\n[2,]", "[1] [2"} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		j, err := Open(path, 0o600, "[")
		require.NoError(t, err)
		_, err = j.Mend()
		assert.ErrorIs(t, err, ErrForeign)
		require.NoError(t, j.Close())
		assert.Equal(t, text, contents(t, path))
		assert.NoFileExists(t, path+".lock")
	}
}

func TestThereIsOneWriterWhoseLinesFollowTheName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	j, err := Open(path, 0o600, "1")
	require.NoError(t, err)
	var writers sync.WaitGroup
	for range 20 {
		writers.Go(func() { assert.NoError(t, j.Append(123, false)) })
	}
	writers.Wait()
	require.NoError(t, os.Rename(path, path+".old"))
	require.NoError(t, j.Append(1, false))
	assert.Equal(t, strings.Repeat("123\n", 20), contents(t, path+".old"))
	assert.Equal(t, "1\n", contents(t, path))

	require.NoError(t, j.Replace([]any{12}))
	_, err = Open(path, 0o600, "1")
	assert.ErrorContains(t, err, "another process is writing it")
	require.NoError(t, j.Close())
	assert.ErrorIs(t, j.Append(1, false), fs.ErrClosed)
	assert.Equal(t, "12\n", contents(t, path))
}
