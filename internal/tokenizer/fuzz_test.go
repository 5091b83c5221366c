package tokenizer_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gguf"
	"github.com/lockstep/lockstep/internal/tokenizer"
)

// Whatever a file's vocabulary, it is refused or encodes any text to ids that it has.
func FuzzVocabulary(f *testing.F) {
	for kind := range uint8(6) {
		f.Add(kind, "a,b,ab,Ġ,▁,<0x0A>,<s>,</s>,<x>", []byte{0, 0, 0, 0, 0, 5, 2, 2, 3}, "a b,Ġ a", "<s>ab a\n<x>'S 12é")
	}
	f.Fuzz(func(t *testing.T, kind uint8, names string, kinds []byte, merges, text string) {
		tokens := strings.Split(names, ",")
		types := make([]int32, len(tokens))
		for i := range types {
			if types[i] = tokenizer.Normal; i < len(kinds) {
				types[i] += int32(kinds[i] % 6)
			}
		}
		model, pre, _ := strings.Cut([]string{"llama", "gemma4", "gpt2 gpt-2", "gpt2 qwen35", "gpt2 tekken", "gpt2 gpt-4o"}[kind%6], " ")
		tok, err := tokenizer.New(gguf.Metadata{
			"tokenizer.ggml.model": model, "tokenizer.ggml.pre": pre, "tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": types,
			"tokenizer.ggml.scores": make([]float32, len(tokens)), "tokenizer.ggml.merges": strings.Split(merges, ","),
			"tokenizer.ggml.bos_token_id": uint32(0),
		})
		if err != nil {
			return
		}
		for _, id := range tok.Encode(text, special) {
			require.True(t, id >= 0 && int(id) < tok.Size(), "token %d", id)
		}
	})
}
