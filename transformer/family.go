package transformer

import "github.com/lockstep/lockstep/kernels"

// A family says how an architecture differs from Llama, in the ways that its files do not. Sizes, biases, windows,
// experts and RoPE scaling all come from the file.
type family struct {
	scaleEmbeddings  bool    // by the square root of the width
	normEmbeddings   bool    // by an RMSNorm without weights
	learnedPositions bool    // are added to the embeddings, and there is no RoPE
	layerNorm        bool    // in place of RMSNorm
	postNorms        bool    // the outputs of attention and of the feed-forward network are normalized too
	postNormEpsilon  float32 // of those norms, if it is not the file's
	scaleLogits      bool    // by the file's logit_scale, before any cap

	ropeNeoX       bool // RoPE pairs each dimension with the one half a head away, not with its neighbour
	qkNorm         bool // each head's query and key are normalized
	vNorm          bool // and its value, without weights
	kEqualsV       bool // a layer that has no value matrix uses its key matrix
	unscaledScores bool // scores are not divided by the square root of the head size
	scaleByWidth   int  // a model with this many layers takes width/heads for that size, though its file does not say so
	attnGate       bool // the output of attention is multiplied by a sigmoid gate
	separateGate   bool // that gate's matrix is attn_gate, and not every other head of attn_q
	swaPattern     int  // every n-th layer sees past the sliding window, unless the file says; with 0, none does
	noRopePattern  int  // every n-th layer has no RoPE (NoPE), unless the file says
	noRopeGlobal   bool // only sliding layers have RoPE, and rope.freq_base is theirs
	longContext    bool // the file may damp YaRN's attention factor, and scale queries by their position
	ropeShared     bool // sliding layers have the others' RoPE, with its scaling
	smoothYaRN     bool // the ends of YaRN's ramp are not rounded to whole pairs, unless the file says
	attnSinks      bool // each head's softmax has a learned logit more, with no value (Xiao et al., 2023)
	hybrid         bool // most layers have Gated DeltaNet in place of attention
	groupedHeads   bool // its value heads that share a key head lie together; see grouped.go

	gelu           bool   // in place of SiLU
	clampedSwiGLU  bool   // the experts' GLU is that of [kernels.Experts.Clamped]
	interleavedGLU bool   // in ffn_gate_up_exps, a row of the gate is followed by its row of up
	ungatedFFN     bool   // the feed-forward network is a plain MLP, not a GLU
	ffnNormName    string // if it is not ffn_norm
	denseBesideMoE bool   // a dense network runs beside any experts, each with norms of its own
}

// families has an entry for each general.architecture that runs. Mistral and Mixtral are llama.
var families = map[string]family{
	"llama":      {},
	"mistral3":   {longContext: true},
	"smollm3":    {noRopePattern: 4},
	"phi3":       {ropeNeoX: true},
	"qwen2":      {ropeNeoX: true},
	"qwen3":      {ropeNeoX: true, qkNorm: true},
	"qwen3moe":   {ropeNeoX: true, qkNorm: true},
	"qwen3vl":    {ropeNeoX: true, qkNorm: true},
	"qwen3vlmoe": {ropeNeoX: true, qkNorm: true},
	"qwen3next":  {ropeNeoX: true, qkNorm: true, hybrid: true, attnGate: true, ffnNormName: "post_attention_norm", groupedHeads: true},
	"qwen35":     {ropeNeoX: true, qkNorm: true, hybrid: true, attnGate: true, ffnNormName: "post_attention_norm"},
	"qwen35moe":  {ropeNeoX: true, qkNorm: true, hybrid: true, attnGate: true, ffnNormName: "post_attention_norm"},
	"gemma3":     {ropeNeoX: true, qkNorm: true, gelu: true, scaleEmbeddings: true, postNorms: true, swaPattern: 6, scaleByWidth: 62},
	"gemma4": {
		ropeNeoX: true, qkNorm: true, gelu: true, scaleEmbeddings: true, postNorms: true, swaPattern: 6,
		vNorm: true, kEqualsV: true, unscaledScores: true, denseBesideMoE: true,
	},
	"muse-glimmer": {
		qkNorm: true, normEmbeddings: true, postNorms: true, postNormEpsilon: 1e-8, scaleLogits: true,
		attnGate: true, separateGate: true, swaPattern: 4, noRopeGlobal: true,
	},
	"gpt-oss": gptOSS,
	"gptoss":  gptOSS, // as Ollama spells it
	"gpt2":    {learnedPositions: true, layerNorm: true, gelu: true, ungatedFFN: true},
}

var gptOSS = family{
	ropeNeoX: true, swaPattern: 2, ropeShared: true, smoothYaRN: true, attnSinks: true,
	clampedSwiGLU: true, interleavedGLU: true, ffnNormName: "post_attention_norm",
}

func (f family) activation() kernels.Activation {
	if f.gelu {
		return kernels.GELU
	}
	return kernels.SiLU
}
