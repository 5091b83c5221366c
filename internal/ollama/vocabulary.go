package ollama

import (
	_ "embed"
	"maps"
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/gguf"
)

// preTokenizers says how a model splits text if its file does not. It takes both the architecture and a token that marks
// the maker's vocabulary, since some models pair one maker's layers with another's tokenizer.
var preTokenizers = map[string]struct{ mark, name string }{
	"llama":      {"<|start_header_id|>", "llama-bpe"},
	"gptoss":     {harmonyTurn, "gpt-4o"},
	"mistral3":   {"[INST]", "tekken"},
	"qwen2":      {"<|im_start|>", "qwen2"},
	"qwen3":      {"<|im_start|>", "qwen2"},
	"qwen3moe":   {"<|im_start|>", "qwen2"},
	"qwen3vl":    {"<|im_start|>", "qwen2"},
	"qwen3vlmoe": {"<|im_start|>", "qwen2"},
	"qwen3next":  {"<|im_start|>", "qwen2"},
	"qwen35":     {"<|im_start|>", "qwen35"},
	"qwen35moe":  {"<|im_start|>", "qwen35"},
}

// Tokenizer returns a copy of a file's metadata, with the tokenizer's rules as llama.cpp's converter writes them.
func Tokenizer(metadata gguf.Metadata) gguf.Metadata {
	m, read := maps.Clone(metadata), metadata.Fields()
	switch architecture := read.String("general.architecture", ""); {
	case architecture == "gemma4" && m["tokenizer.ggml.model"] == "llama" && m.Has("tokenizer.ggml.merges"):
		m["tokenizer.ggml.model"] = "gemma4"
	case architecture == "gemma3" && hasToken(m, gemmaTurn):
		supply(m, "tokenizer.ggml.add_space_prefix", false)
	case m["tokenizer.ggml.model"] == "gpt2" && slices.Contains([]any{nil, "", "default"}, m["tokenizer.ggml.pre"]):
		if pre, ok := preTokenizers[architecture]; ok && hasToken(m, pre.mark) {
			m["tokenizer.ggml.pre"] = pre.name
		}
	}
	return m
}

const gemmaTurn, harmonyTurn = "<start_of_turn>", "<|channel|>"

// gemmaTemplate is Gemma 3's format for chat. It has no system role, so a system message opens the first turn.
const gemmaTemplate = `{{- bos_token -}}
{%- set system = messages[0].content ~ '\n\n' if messages[0].role == 'system' else '' -%}
{%- for message in (messages[1:] if system else messages) -%}
{{- '<start_of_turn>' ~ ('model' if message.role == 'assistant' else message.role) ~ '\n' -}}
{{- (system if loop.first else '') ~ (message.content | trim) ~ '<end_of_turn>\n' -}}
{%- endfor -%}
{{- '<start_of_turn>model\n' if add_generation_prompt else '' -}}`

//go:embed harmony.jinja
var harmonyTemplate string

// Mend changes the metadata of Ollama's gpt-oss and Gemma 3, which may have no chat template. Gemma 3 also lists an image
// token that has no embedding. Any other file stays as it is.
func Mend(f *gguf.File, embeddings int) {
	if architecture := f.Metadata["general.architecture"]; (architecture == "gptoss" || architecture == "gpt-oss") && hasToken(f.Metadata, harmonyTurn) {
		supply(f.Metadata, "tokenizer.chat_template", harmonyTemplate)
	}
	if !isGemma3Blob(f) {
		return
	}
	for _, key := range []string{"tokenizer.ggml.tokens", "tokenizer.ggml.scores", "tokenizer.ggml.token_type"} {
		if array := reflect.ValueOf(f.Metadata[key]); array.Kind() == reflect.Slice && array.Len() > embeddings {
			f.Metadata[key] = array.Slice(0, embeddings).Interface()
		}
	}
	if hasToken(f.Metadata, gemmaTurn) {
		supply(f.Metadata, "tokenizer.chat_template", gemmaTemplate)
	}
}

func hasToken(m gguf.Metadata, name string) bool {
	return slices.Contains(m.Fields().Strings("tokenizer.ggml.tokens", nil), name)
}
