package engine

import "github.com/lockstep/lockstep/kernels"

// Options say where and how a model runs. The zero value suits most uses.
type Options struct {
	// Device is "auto" (the default), "cuda", "cuda:N", "cpu", "ref" (the plain reference) or "emu" (the GPU emulator), or a
	// list of GPUs to split the model over, as in "cuda:0,cuda:1". With "auto" it takes as many as it needs.
	Device string
	// Threads is how many the CPU device uses. GOMAXPROCS is the default, and the most.
	Threads int
	// NoGraphs makes a GPU launch kernels one by one, rather than replay them as a CUDA graph.
	NoGraphs bool
	// NoDependentLaunch keeps a Hopper GPU from starting each kernel before the one ahead of it has ended.
	NoDependentLaunch bool
	// Tuning replaces a GPU's launch choices, which [github.com/lockstep/lockstep/kernels/cuda.Tunables] lists. Other devices refuse it.
	Tuning map[string]int
	// NoAutotune keeps Open from timing those choices, which it otherwise does for up to 3 seconds the first time that a GPU meets
	// a model of this shape. Results that are already in the user's cache folder still apply. No choice changes a bit.
	NoAutotune bool

	// GPULayers is how many layers, from the last, run on GPUs beside the LM head and the sampler. The CPU runs the others. By default
	// it is as many as fit, once any experts have made way. A number that does not fit is refused before anything is loaded.
	GPULayers int
	// CPUMoE is how many layers, from the first, keep their experts on the CPU. By default it is as few as let the rest fit.
	CPUMoE int
	// GPUMemory is the most bytes to take of each GPU, besides what its driver takes. By default it is nearly all that are free.
	GPUMemory int64
	// NoOpOffload keeps a prompt from streaming the CPU's weights through a GPU, which it otherwise does wherever that proves faster.
	NoOpOffload bool

	// Context bounds a prompt and its completion together, in tokens. By default it is the model's own, as far as memory
	// allows: [Engine.Info] has the result.
	Context int
	// Chunk is how many prompt tokens go into a step (chunked prefill), 256 by default.
	Chunk int
	// Batch is how many requests run at once, 8 by default. Others wait their turn.
	Batch int
	// KVTokens is the size of the KV cache that they share. By default it is Batch contexts, or fewer if memory is short.
	// When it runs out, the youngest request is preempted.
	KVTokens int
	// KVType is how that cache stores keys and values. [kernels.KVQ8_0] takes 53% of the memory of the default, F16, and gives
	// slightly different logits. A draft model has the same type.
	KVType kernels.KVType

	// Invariant promises that a request's logits and tokens have the same bits whatever else is in the batch, and whatever
	// the options above are, except KVType and Context, which decides where a long answer ends, and for Phi-3 which RoPE factors apply.
	// Without Invariant, a GPU is free to use faster arithmetic that keeps no such promise.
	Invariant bool

	// NoSpeculation turns off speculative decoding, which guesses tokens ahead and verifies several in one step. It changes no
	// token or logit, only the time. Drafts come from the context's n-grams, from text that a grammar forces, and from Draft or
	// else the model's own layer for multi-token prediction.
	NoSpeculation bool
	// Draft names a smaller model with the same vocabulary, as Open takes one.
	Draft string
	// DraftMax bounds a draft, at 15 tokens by default and at most. Below that, its length follows measured costs and acceptance.
	DraftMax int
	// DraftFixed makes drafts this long whatever they cost, for tests.
	DraftFixed int

	// ChatTemplate, if set, is Jinja source that takes the place of the file's own.
	ChatTemplate string

	// Warn, if set, is told of anything that a user should know but that is no error, such as a fall back to the CPU.
	Warn func(message string)
	// Note, if set, is told in one line where the model goes, when it uses a GPU or memory has shortened its context.
	Note func(message string)
	// Progress, if set, is told during Open how many bytes of the weights are on the device.
	Progress func(done, total int64)
}
