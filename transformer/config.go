package transformer

import (
	"math"
	"slices"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/internal/ollama"
	"github.com/lockstep/lockstep/kernels"
)

// Config is a model's shape: its hyperparameters, as [ReadConfig] found them. It is not to be changed.
type Config struct {
	Architecture string // general.architecture, such as "llama"
	Width        int    // of the residual stream
	Layers       int
	Vocab        int
	Context      int // the positions that it was trained on

	family
	layers          []layerShape
	mtpLayers       int  // for multi-token prediction, which follow them in the file
	hasMTP          bool // the first of those can run
	epsilon         float32
	logitScale      float32 // 0 if there is none
	logitCap        float32
	ropes           [2]rope // of the layers that see everything, and of those that slide
	attnTemperature float64 // beta in [layerLoader.scaleQueries]
	experts         expertShape
	deltaNet        deltaNetShape
	perLayerWidth   int // of each layer's own embedding, if there are any

	shapes                             *Model // with no back end, and no weights
	weightBytes, pageBytes, stateBytes int
}

// A layerShape is what may differ from layer to layer.
type layerShape struct {
	hidden    int // of the feed-forward network
	recurrent bool

	heads  int // of queries
	kv     kernels.KVLayout
	scale  float32
	window int
	rope   *rope
	source int // the layer that stores its keys and values
}

// readMetadata reads the metadata, and refuses whatever the forward pass would not honour.
func readMetadata(f *gguf.File, architecture string, vocab int) (*Config, error) {
	metadata := ollama.Settings(f, architecture)
	s := &settings{metadata: metadata, fields: metadata.Fields(), architecture: architecture}
	c := &Config{
		Architecture: architecture, family: families[architecture], Width: s.size("embedding_length"), Vocab: vocab, Context: s.size("context_length"),
		mtpLayers: s.count("nextn_predict_layers"), perLayerWidth: s.count("embedding_length_per_layer_input"),
		logitCap: float32(s.float("final_logit_softcapping", 0, 0)),
	}
	epsilon := "attention.layer_norm_rms_epsilon"
	if c.layerNorm {
		epsilon = "attention.layer_norm_epsilon"
	}
	c.epsilon = float32(s.float(epsilon, 0))
	s.refuse(c.epsilon >= 1, "its norm epsilon is %g", c.epsilon)
	s.refuse(vocab < 1 || vocab > kernels.MaxVocab, "its vocabulary has %d tokens, and the limit is %d", vocab, kernels.MaxVocab)
	s.refuse(!s.fields.Bool(s.key("attention.causal"), true), "it attends to later tokens, so it cannot generate")
	s.refuse(s.fields.Bool(s.key("use_parallel_residual"), false), "%s is not supported", s.key("use_parallel_residual"))
	layout := s.fields.String(s.key("tensor_data_layout"), "reference")
	s.refuse(layout != "reference" && layout != "Meta AI original pth", "the tensor layout %.40q is not supported", layout)
	s.refuse(s.fields.Bool(s.key("ssm.v_head_reordered"), !c.groupedHeads) == c.groupedHeads, "its recurrent heads are in an order that is not supported")
	s.checkKeys(c.family)
	if c.longContext {
		c.attnTemperature = s.float("attention.temperature_scale", 0, 0)
	}
	if c.scaleLogits {
		c.logitScale = float32(s.float("logit_scale", math.SmallestNonzeroFloat32))
	}

	blocks := s.size("block_count")
	if blocks > len(f.Tensors) || blocks <= c.mtpLayers {
		s.refuse(blocks > len(f.Tensors), "it has %d tensors, too few for its %d layers", len(f.Tensors), blocks)
		s.refuse(blocks <= c.mtpLayers, "it has only layers that predict further tokens")
		return nil, s.err()
	}
	c.experts = readExperts(s)
	if c.hybrid {
		c.deltaNet = readDeltaNet(s)
	}
	c.Layers = blocks - c.mtpLayers
	c.readLayers(s, blocks)
	return c, s.err()
}

func (c *Config) readLayers(s *settings, blocks int) {
	sizes := func(name string, fallback ...int) func(layer int) int {
		all := s.fields.Ints(s.key(name), blocks, fallback...)
		return func(layer int) int { return s.within(name, all[layer], 1) }
	}
	hidden, heads := sizes("feed_forward_length", c.experts.hidden), s.size("attention.head_count")
	kvHeads, window := sizes("attention.head_count_kv", heads), s.count("attention.sliding_window")
	sliding, recurrent := s.every("attention.sliding_window_pattern", blocks, c.swaPattern), make([]int, blocks)
	rotating := s.every("attention.rope_pattern", blocks, c.noRopePattern)
	if c.noRopeGlobal && !s.metadata.Has(s.key("attention.rope_pattern")) {
		rotating = sliding
	}
	if c.hybrid {
		recurrent = s.every("attention.recurrent_layers", blocks, s.size("full_attention_interval", 4))
	}

	dim := headDim(s, "", c.Width/heads)
	dims := [2]int{dim, headDim(s, "_swa", dim)}
	c.ropes = c.readRopes(s, dims)

	c.layers = make([]layerShape, c.Layers)
	storing, latest := len(c.layers)-s.count("attention.shared_kv_layers"), [2]int{-1, -1}
	for i := range c.layers {
		l := &c.layers[i]
		l.hidden, l.recurrent = hidden(i), recurrent[i] != 0
		if l.recurrent {
			continue
		}
		kind := 0
		if window > 0 && sliding[i] != 0 {
			kind, l.window = 1, window
		}
		if i < storing {
			latest[kind] = i
		}
		l.heads, l.rope, l.source = heads, &c.ropes[kind], latest[kind]
		if rotating[i] == 0 {
			l.rope = &rope{dim: dims[kind]}
		}
		l.kv, l.scale = kernels.KVLayout{Heads: kvHeads(i), HeadDim: dims[kind]}, c.scoreScale(heads, dims[kind])
		s.refuse(l.source < 0 || c.layers[l.source].kv != l.kv, "layer %d has no earlier layer like it to share keys with", i)
		s.refuse(heads%l.kv.Heads != 0, "its %d query heads cannot share %d key heads evenly", heads, l.kv.Heads)
	}
}

func headDim(s *settings, suffix string, fallback int) int {
	dim := s.size("attention.key_length"+suffix, fallback)
	s.refuse(dim%kernels.HeadDimStep != 0 || dim > kernels.MaxHeadDim,
		"its head size, %d, is not a multiple of %d up to %d", dim, kernels.HeadDimStep, kernels.MaxHeadDim)
	s.refuse(s.size("attention.value_length"+suffix, dim) != dim, "keys and values of different sizes are not supported")
	return dim
}

func (c *Config) scoreScale(heads, dim int) float32 {
	switch {
	case c.unscaledScores:
		return 1
	case c.Layers == c.scaleByWidth:
		dim = c.Width / heads
	}
	return 1 / exact.Sqrt(float32(dim))
}

// Recurrent reports whether a sequence has state besides its keys and values.
func (c *Config) Recurrent() bool {
	return slices.ContainsFunc(c.layers, func(l layerShape) bool { return l.recurrent })
}

// Window is the number of positions that a sliding-window layer sees, or 0 if the model has no such layer.
func (c *Config) Window() (n int) {
	for i := range c.layers {
		n = max(n, c.layers[i].window)
	}
	return n
}

// WeightBytes is the size of the weights in the file.
func (c *Config) WeightBytes() int { return c.weightBytes }

// PageBytes is the size of one page of the KV cache, over all layers.
func (c *Config) PageBytes() int { return c.pageBytes }

// WindowPageBytes is the part of PageBytes that lies in sliding-window layers.
func (c *Config) WindowPageBytes() (n int) {
	for i, l := range c.layers {
		if l.window > 0 && l.source == i {
			n += l.kv.PageBytes()
		}
	}
	return n
}

// StateBytes is the size of the recurrent state of one sequence or snapshot, over all layers.
func (c *Config) StateBytes() int { return c.stateBytes }

// Walk is [Model.Walk] with no model loaded. The matrices and buffers that ops is given have shapes and no values.
func (c *Config) Walk(ops kernels.Operations) { c.shapes.Walk(ops) }
