package ollama_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/ollama"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/internal/verify/tokenizertest"
	"github.com/lockstep/lockstep/tokenizer/chat"
)

func TestGptossSplitsTextAsGPT4o(t *testing.T) {
	m := gguf.Metadata{
		"general.architecture": "gptoss", "tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "default", "tokenizer.ggml.tokens": []string{"<|channel|>"},
	}
	assert.Equal(t, "gpt-4o", ollama.Tokenizer(m)["tokenizer.ggml.pre"])
}

func TestGptossGetsThePromptsOfOpenAIsTemplate(t *testing.T) {
	published, err := os.ReadFile(filepath.Join(tokenizertest.Folder(t, "LOCKSTEP_LLAMA_MODELS", "llama.cpp's models"), "templates", "openai-gpt-oss-120b.jinja"))
	require.NoError(t, err)
	var templates [2]*chat.Template
	for i := range templates {
		f := &gguf.File{Metadata: testmodel.Script{
			Template: string(published), Control: strings.Fields("<|start|> <|end|> <|channel|> <|message|> <|call|> <|return|>"),
		}.Metadata()}
		f.Metadata["general.architecture"] = "gptoss"
		if i == 1 {
			delete(f.Metadata, "tokenizer.chat_template")
		}
		ollama.Mend(f, 0)
		require.Equal(t, i == 0, f.Metadata["tokenizer.chat_template"] == string(published))
		templates[i], err = chat.New(f.Metadata, tokenizertest.New(t, f.Metadata))
		require.NoError(t, err)
	}

	call := chat.Message{Role: "assistant", Reasoning: "Look.", Calls: []chat.Call{{ID: "1", Name: "weather", Arguments: []byte(`{"city": "Oslo"}`)}}}
	result := chat.Message{Role: "tool", CallID: "1", Content: `"Wet"`}
	turns := []chat.Message{
		{Role: "system", Content: "Be brief."}, {Role: "user", Content: "Rain?"}, call, result, {Role: "assistant", Reasoning: "So.", Content: "Yes."},
		{Role: "user", Content: "Now?"}, call, result,
	}
	tools := []json.RawMessage{
		[]byte(`{"type": "function", "function": {"name": "weather", "description": "Looks", "parameters": {"type": "object", "required": ["city"], "properties": {
			"city": {"type": "string", "description": "Where"}, "unit": {"type": "string", "enum": ["c", "f"], "default": "c"}, "any": {},
			"days": {"type": "array", "items": {"type": "integer"}}, "exact": {"type": "boolean", "default": false}, "note": {"type": ["string", "null"]}}}}}`),
		[]byte(`{"type": "function", "function": {"name": "time", "description": "Tells"}}`),
	}
	for _, o := range []chat.Options{{}, {Tools: tools, Variables: map[string]json.RawMessage{"reasoning_effort": []byte(`"low"`)}}, {NoReply: true}} {
		o.Now = time.Date(2025, 8, 5, 0, 0, 0, 0, time.UTC)
		for _, messages := range [][]chat.Message{turns[1:2], turns[:4], turns[:5], turns[:6], turns} {
			want, err := templates[0].Render(messages, o)
			require.NoError(t, err)
			got, err := templates[1].Render(messages, o)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
	}
}
