// Package ollama reads what Ollama keeps on disk: its store of models, and the dialect of GGUF that its converter writes.
// Ollama lists that dialect's differences from llama.cpp's in llama/compat/llama-ollama-compat.cpp.
package ollama

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/tensor"
)

// keys maps Ollama's names for an architecture's settings to llama.cpp's.
var keys = map[string]string{
	"rope.global.freq_base":             "rope.freq_base",
	"rope.local.freq_base":              "rope.freq_base_swa",
	"rope.scaling.beta_fast":            "rope.scaling.yarn_beta_fast",
	"rope.scaling.beta_slow":            "rope.scaling.yarn_beta_slow",
	"rope.scaling.extrapolation_factor": "rope.scaling.yarn_ext_factor",
	"rope.scaling.mscale_all_dim":       "rope.scaling.yarn_log_multiplier",
	"rope.scaling_beta":                 "attention.temperature_scale",
	"attention.head_dim":                "attention.key_length",
	"norm_top_k_prob":                   "expert_weights_norm",
}

// suffixes pairs the ends of llama.cpp's names for tensors with Ollama's.
var suffixes = [][2]string{{".ssm_dt.bias", ".ssm_dt"}, {".ffn_down_exps.scale", ".ffn_gate_inp.per_expert_scale"}}

// gptOSSSuffixes are more of those for gptoss alone, since other families have both norms.
var gptOSSSuffixes = append([][2]string{
	{".attn_output.weight", ".attn_out.weight"}, {".attn_output.bias", ".attn_out.bias"},
	{".attn_sinks.weight", ".attn_sinks"}, {".post_attention_norm.weight", ".ffn_norm.weight"},
}, suffixes...)

// Tensor finds a tensor by llama.cpp's name, in a file of either dialect.
func Tensor(f *gguf.File, name string) (tensor.Tensor, bool) {
	t, ok := f.Tensor(name)
	pairs := suffixes
	if f.Metadata["general.architecture"] == "gptoss" {
		pairs = gptOSSSuffixes
	}
	for _, pair := range pairs {
		if stem, found := strings.CutSuffix(name, pair[0]); found && !ok {
			return f.Tensor(stem + pair[1])
		}
	}
	return t, ok
}

// IsExtra reports whether a tensor is no part of the text model. Ollama keeps the encoders of images and sound, their
// projector, and the layers for multi-token prediction in the same file.
func IsExtra(t tensor.Tensor) bool {
	return slices.ContainsFunc([]string{"v.", "a.", "mm.", "model.vision_tower.", "mtp."}, func(prefix string) bool {
		return strings.HasPrefix(t.Name, prefix)
	})
}

// Settings returns a copy of a file's metadata, with the architecture's settings as llama.cpp's converter writes them.
func Settings(f *gguf.File, architecture string) gguf.Metadata {
	m, key := maps.Clone(f.Metadata), func(name string) string { return architecture + "." + name }
	read := m.Fields() // its errors are for the reader of the result to report
	for theirs, usual := range keys {
		if value, ok := m[key(theirs)]; ok {
			supply(m, key(usual), value)
			delete(m, key(theirs))
		}
	}
	// What a model's configuration lacks is written as zero or empty.
	if kind := m[key("rope.scaling.type")]; kind == "" || kind == "default" {
		m[key("rope.scaling.type")] = "none"
	}
	if m[key("feed_forward_length")] == uint32(0) && m.Has(key("expert_count")) {
		delete(m, key("feed_forward_length"))
	}
	if m[key("rope.scaling.mscale")] == float32(1) {
		delete(m, key("rope.scaling.mscale"))
	}

	switch architecture {
	case "gemma3":
		if isGemma3Blob(f) {
			supply(m, key("attention.layer_norm_rms_epsilon"), float32(1e-6))
			supply(m, key("rope.freq_base"), float32(1e6))
			if read.Int(key("context_length"), 0) >= 1<<17 { // the 4B, 12B and 27B, which are all scaled alike
				supply(m, key("rope.scaling.factor"), float32(8))
			}
		}
	case "gptoss":
		supply(m, key("rope.scaling.type"), "yarn")
		fallthrough
	case "qwen3moe", "qwen3vlmoe":
		if down, ok := f.Tensor("blk.0.ffn_down_exps.weight"); ok {
			supply(m, key("expert_feed_forward_length"), int64(down.Cols()))
		}
	case "qwen3next", "qwen35", "qwen35moe": // a recurrent layer is one with no key heads
		if heads := reflect.ValueOf(m[key("attention.head_count_kv")]); heads.Kind() == reflect.Slice {
			recurrent := make([]bool, heads.Len())
			for i := range recurrent {
				recurrent[i] = heads.Index(i).IsZero()
			}
			if slices.Contains(recurrent, true) {
				supply(m, key("attention.recurrent_layers"), recurrent)
			}
		}
	}
	return m
}

// isGemma3Blob looks for any mark of Ollama's converter, whose versions each left other ones.
func isGemma3Blob(f *gguf.File) bool {
	marks := []string{
		"gemma3.mm.tokens_per_image", "gemma3.rope.global.freq_base", "gemma3.rope.local.freq_base",
		"tokenizer.ggml.add_padding_token", "tokenizer.ggml.add_unknown_token",
	}
	return f.Metadata["general.architecture"] == "gemma3" && (slices.ContainsFunc(marks, f.Metadata.Has) ||
		slices.ContainsFunc(f.Tensors, IsExtra) || !f.Metadata.Has("gemma3.attention.layer_norm_rms_epsilon"))
}

// supply sets a key that is missing.
func supply(m gguf.Metadata, key string, value any) {
	if !m.Has(key) {
		m[key] = value
	}
}
