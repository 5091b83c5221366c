package tuner

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/kernels/cuda"
)

// FuzzCache mends each file's checksum, so that its contents are reached. Whatever loads must hold only values that the back
// end offers, and must load the same once it is stored.
func FuzzCache(f *testing.F) {
	offered := map[string][]int{}
	seed := file{}
	for _, tunable := range cuda.Tunables() {
		offered[tunable.Name] = tunable.Candidates
		choice := Choice{minRows, tunable.Default}
		choice.Name = tunable.Name
		seed.Choices = append(seed.Choices, choice)
	}
	seed.Choices, seed.Classes = seed.Choices[:3], append(seed.Classes, minRows.Class)
	text, err := json.Marshal(seed)
	require.NoError(f, err)
	f.Add(text)
	c := cache{path: filepath.Join(f.TempDir(), "cache.json")}
	f.Fuzz(func(t *testing.T, text []byte) {
		if given := (file{}); json.Unmarshal(text, &given) == nil {
			given.SHA256 = given.sum()
			text, _ = json.Marshal(given)
		}
		require.NoError(t, os.WriteFile(c.path, text, 0o600))
		e := c.load()
		for key, value := range e.choices {
			require.True(t, slices.Contains(offered[key.Name], value), "%s is %d", key.Name, value)
		}
		if len(e.choices) > 0 {
			require.NoError(t, c.store(e))
			require.Equal(t, e, c.load())
		}
	})
}
