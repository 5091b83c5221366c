package engine

import (
	"slices"
	"strings"

	"github.com/lockstep/lockstep/grammar"
	"github.com/lockstep/lockstep/internal/model"
)

// constraintVocabulary is what constraints need to know of a model's tokens. It is built for the first request that has one.
type constraintVocabulary struct {
	*grammar.Vocabulary
	pieces [][]byte

	// A reasoning model thinks between these two tokens, and only its answer is held to the grammar. They are -1 if it does not.
	thinkStart, thinkEnd int32
	mayStartThinking     bool     // without the prompt's doing so
	thinkingMask         []uint32 // every token but those that end the text
}

func newConstraintVocabulary(m *model.Model) (v *constraintVocabulary, err error) {
	t := m.Tokenizer
	v = &constraintVocabulary{pieces: make([][]byte, t.Size()), thinkStart: -1, thinkEnd: -1}
	v.thinkingMask = make([]uint32, (t.Size()+31)/32)
	for id := range int32(t.Size()) {
		if !t.IsEnd(id) {
			v.pieces[id] = t.Piece(id)
			v.thinkingMask[id/32] |= 1 << (id % 32)
		}
		switch t.Text(id) {
		case "<think>":
			v.thinkStart = id
		case "</think>":
			v.thinkEnd = id
		}
	}
	if v.thinkStart < 0 || v.thinkEnd < 0 {
		v.thinkStart, v.thinkEnd = -1, -1
	} else {
		v.mayStartThinking = strings.Contains(m.File.Metadata.Fields().String(chatTemplateKey, ""), "think>")
	}
	v.Vocabulary, err = grammar.NewVocabulary(v.pieces, t.Ends())
	return v, err
}

// A phase is where a constrained sequence stands.
type phase int

const (
	answering phase = iota
	thinking
	undecided // the next token either starts thinking or starts the answer
)

// phaseAfter reads the prompt's last turn, which starts at its last control token.
func (v *constraintVocabulary) phaseAfter(prompt []int32) phase {
	for _, token := range slices.Backward(prompt) {
		if token == v.thinkStart {
			return thinking
		} else if token == v.thinkEnd {
			return answering
		} else if len(v.pieces[token]) == 0 {
			break
		}
	}
	if v.mayStartThinking {
		return undecided
	}
	return answering
}

// A constraint holds one sequence's answer to a grammar.
type constraint struct {
	vocabulary *constraintVocabulary
	grammar    *grammar.Grammar
	matcher    *grammar.Matcher
	phase      phase
	thoughts   textStream
}

func (e *Engine) newConstraint(r Request) (*constraint, error) {
	v, err := e.vocabulary()
	if err != nil {
		return nil, err
	}
	return &constraint{vocabulary: v, grammar: r.Grammar, matcher: r.Grammar.NewMatcher(v.Vocabulary), phase: v.phaseAfter(r.Prompt)}, nil
}

// mask returns the tokens that may come next.
func (c *constraint) mask() ([]uint32, error) {
	if c.phase == thinking {
		return c.vocabulary.thinkingMask, nil
	}
	mask, err := c.matcher.Mask()
	if id := c.vocabulary.thinkStart; err == nil && c.phase == undecided {
		mask = slices.Clone(mask)
		mask[id/32] |= 1 << (id % 32)
	}
	return mask, err
}

// accept moves past a token whose bytes are piece. It returns them if they belong to the answer, and otherwise
// sets the token's Reasoning. The two tokens around the thoughts are in neither.
func (c *constraint) accept(t *Token, piece []byte, last bool) (answer []byte, err error) {
	switch {
	case c.phase == undecided && t.ID == c.vocabulary.thinkStart:
		c.phase = thinking
	case c.phase != thinking:
		c.phase = answering
		return piece, c.matcher.Accept(t.ID)
	case t.ID == c.vocabulary.thinkEnd:
		c.phase = answering
		t.Reasoning, _ = c.thoughts.add(nil, true)
	default:
		t.Reasoning, _ = c.thoughts.add(piece, last)
	}
	return nil, nil
}

// incomplete reports whether a finished text falls short of the grammar.
func (c *constraint) incomplete(r Result) (bool, error) {
	switch r.Finish {
	case FinishLength:
		return c.phase != answering || !c.matcher.Complete(), nil
	case FinishStop: // the matcher has seen the stop text, which the result lacks
		whole, err := c.grammar.Match(r.Text)
		return !whole, err
	}
	return false, nil // the mask allows an end token only after a whole match
}
