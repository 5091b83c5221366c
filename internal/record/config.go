package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/toolcall"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/sampler"
)

// Config holds every setting that affects a completion.
type Config struct {
	Settings
	Sample    uint32 `json:"sample"`
	Context   int    `json:"ctx"`
	Invariant bool   `json:"invariant"`
	// KVType is left out if it is F16.
	KVType kernels.KVType `json:"kv_type,omitzero"`
	// ChatTemplate is the one that replaced the model's. It says whether the model may think ahead of a constraint.
	ChatTemplate string `json:"chat_template,omitempty"`

	// SplitReasoning is set in the server's chats, and in any with a model whose replies have headers.
	SplitReasoning bool `json:"split_reasoning,omitempty"`

	// Only the server sets these.
	Generated []int32         `json:"generated,omitempty"`
	Tools     *toolcall.Saved `json:"tools,omitempty"` // from which the Grammar was made
}

// NoLimit is the MaxTokens that lets a completion run to the end of the context.
const NoLimit = -1

// Settings are the part of a [Config] that each prompt of a run may set for itself.
type Settings struct {
	Sampling

	MaxTokens int   `json:"max_tokens"`
	Stop      Stops `json:"stop,omitempty"`
	IgnoreEOS bool  `json:"ignore_eos"`

	Constraint

	// These shape the prompt's tokens.
	System          string `json:"system,omitempty"`
	Raw             bool   `json:"raw"`
	Think           *bool  `json:"think,omitempty"`
	ReasoningEffort string `json:"reasoning_effort,omitempty"`
}

// chatFlags are the flags whose settings need a chat template.
const chatFlags = "--reasoning-effort, --system and --think"

func (s *Settings) needsTemplate() bool {
	return s.System != "" || s.Think != nil || s.ReasoningEffort != ""
}

// SetSampling replaces the sampler's settings.
func (s *Settings) SetSampling(c sampler.Config) { s.Sampling = Sampling(c) }

func (s *Settings) sampling() sampler.Config { return sampler.Config(s.Sampling) }

// Validate reports the first setting that is wrong whatever the model.
func (s *Settings) Validate() error {
	switch {
	case s.MaxTokens < 1 && s.MaxTokens != NoLimit:
		return fmt.Errorf("max-tokens is %d; it must be 1 or more, or -1 for no limit", s.MaxTokens)
	case s.Raw && s.needsTemplate():
		return errors.New(chatFlags + " work through the chat template, which --raw turns off")
	case s.IgnoreEOS && s.count() > 0:
		return errors.New("constrained text must be able to end, so --ignore-eos cannot go with a constraint")
	}
	return s.sampling().Validate()
}

// Request returns the engine's request for a prompt under this configuration.
func (c *Config) Request(prompt []int32) engine.Request {
	r := engine.Request{Prompt: prompt, Sampling: c.sampling(), Sample: c.Sample, Stop: c.Stop, IgnoreEOS: c.IgnoreEOS}
	r.MaxTokens, r.SplitReasoning, r.Generated = max(c.MaxTokens, 0), c.SplitReasoning, c.Generated
	return r
}

// Biases maps token ids to what is added to their logits. JSON has no infinity, so a ban is written "-inf".
type Biases map[int32]float64

const ban = "-inf"

// MarshalJSON implements [json.Marshaler].
func (b Biases) MarshalJSON() ([]byte, error) {
	values := map[int32]any{}
	for token, bias := range b {
		values[token] = bias
		if math.IsInf(bias, -1) {
			values[token] = ban
		}
	}
	return json.Marshal(values)
}

// UnmarshalJSON implements [json.Unmarshaler]. It replaces the map, which may be shared, rather than add to it.
func (b *Biases) UnmarshalJSON(data []byte) error {
	wrong := errors.New(`logit_bias must map token ids to numbers or "-inf", as in {"15": 2.5, "16": "-inf"}`)
	var values map[int32]any
	if json.Unmarshal(data, &values) != nil {
		return wrong
	} else if values == nil { // null
		return nil
	}
	*b = Biases{}
	for token, value := range values {
		bias, isNumber := value.(float64)
		if value == ban {
			bias = math.Inf(-1)
		} else if !isNumber {
			return wrong
		}
		(*b)[token] = bias
	}
	return nil
}

// Stops is a list of stop texts.
type Stops []string

// UnmarshalJSON implements [json.Unmarshaler]. It takes a single text too, and replaces the list, which may be shared.
func (s *Stops) UnmarshalJSON(data []byte) error {
	var list []string
	if json.Unmarshal(data, &list) != nil {
		list = make([]string, 1)
		if json.Unmarshal(data, &list[0]) != nil {
			return errors.New("stop must be a string or a list of strings")
		}
	}
	*s = list
	return nil
}
