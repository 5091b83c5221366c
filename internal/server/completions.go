package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/kernels"
)

// defaultTextTokens is OpenAI's max_tokens on this route.
const defaultTextTokens = 16

// textCompletion serves /v1/completions, which continues texts as they are.
func (s *Server) textCompletion(x *exchange) error {
	var source json.RawMessage
	var top, bestOf *int
	var echo bool
	r, err := s.read(x, fields{"prompt": &source, "logprobs": &top, "echo": &echo, "best_of": &bestOf, "suffix": only(`""`)})
	switch {
	case err != nil:
		return err
	case top != nil && (*top < 0 || *top > kernels.MaxTop):
		return refusef("logprobs", "logprobs is %d; it must be from 0 to %d", *top, kernels.MaxTop)
	case top != nil && echo:
		return refusef("echo", "echo cannot go with logprobs, since a prompt's tokens are not scored")
	case bestOf != nil && *bestOf != 1 && *bestOf != r.n:
		return refusef("best_of", "best_of is not supported; use n")
	}
	r.maxTokens = cmp.Or(r.maxTokens, new(defaultTextTokens))
	var c choice
	if c.request, err = s.request(&r.settings); err != nil {
		return err
	} else if top != nil {
		c.askForScores(*top)
	}
	prompts, err := s.readPrompts(source)
	if err == nil {
		err = x.hold(len(prompts) * r.n)
	}
	if err != nil {
		return err
	}
	var choices []choice
	var writers []writer
	for _, p := range prompts {
		for i := range r.n {
			c.request.Prompt, c.request.Sample = p.tokens, uint32(i)
			w := &textWriter{offset: utf8.RuneCountInString(p.text)}
			if choices, writers = append(choices, c), append(writers, w); echo {
				w.text.WriteString(p.text)
			}
		}
	}
	return s.respond(x, r, dialect{"cmpl-", "text_completion", "text_completion", false}, choices, writers)
}

type prompt struct {
	text   string
	tokens []int32
}

// readPrompts takes a text, a list of token ids, or a list of either.
func (s *Server) readPrompts(source json.RawMessage) (prompts []prompt, err error) {
	var list []json.RawMessage
	if json.Unmarshal(source, new([]int32)) == nil || json.Unmarshal(source, &list) != nil {
		list = []json.RawMessage{source}
	}
	for _, item := range list {
		var p prompt
		if json.Unmarshal(item, &p.tokens) == nil {
			var text strings.Builder
			for _, id := range p.tokens {
				text.Write(s.tokenizer.Piece(id))
			}
			p.text = text.String()
		} else if json.Unmarshal(item, &p.text) != nil {
			return nil, refusef("prompt", "prompt must be a string, a list of token ids, or a list of either")
		} else if p.tokens, err = s.engine.Encode(p.text); err != nil {
			return nil, refuse("prompt", err)
		}
		prompts = append(prompts, p)
	}
	return prompts, nil
}

// A textWriter writes a choice of /v1/completions.
type textWriter struct {
	offset int // characters of the prompt and the text so far

	// Since the last flush:
	text, reasoning strings.Builder
	scores          textScores
}

type textScores struct {
	Tokens   []string             `json:"tokens"`
	LogProbs []float32            `json:"token_logprobs"`
	Top      []map[string]float32 `json:"top_logprobs"`
	Offsets  []int                `json:"text_offset"`
}

func (w *textWriter) add(d delta) {
	w.text.WriteString(d.Text)
	w.reasoning.WriteString(d.reasoning)
	if w.offset += utf8.RuneCountInString(d.Text); d.scored != nil {
		top := map[string]float32{}
		for _, c := range append([]engine.Candidate{d.scored.Candidate}, d.scored.top...) {
			top[tokenName(c.Text)] = c.LogProb
		}
		s := &w.scores
		s.Tokens, s.LogProbs = append(s.Tokens, tokenName(d.scored.Text)), append(s.LogProbs, d.scored.LogProb)
		s.Top, s.Offsets = append(s.Top, top), append(s.Offsets, w.offset)
	}
}

// tokenName spells out a token that is not whole characters, which JSON cannot hold.
func tokenName(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	name := "bytes:"
	for _, b := range []byte(text) {
		name += fmt.Sprintf(`\x%02x`, b)
	}
	return name
}

func (w *textWriter) flush() object {
	result := object{"text": w.text.String(), "logprobs": nil}
	if w.scores.Tokens != nil {
		result["logprobs"] = w.scores
	}
	if w.reasoning.Len() > 0 { // only under a constraint
		result["reasoning_content"] = w.reasoning.String()
	}
	*w = textWriter{offset: w.offset}
	return result
}
