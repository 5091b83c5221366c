package engine

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kvcache"
	"github.com/lockstep/lockstep/tokenizer"
)

// A sequence is a request in progress. From submit until its mailbox closes, only the scheduler touches its fields,
// except for those that its grammarTask owns.
type sequence struct {
	settings *kernels.Sampling
	trace    *[]Kernel // if not nil, the first step in which it decodes is recorded here, and ends it

	wantLogits bool
	scoring    scoring

	tokens    []int32 // the prompt, then what has been generated
	promptLen int
	maxLen    int // of tokens
	computed  int // tokens whose keys and values are in the cache, or will be after this step
	rewound   int // generated tokens that a recurrent model has to compute again, after a wrong draft
	draft     draft

	group  uint64
	passed int  // by others, while it waits for pages
	tried  bool // by this call of admit

	rows  int           // its share of the coming step, without its draft
	slot  int           // while it runs: its number in batches and in the sampler
	table kvcache.Table // its block table
	marks [2]int        // ascending lengths at which its recurrent state is to be copied; 0 for none

	guide       guide
	masks       masks
	task        grammarTask
	text        textStream
	resumedText string // what Request.Generated showed
	out         mailbox
	cancelled   atomic.Bool

	finish                          Finish
	cached                          int
	admitted, firstToken, lastToken time.Time
}

// newSequence allocates all that an answer of the usual length will need, so that a step need not.
func (e *Engine) newSequence(r Request) (*sequence, error) {
	settings, err := e.compile(r)
	if err != nil {
		return nil, err
	}
	room := e.info.Context - len(r.Prompt)
	if r.MaxTokens > 0 {
		room = min(room, r.MaxTokens)
	}
	s := &sequence{
		settings: settings, wantLogits: r.Logits, group: r.Group,
		promptLen: len(r.Prompt), maxLen: len(r.Prompt) + room,
	}
	room = min(room, usualLen)
	s.tokens = append(make([]int32, 0, s.promptLen+room), r.Prompt...)
	s.table.Pages = make([]int32, 0, kernels.Pages(cap(s.tokens)))
	s.table.WindowPages = make([]int32, 0, cap(s.table.Pages))
	s.out.init()
	s.draft.init()
	if r.ScorePrompt {
		s.scoring.init(r.Prompt, 1, settings.Top)
	}
	if err := e.follow(s, r); err != nil {
		return nil, err
	}

	// SentencePiece puts a space before a text. If the prompt ends with a control token, a new text starts here.
	// But a grammar has seen every byte, so under one every byte stays.
	t := e.model.Tokenizer
	trimSpace := t.AddsSpacePrefix() && len(t.Piece(r.Prompt[len(r.Prompt)-1])) == 0 && r.Grammar == nil
	s.text.init(slices.Clone(r.Stop), room, trimSpace)

	for _, id := range r.Generated {
		token := Token{ID: id}
		if err := s.add(&token, t); err != nil {
			return nil, err
		}
		s.resumedText += token.Text
		if s.finish != "" {
			return nil, fmt.Errorf("the completion cannot be resumed: it has ended (%s)", s.finish)
		}
	}
	return s, nil
}

// add appends a generated token, and works out its text and whether it ends the sequence.
func (s *sequence) add(token *Token, t *tokenizer.Tokenizer) (err error) {
	s.finish, err = s.addText(token, s.push(token.ID, t), t)
	return err
}

// push appends a generated token, and says whether that alone ends the sequence.
func (s *sequence) push(id int32, t *tokenizer.Tokenizer) Finish {
	if s.tokens = append(s.tokens, id); t.IsEnd(id) {
		return FinishEOS
	} else if len(s.tokens) == s.maxLen {
		return FinishLength
	}
	return ""
}

// addText gives a token its text, which may be another reason to end.
func (s *sequence) addText(token *Token, finish Finish, t *tokenizer.Tokenizer) (Finish, error) {
	piece, err := s.guide.split(token, finish, t)
	if err != nil {
		return finish, err
	}
	var stopped bool
	if token.Text, stopped = s.text.add(piece, finish != ""); stopped {
		return FinishStop, nil
	}
	return finish, nil
}

// stamp notes when a token was drawn. The first carries the prompt's scores.
func (s *sequence) stamp(token *Token) {
	if s.lastToken = time.Now(); s.firstToken.IsZero() {
		s.firstToken, token.PromptScores = s.lastToken, s.scoring.scores
	}
}

// emit adds a token that was just drawn, and sends it to the caller. Under a grammar, guideDrawn does that.
func (s *sequence) emit(token Token, t *tokenizer.Tokenizer) error {
	err := s.add(&token, t)
	if err == nil {
		s.out.send(token)
	}
	return err
}

// pending returns the tokens that have yet to go through the model: the rest of the prefill, or the last one generated.
func (s *sequence) pending() []int32 { return s.tokens[s.computed:] }

// decoding reports whether the only pending token is one that was generated, besides any that were rewound.
func (s *sequence) decoding() bool {
	return len(s.pending()) == 1+s.rewound && s.computed >= s.promptLen
}

// willCompute reports whether s has still to fill a page that other could then share.
func (s *sequence) willCompute(other *sequence) bool {
	end := (s.computed/kernels.PageLen + 1) * kernels.PageLen
	return end <= len(s.tokens) && end < len(other.tokens) && slices.Equal(s.tokens[:end], other.tokens[:end])
}
