// Package testmodel makes small llama models with random weights, for tests. Their bytes are the same on every machine, so
// only the results that are expected of them need to be kept.
package testmodel

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/tensor"
)

// Spec describes a model.
type Spec struct {
	Name                    string
	Types                   []tensor.Type // dealt in turn to the matrices
	Width, Hidden           int
	Heads, KVHeads, HeadDim int
	Untied, RopeFactors     bool
}

// Every model has this shape.
const (
	Layers  = 2
	Context = 1024
)

// Tiny is the quickest model, for tests that are not about arithmetic.
var Tiny = Spec{"tiny", []tensor.Type{tensor.Q8_0, tensor.Q4_0, tensor.F16}, 32, 64, 4, 2, 8, true, false}

// All covers every type, at sizes that are not powers of two where the type allows.
var All = []Spec{
	Tiny,
	{"f32", []tensor.Type{tensor.F32}, 72, 100, 2, 1, 96, false, false},
	{"f16", []tensor.Type{tensor.F16}, 288, 40, 2, 1, 48, true, true},
	{"q8_0", []tensor.Type{tensor.Q8_0}, 288, 96, 6, 2, 48, false, false},
	{"q4_0", []tensor.Type{tensor.Q4_0}, 96, 288, 1, 1, 96, true, true},
	{"q5_0", []tensor.Type{tensor.Q5_0}, 576, 32, 3, 1, 32, false, false},
	{"q4_k", []tensor.Type{tensor.Q4_K}, 256, 256, 4, 1, 64, false, false},
	{"q6_k", []tensor.Type{tensor.Q6_K}, 256, 256, 2, 1, 128, true, false},
	{"blocks", []tensor.Type{tensor.MXFP4, tensor.Q4_1, tensor.IQ4_NL, tensor.Q5_1, tensor.BF16, tensor.Q4_1}, 288, 96, 2, 1, 48, false, false},
	{"superblocks", []tensor.Type{tensor.IQ4_XS, tensor.Q5_K, tensor.Q3_K, tensor.Q2_K}, 256, 256, 4, 1, 64, false, false},
	{"codebooks", []tensor.Type{tensor.IQ3_S, tensor.IQ2_XXS, tensor.IQ1_M, tensor.IQ2_S, tensor.IQ3_XXS, tensor.IQ1_S, tensor.IQ2_XS, tensor.IQ3_XXS},
		256, 256, 2, 1, 128, false, false},
	{"mixed", []tensor.Type{tensor.Q6_K, tensor.Q4_K, tensor.Q5_0, tensor.Q8_0, tensor.Q4_K}, 256, 256, 8, 2, 32, true, true},
}

// Contents is a model that a test may still alter.
type Contents struct {
	Metadata gguf.Metadata
	Tensors  []tensor.Tensor
}

// Build makes the model.
func (s Spec) Build() *Contents {
	c := &Contents{Metadata: vocabulary()}
	c.Metadata["general.architecture"] = "llama"
	c.Metadata["llama.attention.layer_norm_rms_epsilon"], c.Metadata["llama.rope.freq_base"] = float32(1e-5), float32(5000)
	for key, n := range map[string]int{
		"block_count": Layers, "context_length": Context, "embedding_length": s.Width, "feed_forward_length": s.Hidden,
		"attention.head_count": s.Heads, "attention.head_count_kv": s.KVHeads,
		"attention.key_length": s.HeadDim, "attention.value_length": s.HeadDim, "rope.dimension_count": s.HeadDim,
	} {
		c.Metadata["llama."+key] = uint32(n)
	}

	rng, matrices := rand.New(rand.NewPCG(7, 7)), 0
	matrix := func(name string, rows, cols int) {
		t := tensor.Random(s.Types[matrices%len(s.Types)], rows, cols, rng, 1.25/exact.Sqrt(float32(cols)))
		t.Name, matrices = name+".weight", matrices+1
		c.Tensors = append(c.Tensors, t)
	}
	vector := func(name string, n int, least, step float32) {
		t := tensor.Tensor{Name: name + ".weight", Type: tensor.F32, Shape: []int{n}, Data: make([]byte, 4*n)}
		for i := range n {
			t.Type.Encode(t.Data[4*i:], []float32{least + float32(step*float32(rng.Uint64()%16))})
		}
		c.Tensors = append(c.Tensors, t)
	}
	norm := func(name string) { vector(name, s.Width, 0.5, 1.0/16) }

	matrix("token_embd", Vocab, s.Width)
	for i := range Layers {
		layer := fmt.Sprintf("blk.%d.", i)
		norm(layer + "attn_norm")
		matrix(layer+"attn_q", s.Heads*s.HeadDim, s.Width)
		matrix(layer+"attn_k", s.KVHeads*s.HeadDim, s.Width)
		matrix(layer+"attn_v", s.KVHeads*s.HeadDim, s.Width)
		matrix(layer+"attn_output", s.Width, s.Heads*s.HeadDim)
		norm(layer + "ffn_norm")
		matrix(layer+"ffn_gate", s.Hidden, s.Width)
		matrix(layer+"ffn_up", s.Hidden, s.Width)
		matrix(layer+"ffn_down", s.Width, s.Hidden)
	}
	norm("output_norm")
	if s.Untied {
		matrix("output", Vocab, s.Width)
	}
	if s.RopeFactors {
		vector("rope_freqs", s.HeadDim/2, 1, 0.5)
	}
	return c
}

// Tensor returns the named tensor, which must exist.
func (c *Contents) Tensor(name string) *tensor.Tensor {
	return &c.Tensors[slices.IndexFunc(c.Tensors, func(t tensor.Tensor) bool { return t.Name == name })]
}

// Save writes the model to a file.
func (c *Contents) Save(path string) error {
	var b bytes.Buffer
	if err := gguf.Write(&b, c.Metadata, c.Tensors); err != nil {
		return err
	}
	return os.WriteFile(path, b.Bytes(), 0o644)
}

// T is the part of testing.TB that File needs. The selftest command links this package, and has no use for that one.
type T interface {
	Helper()
	TempDir() string
	Fatal(...any)
}

// File saves the model in a folder that goes when the test ends, and returns its path.
func (c *Contents) File(t T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.gguf")
	if err := c.Save(path); err != nil {
		t.Fatal(err)
	}
	return path
}
