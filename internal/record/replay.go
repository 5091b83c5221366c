package record

import (
	"context"
	"fmt"

	"github.com/lockstep/lockstep/engine"
)

// Replay runs a record again, on an engine with the record's context and mode.
// It returns the first difference, or "" if there is none.
func (r *Record) Replay(ctx context.Context, e *engine.Engine) (difference string, err error) {
	job := Job{Prompt: r.PromptTokens, Config: r.Config, Hash: r.LogitsSHA256 != ""}
	if job.Grammar, err = r.Config.Compile(); err != nil {
		return "", err
	}
	again, err := job.Run(ctx, e, nil)
	if err != nil {
		return "", err
	}
	at := FirstDifference(r.Tokens, again.Tokens)
	switch {
	case at < min(len(r.Tokens), len(again.Tokens)):
		return fmt.Sprintf("token %d was id %d, and is now id %d", at, r.Tokens[at], again.Tokens[at]), nil
	case len(r.Tokens) != len(again.Tokens):
		return fmt.Sprintf("it had %d tokens, and now has %d", len(r.Tokens), len(again.Tokens)), nil
	case r.Text != again.Text:
		return fmt.Sprintf("the tokens agree, but the text differs from byte %d", FirstDifference([]byte(r.Text), []byte(again.Text))), nil
	case r.FinishReason != again.FinishReason:
		return fmt.Sprintf("it ended by %q, and now ends by %q", r.FinishReason, again.FinishReason), nil
	case r.LogitsSHA256 != again.LogitsSHA256:
		return "the tokens agree, but the logits' hash differs", nil
	}
	return "", nil
}

// FirstDifference returns the length of the start that a and b share.
func FirstDifference[T comparable](a, b []T) (i int) {
	for i < len(a) && i < len(b) && a[i] == b[i] {
		i++
	}
	return i
}
