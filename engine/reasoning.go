package engine

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/grammar"
	"github.com/lockstep/lockstep/internal/thought"
	"github.com/lockstep/lockstep/tokenizer"
	"github.com/lockstep/lockstep/tokenizer/chat"
)

// A guide follows a sequence's text: it keeps the thoughts apart, and holds the answer to a grammar. Its zero value takes every
// token for the answer.
type guide struct {
	thought.Splitter
	thoughts *textStream // nil in a fork

	// Under a grammar:
	matcher  *grammar.Matcher
	named    []int32  // the tokens that it names
	unending []uint32 // a mask of every token but those that end the text
}

// fork returns a guide that can go on through a draft, and leave this one as it is. The matcher is its storage.
func (g *guide) fork(matcher *grammar.Matcher) guide {
	*matcher = *g.matcher
	return guide{Splitter: g.Clone(), matcher: matcher, named: g.named, unending: g.unending}
}

// think returns the thoughts that may now be shown.
func (g *guide) think(text string, last bool) (shown string) {
	if g.thoughts != nil {
		shown, _ = g.thoughts.add([]byte(text), last)
	}
	return shown
}

// follow gives a sequence the matcher and the splitter that its request asks for.
func (e *Engine) follow(s *sequence, r Request) error {
	if r.Grammar != nil {
		vocabulary, err := e.vocabulary()
		if err != nil {
			return err
		}
		if s.guide.named, err = r.Grammar.Tokens(vocabulary); err != nil {
			return refusef("grammar", "%v", err)
		}
		s.guide.matcher, s.guide.unending = r.Grammar.NewMatcher(vocabulary), e.unending()
		s.task.done = make(chan struct{}, 1)
	}
	// A grammar that names a marker says for itself how the model is to think.
	if (r.Grammar != nil || r.SplitReasoning) && !slices.ContainsFunc(s.guide.named, e.thinking().IsMarker) {
		s.guide.Splitter, s.guide.thoughts = e.thinking().After(r.Prompt, r.Grammar != nil), new(textStream)
	}
	return nil
}

// encodeWithEffort is [Engine.EncodeChat] for a chat that has a ReasoningEffort.
func (e *Engine) encodeWithEffort(template *chat.Template, messages []chat.Message, c Chat) ([]int32, error) {
	effort, _ := json.Marshal(c.ReasoningEffort) // as any string can be
	o := chat.Options{Think: c.Think, Variables: map[string]json.RawMessage{"reasoning_effort": effort}}
	source, thinks := e.model.File.Metadata.Fields().String(chatTemplateKey, ""), c.ReasoningEffort != "none"
	switch {
	case c.Think != nil && *c.Think != thinks:
		return nil, errors.New("the reasoning effort and the switch for thinking contradict each other")
	case thinks && !strings.Contains(source, "reasoning_effort") && !strings.Contains(source, "reasoning_strength"):
		return nil, errors.New("the model's chat template takes no reasoning effort, other than none")
	}
	o.Think = &thinks
	prompt, err := template.Encode(messages, o)
	if errors.Is(err, chat.ErrNoThinkSwitch) {
		o.Think = nil
		if prompt, err = template.Encode(messages, o); err == nil && !thinks {
			prompt = append(prompt, e.thinking().Skip(prompt)...)
		}
	}
	return prompt, err
}

// split returns the bytes that a token adds to the answer, and sets its Reasoning.
func (g *guide) split(token *Token, finish Finish, t *tokenizer.Tokenizer) ([]byte, error) {
	last := finish != ""
	if g.Thinking() && g.startsAnswer(token.ID) {
		token.Reasoning = g.think(g.Interrupt(), true)
	}
	if g.Passes(token.ID) {
		return g.answer(token.ID, t)
	}
	part := g.Add(token.ID, last)
	token.Reasoning = g.think(part.Thought, last || !g.Thinking())
	text := []byte(part.Tail)
	for _, id := range part.Answer {
		piece, err := g.answer(id, t)
		if err != nil && finish == FinishLength {
			break // a marker was cut short
		} else if err != nil {
			return nil, err
		}
		text = append(text, piece...)
	}
	return text, nil
}

// startsAnswer reports whether a token is one that the grammar names, and can start with. That is how a model that goes from its
// thoughts straight to <tool_call> ends them.
func (g *guide) startsAnswer(id int32) bool {
	if !slices.Contains(g.named, id) || g.Closes(id) {
		return false
	}
	trial := *g.matcher
	return trial.Accept(id) == nil
}
