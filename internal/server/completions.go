package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/record"
	"github.com/lockstep/lockstep/kernels"
)

// defaultTextTokens is OpenAI's max_tokens on this route.
const defaultTextTokens = 16

// textCompletion serves /v1/completions, which continues texts as they are.
func (s *Server) textCompletion(x *exchange) error {
	source := json.RawMessage(`""`)
	var top, bestOf *int
	var echo bool
	r := new(s.newCommon())
	err := s.read(x, r, fields{"n": &r.n, "prompt": &source, "logprobs": &top, "echo": &echo, "best_of": &bestOf, "suffix": only(`""`)})
	switch {
	case err != nil:
		return err
	case top != nil && (*top < 0 || *top > kernels.MaxTop):
		return refusef("logprobs", "logprobs is %d; it must be from 0 to %d", *top, kernels.MaxTop)
	case bestOf != nil && *bestOf != 1 && *bestOf != r.n:
		return refusef("best_of", "best_of is not supported; use n")
	}
	r.maxTokens = cmp.Or(r.maxTokens, new(cmp.Or(s.options.MaxTokens, defaultTextTokens)))
	c := choice{promptOnly: echo && *r.maxTokens == 0}
	if c.promptOnly {
		r.maxTokens = nil
	}
	if c.request, err = s.request(x.ctx, &r.settings); err != nil {
		return err
	} else if top != nil {
		c.askForScores(*top)
		c.request.ScorePrompt, c.scoreEnd = echo, echo // lm_eval drops the last token, taking it for the generated one
	}
	c.constraint = r.constraint
	prompts, err := s.splitPrompts(source)
	if err == nil {
		err = x.hold(len(prompts) * r.n)
	}
	if err != nil {
		return err
	}
	var choices []choice
	var writers []writer
	scores := 0
	for _, prompt := range prompts {
		text, err := s.readPrompt(prompt, &c)
		if err != nil {
			return err
		}
		if c.request.ScorePrompt {
			scores += r.n * len(c.request.Prompt) * (1 + *top)
		}
		if scores > s.options.heldScores {
			return refusef("logprobs", "the prompts would have over %d log-probabilities; ask for fewer", s.options.heldScores)
		}
		for i := range r.n {
			c.request.Sample = uint32(i)
			w := &textWriter{offset: utf8.RuneCountInString(text)}
			choices, writers = append(choices, c), append(writers, w)
			if echo {
				w.text.WriteString(text)
				w.echo = text
			}
		}
	}
	return s.respond(x, r, dialect{idPrefix: "cmpl-", whole: "text_completion", chunk: "text_completion"}, choices, writers)
}

// splitPrompts takes a text, a list of token ids, or a list of either.
func (s *Server) splitPrompts(source json.RawMessage) (prompts []json.RawMessage, err error) {
	if items, isList := bytes.CutPrefix(source, []byte("[")); !isList || !bytes.ContainsAny(bytes.TrimSpace(items)[:1], `"[`) {
		return []json.RawMessage{source}, nil
	}
	err = each(source, s.admission.size, "prompts", func(prompt json.RawMessage) error {
		prompts = append(prompts, prompt)
		return nil
	})
	return prompts, refuse("prompt", err)
}

// readPrompt gives a choice its prompt, checks it, and returns the prompt's text.
func (s *Server) readPrompt(source json.RawMessage, c *choice) (text string, err error) {
	r := &c.request
	if r.Prompt = nil; json.Unmarshal(source, &r.Prompt) == nil {
		if err := s.checkPrompt(c); err != nil {
			return "", err
		}
		var pieces strings.Builder
		for _, id := range r.Prompt {
			pieces.Write(s.tokenizer.Piece(id))
		}
		return pieces.String(), nil
	}
	if json.Unmarshal(source, &text) != nil {
		return "", refusef("prompt", "prompt must be a string, a list of token ids, or a list of either")
	} else if err := record.CheckLength(s.engine, len(text)); err != nil {
		return "", refuse("prompt", err)
	} else if r.Prompt, err = s.engine.Encode(text); err != nil {
		return "", refuse("prompt", err)
	}
	return text, s.checkPrompt(c)
}
