package convert

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/fileio/textfile"
	"github.com/lockstep/lockstep/kernels"
)

// ConfigFile describes a Hugging Face model.
const ConfigFile = "config.json"

// Bounds far above any real model, so that no product of sizes overflows and no list grows huge.
const (
	maxSize  = 1 << 24
	maxCount = 1 << 12 // of layers, of heads, and of the elements in a head

	maxJSONBytes = 16 << 20
)

// config is the part of config.json that changes what a model computes.
type config struct {
	Vocab   int     `json:"vocab_size"`
	Width   int     `json:"hidden_size"`
	FFN     int     `json:"intermediate_size"`
	Layers  int     `json:"num_hidden_layers"`
	Heads   int     `json:"num_attention_heads"`
	KVHeads int     `json:"num_key_value_heads"`
	HeadDim int     `json:"head_dim"`
	Context int     `json:"max_position_embeddings"`
	Epsilon float64 `json:"rms_norm_eps"`
	Tied    bool    `json:"tie_word_embeddings"`
	Window  *int    `json:"sliding_window"`

	// Before transformers 5, RoPE's settings were spread over the first three.
	RopeBase       float64     `json:"rope_theta"`
	RopeShare      float64     `json:"partial_rotary_factor"`
	RopeScaling    *ropeConfig `json:"rope_scaling"`
	RopeParameters *ropeConfig `json:"rope_parameters"`

	// These can only make us refuse the model.
	Activation      string         `json:"hidden_act"`
	AttentionBias   bool           `json:"attention_bias"`
	MLPBias         bool           `json:"mlp_bias"`
	RopeInterleaved bool           `json:"rope_interleaved"`
	UseWindow       bool           `json:"use_sliding_window"`
	Quantization    map[string]any `json:"quantization_config"`

	gemmaConfig
	gpt2Config
}

type ropeConfig struct {
	Type    string  `json:"rope_type"`
	OldType string  `json:"type"`
	Base    float64 `json:"rope_theta"`
	Share   float64 `json:"partial_rotary_factor"`
	ropeStretch

	// Of YaRN.
	BetaFast        float64 `json:"beta_fast"`
	BetaSlow        float64 `json:"beta_slow"`
	AttentionFactor float64 `json:"attention_factor"`
	MScaleAllDim    float64 `json:"mscale_all_dim"`
	Truncate        *bool   `json:"truncate"`

	// Gemma has settings for each kind of layer.
	Full    *ropeConfig `json:"full_attention"`
	Sliding *ropeConfig `json:"sliding_attention"`
}

func (r *ropeConfig) kind() string { return cmp.Or(r.Type, r.OldType, "default") }

func readModel(dir string) (model, error) {
	var outer struct {
		Architectures []string `json:"architectures"`
		config                 // so that a value of the wrong type is reported first
	}
	path := filepath.Join(dir, ConfigFile)
	if err := readJSON(path, &outer); errors.Is(err, fs.ErrNotExist) {
		return model{}, fmt.Errorf("%s has no %s; name the folder of a Hugging Face model", dir, ConfigFile)
	} else if err != nil {
		return model{}, err
	}
	class := strings.Join(outer.Architectures, "+")
	f, ok := families[class]
	if !ok {
		return model{}, cannotConvert(fmt.Sprintf("the architecture %.100q (only %s)", class, strings.Join(slices.Sorted(maps.Keys(families)), ", ")))
	}
	c := f.defaults()
	err := readJSON(path, &c)
	if err == nil && f.nested {
		err = readJSON(path, &struct {
			Text *config `json:"text_config"`
		}{&c})
	}
	if err != nil {
		return model{}, err
	}
	return c.model(f)
}

func cannotConvert(names ...string) error {
	return fmt.Errorf("%s: cannot convert a model with %s; look for a GGUF of it, or use another model", ConfigFile, strings.Join(names, ", "))
}

// refusals collects the names of settings that the file would not honour.
type refusals []string

func (r *refusals) add(present bool, format string, args ...any) {
	if present {
		*r = append(*r, fmt.Sprintf(format, args...))
	}
}

func (c config) model(f family) (model, error) {
	rope := cmp.Or(c.RopeScaling, c.RopeParameters, &ropeConfig{})
	rope = cmp.Or(rope.Full, rope)
	m := model{
		traits: f.traits, vocab: c.Vocab, width: c.Width, ffn: c.FFN, layers: c.Layers,
		heads: c.Heads, kvHeads: cmp.Or(c.KVHeads, c.Heads), headDim: cmp.Or(c.HeadDim, c.Width/max(c.Heads, 1)),
		context: c.Context, epsilon: c.Epsilon, ropeBase: cmp.Or(rope.Base, c.RopeBase), tied: c.Tied, settings: gguf.Metadata{},
	}
	var refused refusals
	refused.add(c.Activation != "silu" && c.Activation != "swish" && !f.gemma && !f.gpt2, "hidden_act %.40q", c.Activation)
	refused.add(c.AttentionBias && !f.qkvBias, "attention_bias")
	refused.add(c.MLPBias, "mlp_bias")
	refused.add(cmp.Or(rope.Share, c.RopeShare) != 1, "partial_rotary_factor")
	refused.add(c.RopeInterleaved, "rope_interleaved")
	refused.add(c.Quantization != nil, "quantization_config")
	m.scaleRope(rope, &refused)
	switch {
	case f.gemma:
		m.readGemma(c, &refused)
	case f.gpt2:
		m.readGPT2(c.gpt2Config, &refused)
	case (f.windowed || c.UseWindow) && c.Window != nil: // a window as long as the context hides nothing
		refused.add(*c.Window < c.Context, "sliding_window %d", *c.Window)
	}
	if len(refused) > 0 {
		return model{}, cannotConvert(refused...)
	}
	if err := m.check(); err != nil {
		return model{}, fmt.Errorf("%s: %w", ConfigFile, err)
	}
	return m, nil
}

func (m *model) scaleRope(r *ropeConfig, refused *refusals) {
	switch kind := r.kind(); {
	case kind == "default":
		refused.add(r.Type+r.OldType == "" && cmp.Or(r.Factor, 1) != 1, "a RoPE scaling factor that has no rope_type")
	case kind == "llama3" && m.arch() == "llama":
		m.stretch = &r.ropeStretch
	case kind == "linear" || kind == "yarn":
		refused.add(r.Factor < 1 || r.Factor > maxSize, "RoPE scaling of type %q by a factor of %g", kind, r.Factor)
		m.settings["rope.scaling.type"], m.settings["rope.scaling.factor"] = kind, float32(r.Factor)
		if kind == "linear" {
			return
		}
		original := cmp.Or(r.Context, float64(m.context))
		refused.add(original < 1 || original > maxSize, "original_max_position_embeddings %g", original)
		refused.add(r.AttentionFactor != 0 || r.MScaleAllDim != 0 || r.Truncate != nil && !*r.Truncate, "YaRN's attention_factor, mscale_all_dim or truncate")
		refused.add(cmp.Or(r.BetaFast, 32) != 32 || cmp.Or(r.BetaSlow, 1) != 1, "YaRN's beta_fast or beta_slow") // llama.cpp would ignore them
		m.settings["rope.scaling.original_context_length"] = uint32(original)
	default:
		refused.add(true, "RoPE scaling of type %.40q", kind)
	}
}

func (m model) check() error {
	for _, size := range []struct {
		key         string
		value, most int
	}{
		{"vocab_size", m.vocab, kernels.MaxVocab},
		{"hidden_size", m.width, maxSize},
		{"intermediate_size", m.ffn, maxSize},
		{"num_hidden_layers", m.layers, maxCount},
		{"num_attention_heads", m.heads, maxCount},
		{"num_key_value_heads", m.kvHeads, maxCount},
		{"head_dim", m.headDim, maxCount},
		{"max_position_embeddings", m.context, maxSize},
	} {
		if size.value < 1 || size.value > size.most {
			return fmt.Errorf("%s is %d, but must be from 1 to %d", size.key, size.value, size.most)
		}
	}
	switch s := m.stretch; {
	case m.heads%m.kvHeads != 0:
		return fmt.Errorf("num_key_value_heads (%d) must divide num_attention_heads (%d)", m.kvHeads, m.heads)
	case m.headDim%2 != 0 && !m.gpt2:
		return fmt.Errorf("head_dim is %d, but RoPE needs an even number", m.headDim)
	case float32(m.epsilon) <= 0 || float32(m.epsilon) >= 1:
		return fmt.Errorf("rms_norm_eps is %g, but must lie between 0 and 1", m.epsilon)
	case m.ropeBase < 1 || m.ropeBase > math.MaxFloat32:
		return fmt.Errorf("rope_theta is %g, but must be at least 1 and fit in a float32", m.ropeBase)
	case s != nil && (s.Factor < 1 || s.Factor > maxSize || s.Context < 1 || s.Low <= 0 || s.High <= s.Low):
		return errors.New("llama3 RoPE scaling needs a factor and an original_max_position_embeddings of 1 or more, " +
			"and 0 < low_freq_factor < high_freq_factor")
	}
	return nil
}

// readSampling returns the settings that the model's makers recommend, as general.sampling.* keys.
func readSampling(dir string) (gguf.Metadata, error) {
	var c struct {
		Temperature *float32 `json:"temperature"`
		TopK        *int32   `json:"top_k"`
		TopP        *float32 `json:"top_p"`
		MinP        *float32 `json:"min_p"`
		Penalty     *float32 `json:"repetition_penalty"`
	}
	if err := readJSON(filepath.Join(dir, "generation_config.json"), &c); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	metadata := gguf.Metadata{}
	floats := map[string]*float32{"temp": c.Temperature, "top_p": c.TopP, "min_p": c.MinP, "penalty_repeat": c.Penalty}
	for key, value := range floats {
		if value != nil {
			metadata["general.sampling."+key] = *value
		}
	}
	if c.TopK != nil {
		metadata["general.sampling.top_k"] = *c.TopK
	}
	return metadata, nil
}

func readJSON(path string, v any) error { return textfile.ReadJSON(path, maxJSONBytes, v) }
