package transformer_test

import (
	"encoding/binary"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/bench/measure"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/tensor"
)

// divergence returns the mean KL divergence of a model's logits from those that scripts/record_logits.py took from
// transformers. It runs on the cpu device, which other tests hold to ref bit for bit.
func divergence(t *testing.T, name string, c *testmodel.Contents) (mean float64) {
	const length, scored = 300, 6
	data, err := os.ReadFile("../testdata/logits/" + name + ".f32")
	require.NoError(t, err)
	want := make([]float32, scored*testmodel.Vocab)
	_, err = binary.Decode(data, binary.LittleEndian, want)
	require.NoError(t, err)

	m, err := model.Open(c.File(t))
	require.NoError(t, err)
	defer m.File.Close()
	in, err := m.LoadWithOutputs(model.Options{Device: "cpu", Threads: 1}, 4)
	require.NoError(t, err)
	defer in.Backend.Close()
	require.NoError(t, measure.Logits(t.Context(), in, testmodel.Prompt(length, 0), length-scored, func(_ int, got []float32) {
		mean += kl(want[:len(got)], got) / scored
		want = want[len(got):]
	}))
	require.Empty(t, want)
	t.Logf("%s: %.2g", name, mean)
	return mean
}

func kl(want, got []float32) (sum float64) {
	p, q := logSoftmax(want), logSoftmax(got)
	for i := range p {
		sum += math.Exp(p[i]) * (p[i] - q[i])
	}
	return sum
}

func logSoftmax(logits []float32) (out []float64) {
	sum := 0.0
	for _, z := range logits {
		sum += math.Exp(float64(z))
	}
	for _, z := range logits {
		out = append(out, float64(z)-math.Log(sum))
	}
	return out
}

func TestLogitsAgreeWithTransformers(t *testing.T) {
	for _, spec := range testmodel.All {
		c := spec.Build()
		if spec.Types[0].Quantized() {
			// Rounding activations to 8 bits puts about 1% of noise into each product, which hides small mistakes.
			assert.Less(t, divergence(t, spec.Name, c), 5e-3, spec.Name)
			// The same weights as F32 have no such noise.
			for i, w := range c.Tensors {
				c.Tensors[i].Type, c.Tensors[i].Data = tensor.F32, make([]byte, 4*w.Rows()*w.Cols())
				tensor.F32.Encode(c.Tensors[i].Data, w.Floats())
			}
		}
		assert.Less(t, divergence(t, spec.Name, c), 2e-6, spec.Name) // only the F16 cache differs
	}
}

func without(c *testmodel.Contents, name string) *testmodel.Contents {
	c.Tensors = slices.DeleteFunc(c.Tensors, func(t tensor.Tensor) bool { return t.Name == name })
	return c
}

func TestOptionalTensorsMatter(t *testing.T) {
	spec := testmodel.All[2]
	for _, name := range []string{"rope_freqs.weight", "output.weight"} {
		assert.Greater(t, divergence(t, spec.Name, without(spec.Build(), name)), 0.01, name)
	}
}

func TestWhatCannotRunIsNamedBeforeLoading(t *testing.T) {
	type change = func(*testmodel.Contents)
	set := func(key string, value any) change { return func(c *testmodel.Contents) { c.Metadata[key] = value } }
	add := func(name string, kind tensor.Type, n int) change {
		return func(c *testmodel.Contents) {
			c.Tensors = append(c.Tensors, tensor.Tensor{Name: name, Type: kind, Shape: []int{n}, Data: make([]byte, kind.Bytes(n))})
		}
	}
	const tq1, tq2 = 34, 35
	for want, changes := range map[string][]change{
		`] are supported; it has tensors of type TQ1_0, TQ2_0,`: {
			set("general.architecture", "mamba"), add("a", tq1, 256), add("b", tq2, 256), add("c", tq1, 256)},
		`its architecture is "mamba", and only [`: {set("general.architecture", "mamba")},
		"gemma3 gemma4":                                       {set("general.architecture", "mamba")},
		"a vocabulary but no weights":                         {func(c *testmodel.Contents) { c.Tensors = nil }},
		"lacks the tensor token_embd.weight":                  {func(c *testmodel.Contents) { without(c, "token_embd.weight") }},
		"lacks tensors: blk.1.ffn_up.weight":                  {func(c *testmodel.Contents) { without(c, "blk.1.ffn_up.weight") }},
		`not supported: "blk.0.attn_sinks.weight"`:            {add("blk.0.attn_sinks.weight", tensor.F32, 4)},
		"lacks tensors: blk.0.attn_k.bias, blk.0.attn_v.bias": {add("blk.0.attn_q.bias", tensor.F32, 32)},
		"impossible factor 0":                                 {add("rope_freqs.weight", tensor.F32, 4)},
		"blk.0.ffn_down.weight is [64 32], not [96 32]":       {set("llama.feed_forward_length", uint32(96))},
		"lacks llama.block_count":                             {func(c *testmodel.Contents) { delete(c.Metadata, "llama.block_count") }},
		"too few for its 1000000 layers":                      {set("llama.block_count", uint32(1e6))},
		"head_count is 0":                                     {set("llama.attention.head_count", uint32(0))},
		"cannot share 3 key heads":                            {set("llama.attention.head_count_kv", uint32(3))},
		"head size, 12,":                                      {set("llama.attention.key_length", uint32(12))},
		"freq_base is NaN":                                    {set("llama.rope.freq_base", float32(math.NaN()))},
		"cannot rotate 10 dimensions":                         {set("llama.rope.dimension_count", uint32(10))},
		`scaling of type "dynamic"`:                           {set("llama.rope.scaling.type", "dynamic")},
		"attn_logit_softcapping is not supported":             {set("llama.attn_logit_softcapping", float32(50))},
		"it uses 9 of 8 experts":                              {set("llama.expert_count", uint32(8)), set("llama.expert_used_count", uint32(9))},
		"head_count_kv should be 2 integers":                  {set("llama.attention.head_count_kv", []int32{2})},
		"layer 0 has no earlier layer":                        {set("llama.attention.shared_kv_layers", uint32(2))},
		"use_parallel_residual is not supported":              {set("llama.use_parallel_residual", true)},
		`the tensor layout "jploski"`:                         {set("llama.tensor_data_layout", "jploski")},
		"llama.rope.scale is not supported":                   {set("llama.rope.scale", float32(2))},
		"quantization version 3":                              {set("general.quantization_version", uint32(3))},
		"blk.0.ffn_up.weight is [32 32 2], not [32 64]":       {func(c *testmodel.Contents) { c.Tensor("blk.0.ffn_up.weight").Shape = []int{32, 32, 2} }},
		"its embeddings have 10": {func(c *testmodel.Contents) {
			embed := without(c, "output.weight").Tensor("token_embd.weight")
			embed.Shape[1] = 10
			embed.Data = embed.Data[:embed.Bytes()]
		}},
	} {
		c := testmodel.Tiny.Build()
		for _, change := range changes {
			change(c)
		}
		_, err := model.Open(c.File(t))
		assert.ErrorContains(t, err, want)
	}
}
