package convert

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/transformer"
)

// FuzzConfig takes any family's config.json, with no weights to bound it. If the converter accepts it, the head that it would
// write must be read back as a model of the same sizes, or be refused only for a size.
func FuzzConfig(f *testing.F) {
	paths, err := filepath.Glob("testdata/*/" + ConfigFile)
	require.NoError(f, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(bytes.Join(bytes.Fields(text), nil))
	}
	f.Add([]byte(`{"architectures":["Gemma3ForConditionalGeneration"],"text_config":{"num_hidden_layers":2,"rope_scaling":{"type":"linear","factor":8}}}`))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text []byte) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, ConfigFile), text, 0o666))
		m, err := readModel(dir)
		if err != nil {
			return
		}
		var written bytes.Buffer
		_, err = gguf.NewWriter(&written, m.metadata("", mixes[F16]), tensorsOf(m.weights(mixes[F16])))
		require.NoError(t, err)
		head, err := gguf.ReadHead(&written)
		require.NoError(t, err)
		if c, err := transformer.ReadConfig(head); err != nil {
			require.Regexp(t, "its head size", err.Error())
		} else {
			require.Equal(t, []int{m.vocab, m.width, m.layers, m.context}, []int{c.Vocab, c.Width, c.Layers, c.Context})
		}
	})
}
