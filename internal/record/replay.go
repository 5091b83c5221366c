package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/grammar"
	"github.com/lockstep/lockstep/internal/thought"
	"github.com/lockstep/lockstep/internal/toolcall"
	"github.com/lockstep/lockstep/tokenizer/chat"
)

// A Replayer runs records again, on an engine with their context, mode and template. It is safe for concurrent use.
type Replayer struct {
	engine   *engine.Engine
	grammars *lru.Cache[string, *grammar.Grammar]
	plans    *lru.Cache[string, *toolcall.Plan]
	format   func() (*toolcall.Format, error) // the template's, for calls
}

// NewReplayer returns one that compiles a constraint once for the records that follow each other with it.
func NewReplayer(e *engine.Engine) *Replayer {
	const cached = 16
	p := &Replayer{engine: e}
	p.grammars, _ = lru.New[string, *grammar.Grammar](cached) // only a size below 1 fails
	p.plans, _ = lru.New[string, *toolcall.Plan](cached)
	p.format = sync.OnceValues(func() (*toolcall.Format, error) {
		metadata, t := e.File().Metadata, e.Tokenizer()
		template, err := chat.New(metadata, t)
		if err != nil {
			return nil, err
		}
		f, _ := toolcall.FormatOf(template, t, thought.Of(t, metadata)) // there always is one
		return f, nil
	})
	return p
}

func remember[V any](cache *lru.Cache[string, V], key string, compile func() (V, error)) (value V, err error) {
	value, known := cache.Get(key)
	if !known {
		if value, err = compile(); err == nil {
			cache.Add(key, value)
		}
	}
	return value, err
}

func (p *Replayer) plan(tools *toolcall.Saved) (*toolcall.Plan, error) {
	key, err := json.Marshal(tools)
	if err != nil {
		return nil, err
	}
	return remember(p.plans, string(key), func() (*toolcall.Plan, error) {
		if tools.Taught {
			return tools.Restore(toolcall.Taught(p.engine.Tokenizer()))
		}
		f, err := p.format()
		if err != nil {
			return nil, err
		}
		return tools.Restore(f)
	})
}

// run runs a record's completion, but an aborted one only as far as it got.
func (p *Replayer) run(ctx context.Context, r *Record) (again Record, err error) {
	job := Job{Prompt: r.PromptTokens, Config: r.Config, Hash: r.LogitsSHA256 != ""}
	if job.Grammar, err = remember(p.grammars, r.Config.Key(), r.Config.Compile); err != nil {
		return again, err
	}
	enough, left := errors.New("enough"), len(r.Tokens)
	again, err = job.Run(ctx, p.engine, func(engine.Token) error {
		if left--; left <= 0 && r.FinishReason == FinishAborted {
			return enough
		}
		return nil
	})
	if errors.Is(err, enough) {
		again.FinishReason, err = FinishAborted, nil
	}
	if err != nil || r.Config.Tools == nil {
		return again, err
	}
	plan, err := p.plan(r.Config.Tools)
	if err != nil {
		return again, fmt.Errorf("its tools: %w", err)
	}
	again.ToolCalls = ReadCalls(plan, again.Text)
	return again, nil
}

// Replay is [Replayer.Replay], for one record.
func (r *Record) Replay(ctx context.Context, e *engine.Engine) (difference string, err error) {
	return NewReplayer(e).Replay(ctx, r)
}

// Replay returns the first difference between a record and a new run of it, or "" if there is none.
func (p *Replayer) Replay(ctx context.Context, r *Record) (difference string, err error) {
	again, err := p.run(ctx, r)
	if err != nil {
		return "", err
	}
	difference = r.difference(again)
	if recorded := max(r.Engine.Masks, 1); difference != "" && recorded != Masks && r.mayDependOnMasks(again) {
		difference += fmt.Sprintf(", because the masks of constraints have been mended: the record's are version %d, and this program's %d", recorded, Masks)
	}
	return difference, nil
}

// mayDependOnMasks reports whether a run that differs from the record has a schema or thoughts, whose masks are those that have changed.
func (r *Record) mayDependOnMasks(again Record) bool {
	c := r.Config.Constraint
	hasSchema := c.JSONSchema != nil || c.Grammar != nil && strings.Contains(*c.Grammar, "%json")
	return c.count() > 0 && (hasSchema && !slices.Equal(r.Tokens, again.Tokens) || r.Reasoning != again.Reasoning)
}

func (r *Record) difference(again Record) string {
	at := FirstDifference(r.Tokens, again.Tokens)
	switch {
	case at < min(len(r.Tokens), len(again.Tokens)):
		return fmt.Sprintf("token %d was id %d, and is now id %d", at, r.Tokens[at], again.Tokens[at])
	case len(r.Tokens) != len(again.Tokens):
		return fmt.Sprintf("it had %d tokens, and now has %d", len(r.Tokens), len(again.Tokens))
	case r.Text != again.Text:
		return fmt.Sprintf("the tokens agree, but the text differs from byte %d", FirstDifference([]byte(r.Text), []byte(again.Text)))
	case r.Reasoning != again.Reasoning && r.Served != nil: // older records parted the thoughts by other rules
		return fmt.Sprintf("the tokens agree, but the reasoning differs from byte %d", FirstDifference([]byte(r.Reasoning), []byte(again.Reasoning)))
	case !slices.EqualFunc(r.ToolCalls, again.ToolCalls, func(a, b Call) bool { return a.Name == b.Name && a.Arguments == b.Arguments }):
		return "the text agrees, but the tool calls in it differ"
	case r.FinishReason != again.FinishReason:
		return fmt.Sprintf("it ended by %q, and now ends by %q", r.FinishReason, again.FinishReason)
	case r.LogitsSHA256 != again.LogitsSHA256:
		return "the tokens agree, but the logits' hash differs"
	}
	return ""
}

// FirstDifference returns the length of the start that a and b share.
func FirstDifference[T comparable](a, b []T) (i int) {
	for i < len(a) && i < len(b) && a[i] == b[i] {
		i++
	}
	return i
}
