package transformer_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tokenizer/chat"
)

// A variant is one of the families' files, to be changed.
type variant struct{ testmodel.Contents }

func variantOf(t *testing.T, family string) *variant {
	f, err := gguf.Open("../testdata/families/" + family + ".gguf")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return &variant{testmodel.Contents{Metadata: maps.Clone(f.Metadata), Tensors: slices.Clone(f.Tensors)}}
}

func (v *variant) key(name string) string {
	return v.Metadata["general.architecture"].(string) + "." + name
}

// set changes one of the architecture's settings, or with nil removes it.
func (v *variant) set(name string, value any) *variant {
	if v.Metadata[v.key(name)] = value; value == nil {
		delete(v.Metadata, v.key(name))
	}
	return v
}

func (v *variant) move(from, to string) *variant {
	return v.set(to, v.Metadata[v.key(from)]).set(from, nil)
}

func (v *variant) become(architecture string) *variant {
	renamed := gguf.Metadata{}
	for key, value := range v.Metadata {
		if name, ok := strings.CutPrefix(key, v.key("")); ok {
			key = architecture + "." + name
		}
		renamed[key] = value
	}
	v.Metadata, renamed["general.architecture"] = renamed, architecture
	return v
}

func (v *variant) renameTensors(from, to string) *variant {
	for i := range v.Tensors {
		v.Tensors[i].Name = strings.Replace(v.Tensors[i].Name, from, to, 1)
	}
	return v
}

// add appends tensors of a type that cannot run.
func (v *variant) add(kind tensor.Type, names ...string) *variant {
	for _, name := range names {
		v.Tensors = append(v.Tensors, tensor.Tensor{Name: name, Type: kind, Shape: []int{64}, Data: make([]byte, kind.Bytes(64))})
	}
	return v
}

// negatePair flips the sign of the first two weights in each QK-norm. If RoPE turns those together, no score changes.
func (v *variant) negatePair() *variant {
	for i, t := range v.Tensors {
		if strings.HasSuffix(t.Name, "_q_norm.weight") || strings.HasSuffix(t.Name, "_k_norm.weight") {
			data := slices.Clone(t.Data)
			data[3], data[7] = data[3]^0x80, data[7]^0x80
			v.Tensors[i].Data = data
		}
	}
	return v
}

func (v *variant) asGptoss() *variant {
	return v.become("gptoss").set("rope.scaling.type", nil).set("rope.scaling.yarn_truncate", nil).
		set("expert_feed_forward_length", nil).set("feed_forward_length", nil).
		renameTensors("attn_output", "attn_out").renameTensors("attn_sinks.weight", "attn_sinks").renameTensors("post_attention_norm", "ffn_norm")
}

// interleave makes one tensor of the experts' gate and up, which take turns along an axis.
func (v *variant) interleave(suffix string, axis int) *variant {
	for {
		at := slices.IndexFunc(v.Tensors, func(t tensor.Tensor) bool { return strings.HasSuffix(t.Name, "ffn_gate_exps"+suffix) })
		if at < 0 {
			return v
		}
		gate := v.Tensors[at]
		upAt := slices.IndexFunc(v.Tensors, func(t tensor.Tensor) bool { return t.Name == strings.Replace(gate.Name, "gate", "up", 1) })
		both := tensor.Tensor{Name: strings.Replace(gate.Name, "gate", "gate_up", 1), Type: gate.Type, Shape: slices.Clone(gate.Shape)}
		both.Shape[axis] *= 2
		step := gate.Type.Bytes([]int{1, gate.Cols()}[axis])
		for i := 0; i < len(gate.Data); i += step {
			both.Data = append(append(both.Data, gate.Data[i:i+step]...), v.Tensors[upAt].Data[i:i+step]...)
		}
		v.Tensors[at] = both
		v.Tensors = slices.Delete(v.Tensors, upAt, upAt+1)
	}
}

const int32s = tensor.Type(26)

// The changes follow Ollama's converter and its llama/compat.
func TestOtherDialectsGiveTheSameLogits(t *testing.T) {
	of := func(family string) *variant { return variantOf(t, family) }
	large := func() *variant { return of("gemma3").set("context_length", uint32(131072)) }
	for name, pair := range map[string][2]*variant{
		"Gemma 3's bases": {of("gemma3"), of("gemma3").move("rope.freq_base", "rope.global.freq_base").move("rope.freq_base_swa", "rope.local.freq_base")},
		"Gemma 3 4B, which says little": {
			large().set("attention.layer_norm_rms_epsilon", float32(1e-6)).set("rope.scaling.factor", float32(8)).
				set("rope.freq_base", float32(1e6)).set("rope.freq_base_swa", float32(1e4)),
			large().set("attention.layer_norm_rms_epsilon", nil).set("rope.scaling.factor", nil).set("rope.scaling.type", nil).
				set("rope.freq_base", nil).set("rope.freq_base_swa", nil).add(tensor.F16, "v.blk.0.attn_q.weight", "mm.mm_soft_emb_norm.weight"),
		},
		"Gemma 3 1B is not scaled": {
			of("gemma3").set("rope.scaling.factor", nil), of("gemma3").set("rope.scaling.factor", nil).move("rope.freq_base", "rope.global.freq_base"),
		},
		"nor is a file from llama.cpp": {of("gemma3").set("rope.scaling.factor", nil), large().set("rope.scaling.factor", nil)},
		"Gemma 4": {
			of("gemma4-moe"),
			of("gemma4-moe").renameTensors("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale").add(int32s, "a.conv.weight", "model.vision_tower.std_bias"),
		},
		"Qwen3.5": {
			of("qwen35moe"),
			of("qwen35moe").renameTensors("ssm_dt.bias", "ssm_dt").add(tensor.F32, "mtp.fc.weight", "v.merger.norm.weight").
				set("attention.head_count_kv", []uint32{0, 2}).set("full_attention_interval", nil).set("attention.recurrent_layers", nil).
				set("feed_forward_length", uint32(0)).set("ssm.v_head_reordered", true).set("rope.mrope_interleaved", true).
				set("rope.mrope_section", []int32{2, 1, 1}).set("norm_top_k_prob", true),
		},
		"Qwen3-Next": {
			of("qwen3next-qkvz"),
			of("qwen3next-qkvz").renameTensors("ssm_dt.bias", "ssm_dt").set("attention.head_count_kv", []uint32{0, 2}).
				set("full_attention_interval", nil).set("attention.recurrent_layers", nil).set("ssm.v_head_reordered", false),
		},
		"QK-norm where RoPE turns neighbours": {of("muse-glimmer"), of("muse-glimmer").negatePair()},
		"Muse Glimmer's window as a period":   {of("muse-glimmer"), of("muse-glimmer").set("attention.sliding_window_pattern", uint32(2))},
		"Qwen3's experts":                     {of("qwen3moe"), of("qwen3moe").set("expert_feed_forward_length", nil)},
		"Llama's head_dim":                    {of("mistral"), of("mistral").move("attention.key_length", "attention.head_dim")},
		"mistral3, unscaled":                  {of("mistral"), of("mistral").become("mistral3").set("rope.scaling.type", "").set("rope.scaling.factor", float32(0))},
		"Ministral": {
			of("mistral3"),
			of("mistral3").move("rope.scaling.yarn_beta_fast", "rope.scaling.beta_fast").move("rope.scaling.yarn_beta_slow", "rope.scaling.beta_slow").
				move("rope.scaling.yarn_log_multiplier", "rope.scaling.mscale_all_dim").move("attention.temperature_scale", "rope.scaling_beta").
				set("rope.scaling.mscale", float32(1)).set("rope.scaling.extrapolation_factor", float32(1)),
		},
		"gpt-oss from before yarn_truncate was written": {of("gpt-oss-smooth"), of("gpt-oss-smooth").set("rope.scaling.yarn_truncate", nil)},
		"gptoss":                             {of("gpt-oss-smooth"), of("gpt-oss-smooth").asGptoss()},
		"gptoss with its gate and up as one": {of("gpt-oss-smooth"), of("gpt-oss-smooth").asGptoss().interleave(".weight", 1).interleave(".bias", 0)},
		"SmolLM3 from before its pattern was written": {of("smollm3"), of("smollm3").set("attention.rope_pattern", nil)},
		"a key that llama.cpp does not read":          {of("qwen3-yarn"), of("qwen3-yarn").set("rope.scaling.yarn_attn_factor", float32(0.88))},
	} {
		t.Run(name, func(t *testing.T) {
			var got [2][][]float32
			var sizes [2]int
			for i, v := range pair {
				m, err := model.Open(v.File(t))
				require.NoError(t, err)
				defer m.File.Close()
				got[i], sizes[i] = logits(t, m, slices.Repeat([]int32{5, 9, 200}, 23), model.Options{Device: "cpu", Threads: 1, Context: 128}), m.Config.WeightBytes()
			}
			assert.Equal(t, got[0], got[1])
			assert.Equal(t, sizes[0], sizes[1])
		})
	}
}

func TestLogitsAreScaledWithoutACap(t *testing.T) {
	var got [2][]float32
	for i, scale := range []float32{1, 0.25} {
		m, err := model.Open(variantOf(t, "muse-glimmer").set("final_logit_softcapping", nil).set("logit_scale", scale).File(t))
		require.NoError(t, err)
		defer m.File.Close()
		got[i] = logits(t, m, []int32{5}, model.Options{Device: "cpu", Threads: 1, Context: 8})[0]
	}
	for i := range got[0] {
		require.Equal(t, got[0][i]/4, got[1][i])
	}
}

func TestWhatIsNotHonouredIsNamed(t *testing.T) {
	of := func(family string) *variant { return variantOf(t, family) }
	for want, v := range map[string]*variant{
		`"qwen3.rope.novel" is not known`:               of("qwen3").set("rope.novel", float32(2)),
		`"gemma3.attention.qk_clip" is not known`:       of("gemma3").set("attention.qk_clip", true),
		`"mistral3.rope.scaling.mscale" is not known`:   of("mistral3").set("rope.scaling.mscale", float32(0.7)),
		"llama.attention.temperature_scale is not":      of("mistral3").become("llama"),
		"qwen3.rope.scaling.yarn_ext_factor is not":     of("qwen3-yarn").set("rope.scaling.extrapolation_factor", float32(0.5)),
		"its RoPE cannot vary by layer":                 of("gpt-oss").set("rope.freq_base_swa", float32(100)),
		"lacks tensors: blk.0.attn_sinks.weight":        of("gpt-oss").renameTensors("attn_sinks.weight", "attn_sinks"),
		"lacks tensors: blk.0.ffn_up_exps.bias":         of("gpt-oss").renameTensors("up_exps.bias", "up_exps.other"),
		"only a softmax over the chosen experts":        of("qwen3moe").set("norm_top_k_prob", false),
		"recurrent heads are in an order":               of("qwen35").set("ssm.v_head_reordered", false),
		"its recurrent heads are in an order":           of("qwen3next").set("ssm.v_head_reordered", true),
		"qwen3.logit_scale is not supported":            of("qwen3").set("logit_scale", float32(0.5)),
		"muse-glimmer.logit_scale is 0":                 of("muse-glimmer").set("logit_scale", float32(0)),
		"muse-glimmer.logit_scale":                      of("muse-glimmer").set("logit_scale", nil),
		"only its sliding layers have RoPE":             of("muse-glimmer").set("rope.scaling.factor", float32(4)),
		`not supported: "blk.0.attn_q_norm.weight"`:     of("mistral3").add(tensor.F32, "blk.0.attn_q_norm.weight"),
		`not supported: "blk.0.ssm_dt"`:                 of("qwen35").add(tensor.F32, "blk.0.ssm_dt"),
		"tensors of type Q2_0, F8_E4M3, Q4_0_4_4, and ": of("qwen3").add(42, "x").add(43, "y").add(31, "z"),
	} {
		_, err := model.Open(v.File(t))
		assert.ErrorContains(t, err, want)
	}
}

func TestOllamasGemma3Chats(t *testing.T) {
	v := variantOf(t, "gemma3").add(tensor.F16, "v.post_layernorm.weight")
	tokens, kinds := slices.Clone(v.Metadata["tokenizer.ggml.tokens"].([]string)), slices.Clone(v.Metadata["tokenizer.ggml.token_type"].([]int32))
	const control = 3
	tokens[len(tokens)-1], kinds[len(tokens)-1] = "<start_of_turn>", control
	v.Metadata["tokenizer.ggml.tokens"], v.Metadata["tokenizer.ggml.token_type"] = append(tokens, "<image_soft_token>"), append(kinds, control)
	v.Metadata["tokenizer.ggml.scores"] = make([]float32, len(tokens)+1)
	m, err := model.Open(v.File(t))
	require.NoError(t, err)
	defer m.File.Close()
	assert.Equal(t, len(tokens), m.Tokenizer.Size())

	template, err := chat.New(m.File.Metadata, m.Tokenizer)
	require.NoError(t, err)
	text, err := template.Render([]chat.Message{
		{Role: "system", Content: "S"}, {Role: "user", Content: "a "}, {Role: "assistant", Content: "b"}, {Role: "user", Content: "c"},
	}, chat.Options{})
	require.NoError(t, err)
	assert.Equal(t, "<s><start_of_turn>user\nS\n\na<end_of_turn>\n<start_of_turn>model\nb<end_of_turn>\n"+
		"<start_of_turn>user\nc<end_of_turn>\n<start_of_turn>model\n", text)
	assert.False(t, m.Tokenizer.AddsSpacePrefix())
}
