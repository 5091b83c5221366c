package convert

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOutputEqualsLlamaCpps(t *testing.T) {
	for _, quant := range []Quant{F16, Q80, Q40} {
		for _, slab := range []int{0, 1, 32 * 50} { // whole tensors; a head or a row at a time; a short last slab
			assertSame(t, recorded(t, quant), converted(t, fixture, Options{Quant: quant, slab: slab}))
		}
	}
}

func TestOtherSpellingsGiveTheSameModel(t *testing.T) {
	mistral := []string{"MistralForCausalLM"}
	for name, change := range map[string]func(*variant){
		"single F32 file":       func(*variant) {},
		"single F16 file":       func(v *variant) { v.dtype = "F16" },
		"Mistral, no window":    configure(object{"architectures": mistral, "sliding_window": nil}),
		"Mistral, wide window":  configure(object{"architectures": mistral, "sliding_window": 512}),
		"tied, but both stored": configure(object{"tie_word_embeddings": true}),
		"rope_scaling": configure(object{"rope_parameters": nil, "rope_theta": 500, "rope_scaling": object{
			"type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64,
		}}),
		"stored frequencies": func(v *variant) {
			v.tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = array{[]int{8}, make([]float32, 8)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			assertSame(t, recorded(t, F16), converted(t, changed(t, change), Options{Quant: F16}))
		})
	}
}

func TestPlainRopeHasNoDivisors(t *testing.T) {
	for want, settings := range map[string]object{
		"float32 10000": {"rope_parameters": nil},
		"float32 700":   {"rope_parameters": nil, "rope_scaling": nil, "rope_theta": 700},
		"float32 900":   {"rope_parameters": object{"rope_type": "default", "rope_theta": 900}},
	} {
		got := converted(t, changed(t, configure(settings)), Options{Quant: F16})
		assert.Equal(t, want, got.Metadata["llama.rope.freq_base"])
		assert.Empty(t, got.Rope)
	}
}

func TestTiedEmbeddingsTakeTheOutputsType(t *testing.T) {
	want := recorded(t, Q40)
	want.Tensors["token_embd.weight"] = want.Tensors["output.weight"]
	delete(want.Tensors, "output.weight")
	for _, absent := range []string{outputName, embedName} {
		assertSame(t, want, converted(t, changed(t, func(v *variant) {
			v.config["tie_word_embeddings"] = true
			v.tensors[embedName] = v.tensors[outputName]
			delete(v.tensors, absent)
		}), Options{Quant: Q40}))
	}
}

func TestWhatWouldNotBeHonouredIsRefusedByName(t *testing.T) {
	const up = "model.layers.1.mlp.up_proj.weight"
	set := func(name string, w float64) func(*variant) {
		return func(v *variant) { v.tensors[name].values[31] = float32(w) }
	}
	for want, change := range map[string]func(*variant){
		`architecture "MambaForCausalLM"`:             configure(object{"architectures": []string{"MambaForCausalLM"}}),
		`hidden_act "gelu", attention_bias, mlp_bias`: configure(object{"hidden_act": "gelu", "attention_bias": true, "mlp_bias": true}),

		"sliding_window 256":      configure(object{"architectures": []string{"MistralForCausalLM"}, "sliding_window": 256}),
		"sliding_window 4096":     configure(object{"architectures": []string{"MistralForCausalLM"}, "max_position_embeddings": 8192}),
		`"yarn" by a factor of 0`: configure(object{"rope_parameters": object{"rope_type": "yarn"}}),
		`type "dynamic"`:          configure(object{"rope_scaling": object{"type": "dynamic", "factor": 2}}),
		"has no rope_type":        configure(object{"rope_scaling": object{"factor": 2}}),
		"low_freq_factor":         configure(object{"rope_scaling": object{"rope_type": "llama3", "factor": 2}}),
		"partial_rotary_factor":   configure(object{"partial_rotary_factor": 0.5}),
		"rope_interleaved":        configure(object{"rope_interleaved": true}),
		"quantization_config":     configure(object{"quantization_config": object{"quant_method": "awq"}}),
		"num_attention_heads is":  configure(object{"num_attention_heads": 0, "head_dim": nil}),
		"num_hidden_layers is":    configure(object{"num_hidden_layers": 1 << 30}),
		"(3) must divide":         configure(object{"num_key_value_heads": 3}),
		"needs an even number":    configure(object{"head_dim": 15}),
		"rms_norm_eps is 0":       configure(object{"rms_norm_eps": 0}),
		"rope_theta is -1":        configure(object{"rope_parameters": nil, "rope_theta": -1}),
		`"hidden_size" cannot be`: configure(object{"hidden_size": "32"}),
		"from 1 to 1048576":       configure(object{"vocab_size": 1<<20 + 1}),
		"from 1 to 16777216":      configure(object{"max_position_embeddings": 1<<24 + 1}),
		"over the limit of 16":    configure(object{"notes": strings.Repeat(" ", 16<<20)}),
		"config.json implies [32": configure(object{"head_dim": nil}), // which is then 32 / 4

		"lm_head.weight is missing": func(v *variant) { delete(v.tensors, outputName) },
		`such as ["model.layers.0.self_attn.q_proj.bias"]`: func(v *variant) {
			v.tensors["model.layers.0.self_attn.q_proj.bias"] = array{[]int{64}, make([]float32, 64)}
		},
		`of type "I32"`:                          func(v *variant) { v.dtype = "I32" },
		up + " holds the weight NaN":             set(up, math.NaN()),
		"-65520, which overflows F16":            set(up, -65520),
		"model.norm.weight holds the weight +In": set("model.norm.weight", math.Inf(1)),
	} {
		out := t.TempDir()
		err := Folder(t.Context(), changed(t, change), filepath.Join(out, "out.gguf"), Options{Quant: Q80})
		assert.ErrorContains(t, err, want)
		assertEmpty(t, out)
	}
}

func TestBadSourcesAndQuantsAreNamed(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.gguf")
	assert.ErrorContains(t, Folder(t.Context(), "testdata", out, Options{Quant: F16}), "has no config.json")
	assert.ErrorContains(t, Folder(t.Context(), "missing", out, Options{Quant: F16}), "is not a folder")
	assert.ErrorContains(t, Folder(t.Context(), fixture, out, Options{Quant: Q4KM}), "choose f16, q8_0 or q4_0")
}

func TestAnInputIsNeverOverwritten(t *testing.T) {
	dir := changed(t, func(*variant) {})
	for _, name := range []string{"model.safetensors", "config.json", "tokenizer.model"} {
		path := filepath.Join(dir, name)
		assert.ErrorContains(t, Folder(t.Context(), dir, path, Options{Quant: F16}), "will not be replaced")
	}
	for _, quant := range []Quant{F16, Q40} { // but an earlier output is
		require.NoError(t, Folder(t.Context(), dir, filepath.Join(dir, "out.gguf"), Options{Quant: quant}))
	}
	assert.Equal(t, uint32(2), openGGUF(t, filepath.Join(dir, "out.gguf")).Metadata["general.file_type"])
}

func TestCancellingStopsAtOnceAndLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	dir, reports := t.TempDir(), 0
	err := Folder(ctx, fixture, filepath.Join(dir, "out.gguf"), Options{Quant: F16, Progress: func(_, _ int64) {
		if reports++; reports == 3 {
			cancel()
		}
	}})
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 3, reports)
	assertEmpty(t, dir)
}

func TestAShardThatShrinksMidwayLeavesNothing(t *testing.T) {
	dir, out := changed(t, func(*variant) {}), t.TempDir()
	err := Folder(t.Context(), dir, filepath.Join(out, "out.gguf"), Options{Quant: F16, Progress: func(_, _ int64) {
		require.NoError(t, os.Truncate(filepath.Join(dir, "model.safetensors"), 100))
	}})
	assert.ErrorContains(t, err, "shrank while it was being read")
	assertEmpty(t, out)
}

func assertEmpty(t *testing.T, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, entries)
}
