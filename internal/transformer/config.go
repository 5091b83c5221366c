package transformer

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/lockstep/lockstep/internal/gguf"
	"github.com/lockstep/lockstep/internal/kernels"
)

// Config is a model's shape.
type Config struct {
	Layers  int
	Width   int // of the residual stream
	Hidden  int // of the feed-forward network
	Heads   int // of queries
	KV      kernels.KVLayout
	Vocab   int
	Context int // the positions that it was trained on

	NormEpsilon float32
	RopeBase    float64
}

// maxSize bounds each number in a Config, so that products of two cannot overflow.
const maxSize = 1 << 24

// readConfig reads a llama model's metadata, and refuses whatever the forward pass would not honour.
func readConfig(md gguf.Metadata, vocab int) (Config, error) {
	f := md.Fields()
	var problems []string
	size := func(key string, fallback ...int) int {
		n := f.Int("llama."+key, fallback...)
		if n < 1 || n > maxSize {
			problems = append(problems, fmt.Sprintf("llama.%s is %d, which no model can have", key, n))
		}
		return max(n, 1)
	}
	refuse := func(unsupported bool, format string, args ...any) {
		if unsupported {
			problems = append(problems, fmt.Sprintf(format, args...))
		}
	}

	c := Config{
		Layers:      size("block_count"),
		Width:       size("embedding_length"),
		Hidden:      size("feed_forward_length"),
		Heads:       size("attention.head_count"),
		Vocab:       vocab,
		Context:     size("context_length"),
		NormEpsilon: float32(f.Float("llama.attention.layer_norm_rms_epsilon")),
		RopeBase:    f.Float("llama.rope.freq_base", 10000),
	}
	c.KV.Heads = size("attention.head_count_kv", c.Heads)
	c.KV.HeadDim = size("attention.key_length", c.Width/c.Heads)
	dim := c.KV.HeadDim

	refuse(vocab < 1 || vocab > kernels.MaxVocab, "its vocabulary has %d tokens, and the limit is %d", vocab, kernels.MaxVocab)
	refuse(c.Heads%c.KV.Heads != 0, "its %d query heads cannot share %d key heads evenly", c.Heads, c.KV.Heads)
	refuse(dim%kernels.HeadDimStep != 0 || dim > kernels.MaxHeadDim,
		"its head size, %d, is not a multiple of %d up to %d", dim, kernels.HeadDimStep, kernels.MaxHeadDim)
	refuse(!(c.NormEpsilon >= 0 && c.NormEpsilon < 1), "its norm epsilon is %g", c.NormEpsilon)
	refuse(!(c.RopeBase >= 1 && c.RopeBase <= math.MaxFloat32), "its RoPE base is %g", c.RopeBase)

	refuse(f.Int("llama.attention.value_length", dim) != dim, "keys and values of different sizes are not supported")
	refuse(f.Int("llama.rope.dimension_count", dim) != dim, "rotating only part of each head is not supported")
	refuse(f.Int("llama.expert_count", 0) > 0, "mixtures of experts are not supported")
	window := f.Int("llama.attention.sliding_window", 0)
	refuse(window > 0 && window < c.Context, "sliding-window attention is not supported")
	scaling := f.String("llama.rope.scaling.type", "linear")
	factor := f.Float("llama.rope.scaling.factor", f.Float("llama.rope.scale_linear", 1))
	unscaled := scaling == "none" || scaling == "linear" && (factor == 1 || factor == 0)
	refuse(!unscaled, "RoPE scaling of type %.40q is not supported", scaling)

	if err := f.Err(); err != nil {
		return Config{}, err
	}
	return c, oneLine(problems)
}

// oneLine joins problems with semicolons, so that a user learns all of them at once.
func oneLine(problems []string) error {
	if len(problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(problems, "; "))
}

// PageBytes is the size of one page of the KV cache, over all layers.
func (c Config) PageBytes() int { return c.Layers * c.KV.PageBytes() }
