package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/grammar"
	"github.com/lockstep/lockstep/internal/record"
	"github.com/lockstep/lockstep/internal/setting"
	"github.com/lockstep/lockstep/sampler"
)

// settings are the fields that shape a completion, which every kind of request has.
type settings struct {
	sampling   sampler.Config
	constraint record.Constraint
	format     json.RawMessage // the schema that response_format asks for
	maxTokens  *int
	stop       []string
	ignoreEOS  bool
}

func (s *Server) newSettings() settings {
	t := settings{sampling: s.engine.Defaults()}
	t.sampling.Seed = rand.Uint64N(1 << 53) // so that a client which reads numbers as float64 can send it back
	if s.options.Sampling != nil {
		t.sampling = s.options.Sampling(t.sampling)
	}
	return t
}

var declared = setting.Of[sampler.Config]()

func (t *settings) fields() fields {
	f := idle()
	for _, s := range declared {
		s.Unshare(&t.sampling)
		f[s.Name] = s.Pointer(&t.sampling)
		for _, other := range s.Aliases {
			f[other] = alias(s.Name)
		}
	}
	return f.with(fields{
		"logit_bias": new(decoder(t.readBiases)),
		"seed":       new(decoder(t.readSeed)), "max_tokens": &t.maxTokens, "stop": new(decoder(t.readStop)), "ignore_eos": &t.ignoreEOS,
		"grammar": new(decoder(t.readGrammar)), "regex": &t.constraint.Regex, "json_schema": &t.constraint.JSONSchema,

		"stop_sequences":        alias("stop"),
		"max_completion_tokens": alias("max_tokens"), "max_output_tokens": alias("max_tokens"), "max_new_tokens": alias("max_tokens"),
		"n_predict": alias("max_tokens"), "guided_json": alias("json_schema"), "guided_regex": alias("regex"),
		"guided_grammar": alias("grammar"),
	})
}

func (t *settings) readGrammar(data []byte) error {
	if string(data) == `""` { // as llama.cpp spells "none"
		return nil
	}
	return json.Unmarshal(data, &t.constraint.Grammar)
}

// readBiases takes llama.cpp's list of pairs too, in which false is a ban.
func (t *settings) readBiases(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*record.Biases)(&t.sampling.LogitBias))
	} else if !sameJSON(data, []byte("[]")) {
		t.sampling.LogitBias = map[int32]float64{}
	}
	return each(data, len(data), "biases", func(pair [2]json.RawMessage) error {
		id, bias := int32(0), math.Inf(-1)
		if json.Unmarshal(pair[0], &id) != nil || string(pair[1]) != "false" && json.Unmarshal(pair[1], &bias) != nil {
			return errors.New("a list must have pairs of a token's id and a number or false, as in [[15, 2.5]]")
		}
		t.sampling.LogitBias[id] = bias
		return nil
	})
}

// readSeed takes OpenAI's seeds, which are signed, and the command line's, which are not.
func (t *settings) readSeed(data []byte) error {
	var signed int64
	if json.Unmarshal(data, &signed) == nil {
		t.sampling.Seed = uint64(signed)
		return nil
	}
	return json.Unmarshal(data, &t.sampling.Seed)
}

// readStop takes a text or a list of them. The scheduler looks for each after every token.
func (t *settings) readStop(data []byte) error {
	return each(asList(data), maxStops, "stop texts", func(text string) error {
		t.stop = append(t.stop, text)
		if len(text) > maxStopBytes {
			return fmt.Errorf("a text has over %d bytes, which is the limit", maxStopBytes)
		}
		return nil
	})
}

// request returns the engine's request, without its prompt.
func (s *Server) request(ctx context.Context, t *settings) (r engine.Request, err error) {
	r = engine.Request{MaxTokens: s.options.MaxTokens, Sampling: t.sampling, Stop: t.stop, IgnoreEOS: t.ignoreEOS}
	if r.Sampling.TopK == -1 { // as vLLM spells "off"
		r.Sampling.TopK = 0
	}
	if n := t.maxTokens; n != nil && *n < 1 && *n != record.NoLimit {
		return r, refusef("max_tokens", "max_tokens is %d; it must be 1 or more, or -1 for no limit", *n)
	} else if n != nil {
		r.MaxTokens = max(*n, 0)
	}
	r.Grammar, err = s.compile(ctx, t.constraint)
	return r, refuse(t.constraintField(), err)
}

func (t *settings) constraintField() string {
	switch {
	case t.constraint.Grammar != nil:
		return "grammar"
	case t.constraint.Regex != nil:
		return "regex"
	case t.format != nil:
		return "response_format"
	}
	return "json_schema"
}

func (s *Server) compile(ctx context.Context, c record.Constraint) (*grammar.Grammar, error) {
	if key := c.Key(); key != "" {
		return s.grammars.get(ctx, key, c.CompileContext)
	}
	return nil, nil
}

// common is what all the routes of the APIs share.
type common struct {
	settings
	model         string
	n             int
	stream, usage bool
}

func (s *Server) newCommon() common { return common{settings: s.newSettings(), n: 1} }

func (c *common) fields() fields {
	return c.settings.fields().with(fields{
		"model": &c.model, "n": only("1"), "stream": &c.stream, "response_format": new(decoder(c.readFormat)),
		"stream_options": &fields{"include_usage": &c.usage, "include_obfuscation": label()},
	})
}

// readFormat takes the schema inside json_schema, as a chat has it, or beside the type, as the other APIs and llama.cpp do.
func (c *common) readFormat(data []byte) error {
	var kind string
	var schema json.RawMessage
	inner := fields{"schema": &schema, "name": label(), "description": label(), "strict": new(bool)}
	err := fields{"type": &kind, "json_schema": &inner}.with(inner).UnmarshalJSON(data)
	switch {
	case err != nil && !errors.As(err, new(unsupported)):
	case kind == "json_object" && (schema == nil || sameJSON(schema, []byte("{}"))):
		c.format = []byte(`{"type": "object"}`)
	case (kind == "json_schema" || kind == "json_object") && schema != nil:
		c.format = schema
	case kind != "text" || schema != nil:
		return errors.New(`its type must be "text", "json_object", or "json_schema" with a schema`)
	}
	return err
}

// read reads and checks a body that has the common fields and some more.
func (s *Server) read(x *exchange, c *common, more fields) error {
	switch err := x.read(c.fields().with(more)); {
	case err != nil:
		return err
	case s.options.CheckName && c.model != s.options.Name:
		return s.unknownModel(c.model)
	case c.n < 1 || c.n > maxChoices:
		return refusef("n", "n is %d; it must be from 1 to %d", c.n, maxChoices)
	case c.format != nil && c.constraint.JSONSchema != nil:
		return refusef("response_format", "give only one of response_format and json_schema")
	case c.format != nil:
		c.constraint.JSONSchema = c.format
	}
	c.usage = c.usage && c.stream // a whole answer has it anyway
	return nil
}
