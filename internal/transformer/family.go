package transformer

import (
	"github.com/lockstep/lockstep/internal/kernels"
)

// A family says how an architecture differs from llama, in the ways that its files do not. Sizes, biases, windows,
// experts and RoPE scaling all come from the file.
type family struct {
	halves    bool // RoPE pairs each dimension with the one half a head away, not with its neighbour
	headNorms bool // each head's query and key are normalized
	gelu      bool // in place of SiLU

	// sandwich normalizes each block's result as well as its input, and scales the embeddings by the root of their width.
	sandwich bool
	// globalPeriod is how often a layer sees past the window, unless the file says. With 0, none does.
	globalPeriod int
	// plainHeads normalizes the values too, and leaves the scores unscaled. Values may be the keys' own projection.
	plainHeads bool

	// hybrid has Gated DeltaNet in place of attention in most layers, and a gate on the output of the others.
	hybrid bool

	// classic is the first design: LayerNorm, learned positions, and a feed-forward network without a gate.
	classic bool
}

// families has an entry for each general.architecture that runs. Mistral and Mixtral are llama.
var families = map[string]family{
	"llama":     {},
	"phi3":      {halves: true},
	"qwen2":     {halves: true},
	"qwen3":     {halves: true, headNorms: true},
	"qwen3moe":  {halves: true, headNorms: true},
	"qwen35":    {halves: true, headNorms: true, hybrid: true},
	"qwen35moe": {halves: true, headNorms: true, hybrid: true},
	"gemma3":    {halves: true, headNorms: true, gelu: true, sandwich: true, globalPeriod: 6},
	"gemma4":    {halves: true, headNorms: true, gelu: true, sandwich: true, globalPeriod: 6, plainHeads: true},
	"gpt2":      {gelu: true, classic: true},
}

func (f family) function() kernels.Function {
	if f.gelu {
		return kernels.GELU
	}
	return kernels.SiLU
}
