package ollama_test

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/ollama"
	"github.com/lockstep/lockstep/internal/verify/damage"
	"github.com/lockstep/lockstep/transformer"
)

// FuzzManifest checks that a name leads to nothing but a blob of the store, and that the manifest names that blob.
func FuzzManifest(f *testing.F) {
	store, digest := f.TempDir(), strings.Repeat("a", 64)
	path, blob := filepath.Join(store, "manifests", "host", "library", "m", "latest"), filepath.Join(store, "blobs", "sha256-"+digest)
	for _, file := range []string{path, blob} {
		require.NoError(f, os.MkdirAll(filepath.Dir(file), 0o700))
		require.NoError(f, os.WriteFile(file, nil, 0o600))
	}
	f.Setenv("OLLAMA_MODELS", store)
	layer := `{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:` + digest + `"}`
	f.Add("m", `{"layers": [`+layer+`]}`)
	f.Add("host/library/M:latest", "\ufeff{\r\n"+`"layers": [{"mediaType": "application/vnd.ollama.image.params"}, null, `+layer+`]}`)
	f.Fuzz(func(t *testing.T, name, manifest string) {
		require.NoError(t, os.WriteFile(path, []byte(manifest), 0o600))
		var found string
		var err error
		require.Less(t, damage.Allocated(func() { found, err = ollama.Resolve("ollama:" + name) }), 200*len(name+manifest)+1<<20)
		if err == nil {
			require.Equal(t, blob, found)
			require.Regexp(t, `(?i)^((host/)?library/)?m(:latest)?$`, strings.ToLower(name))
			require.Regexp(t, digest+`|\\u00|\x00`, manifest, "unless it is escaped, or in UTF-16")
		}
	})
}

var (
	dialectKeys = strings.Fields(`rope.global.freq_base rope.local.freq_base rope.scaling.beta_fast rope.scaling.beta_slow rope.scaling.type
		rope.scaling.extrapolation_factor rope.scaling.mscale_all_dim rope.scaling.mscale rope.scaling.factor rope.scaling_beta rope.freq_base
		attention.head_dim attention.key_length attention.head_count_kv attention.recurrent_layers attention.layer_norm_rms_epsilon
		norm_top_k_prob feed_forward_length expert_feed_forward_length context_length mm.tokens_per_image
		general.architecture tokenizer.ggml.tokens tokenizer.ggml.scores tokenizer.ggml.model tokenizer.ggml.pre tokenizer.ggml.merges`)
	dialectValues = []any{
		nil, uint32(0), uint32(2), uint32(1 << 17), uint64(math.MaxUint64), int32(-1), float32(0), float32(1), float32(1e4), float32(math.NaN()), true,
		"", "default", "yarn", "gpt2", "llama", "gemma3", "gemma4", "gptoss", "qwen35", "qwen3moe",
		[]uint32{}, []uint32{0, 0, 0, 2}, []int32{2, 0}, []float32{0}, []bool{true}, []any{[]uint32{1}}, []string{"<start_of_turn>", "<|channel|>"},
	}
)

// FuzzDialect gives a model's head any values under the keys that the dialect reads. Reading it must leave the file's metadata
// alone, and what is in llama.cpp's dialect already must stay as it is.
func FuzzDialect(f *testing.F) {
	for i, family := range []string{"gemma3", "gpt-oss", "qwen35", "qwen3moe", "mistral3"} {
		data, err := os.ReadFile("../../testdata/families/" + family + ".gguf")
		require.NoError(f, err)
		r := bytes.NewReader(data)
		_, err = gguf.ReadHead(r)
		require.NoError(f, err)
		f.Add(data[:len(data)-r.Len()], []byte{byte(i), 8, 15, 0})
	}
	f.Fuzz(func(t *testing.T, head, edits []byte) {
		file, err := gguf.ReadHead(bytes.NewReader(head))
		if err != nil {
			return
		}
		architecture := func() string { return file.Metadata.Fields().String("general.architecture", "") }
		for ; len(edits) >= 2; edits = edits[2:] {
			key, value := dialectKeys[int(edits[0])%len(dialectKeys)], dialectValues[int(edits[1])%len(dialectValues)]
			if !strings.HasPrefix(key, "general.") && !strings.HasPrefix(key, "tokenizer.") {
				key = architecture() + "." + key
			}
			if file.Metadata[key] = value; value == nil {
				delete(file.Metadata, key)
			}
		}
		before := fmt.Sprint(file.Metadata) // in which NaN is equal to itself
		var config *transformer.Config
		require.Less(t, damage.Allocated(func() { config, err = transformer.ReadConfig(file) }), 64*len(head)+16<<20)
		usual := ollama.Tokenizer(ollama.Settings(file, architecture()))
		require.Equal(t, before, fmt.Sprint(file.Metadata))

		file.Metadata = maps.Clone(usual)
		require.Equal(t, fmt.Sprint(usual), fmt.Sprint(ollama.Tokenizer(ollama.Settings(file, architecture()))))
		if err == nil {
			ollama.Mend(file, config.Vocab)
		}
	})
}
