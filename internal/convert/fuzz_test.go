package convert

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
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
		f.Add(bytes.Join(bytes.Fields(text), nil), []byte{})
	}
	f.Add([]byte(`{"architectures":["Gemma3ForConditionalGeneration"],"text_config":{"num_hidden_layers":2,"rope_scaling":{"type":"linear","factor":8}}}`), []byte{1, 2})
	dir := f.TempDir()
	number, edges := regexp.MustCompile(`:[\d.e-]+`), strings.Fields("0 1 2 3 8 62 64 4096 1048576 16777216 -1 0.5 1e-46 1e38 1e300 null")
	f.Fuzz(func(t *testing.T, text, edits []byte) {
		for ; len(edits) >= 2 && number.Match(text); edits = edits[2:] { // a change of bytes seldom makes an edge's value
			places := number.FindAllIndex(text, -1)
			at := places[int(edits[0])%len(places)]
			text = slices.Concat(text[:at[0]+1], []byte(edges[int(edits[1])%len(edges)]), text[at[1]:])
		}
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
