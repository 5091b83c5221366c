package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/grammar"
	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/sampler"
)

// Request asks for one completion.
type Request struct {
	Prompt []int32
	// Sampling is greedy if it is left zero. [Engine.Defaults] is the usual place to start.
	Sampling sampler.Config
	// Sample numbers completions that share a seed. Each number gives independent draws.
	Sample uint32
	// Grammar, if set, allows only text that it matches, and lets the text end only where it is whole. A reasoning model
	// thinks freely first, and its thoughts are kept apart from the text, unless the grammar names a token that marks them.
	Grammar *grammar.Grammar
	// SplitReasoning keeps the thoughts apart without a Grammar too. It changes no token.
	SplitReasoning bool
	// Generated resumes a completion that has these tokens so far. They count for the penalties, the draws, the Grammar and
	// MaxTokens as if they had just been drawn, but the stream and the result hold only what follows them.
	Generated []int32

	// Group, if it is not 0, joins requests that should together have one request's claim to the batch, such as one user's samples.
	// They may fill it, but are preempted for others down to an equal share.
	Group uint64

	// MaxTokens ends the completion after this many tokens. At 0, only the context limits it.
	MaxTokens int
	// Stop ends the completion just before the first place where one of these texts appears.
	Stop []string
	// IgnoreEOS bans every token that would end the text.
	IgnoreEOS bool

	// Top asks for this many of the likeliest candidates with each token, up to 64.
	Top int
	// LogProb asks for each token's own log-probability.
	LogProb bool
	// Logits asks for the whole row of logits with each token. It keeps a GPU from queuing steps ahead.
	Logits bool
	// ScorePrompt asks for what [Engine.Score] would say of the prompt, with Top candidates, from the same pass.
	ScorePrompt bool
}

// Token is one generated token.
type Token struct {
	ID int32
	// Text is what may now be shown: always whole characters, and never part of a stop text. So it may be empty, or hold
	// text that earlier tokens held back. The Texts joined are [Result.Text].
	Text string
	// Reasoning takes the place of Text while a model thinks, if the request has a Grammar or SplitReasoning.
	Reasoning string
	// LogProb, if the request asks for it, is by the model's own logits, before any sampling setting. It has the bits that the
	// token has as a [Candidate]. It is NaN if the row holds a NaN or +Inf that a Grammar masked.
	LogProb float32
	// Top lists the best candidates by the model's own logits, before any sampling setting.
	Top []Candidate
	// Logits is the model's row, before any sampling setting. It is valid only until the callback returns.
	Logits []float32
	// Allowed comes with Logits under a Grammar: bit id%32 of word id/32 is set for each token that could be drawn. It is
	// nil if all could.
	Allowed []uint32
	// PromptScores comes with the first token, if the request has ScorePrompt. It is [Result.PromptScores].
	PromptScores []Score
	// Drafted says that speculative decoding had guessed the token, which was then drawn as usual. Unlike the other fields, it
	// can differ from run to run: drafts depend on timing and on the other requests.
	Drafted bool
}

// Candidate is a token that the model considered.
type Candidate struct {
	ID      int32
	Text    string // the token's bytes, or the name of a control token
	Logit   float32
	LogProb float32 // at temperature 1
}

// Finish says why a completion ended.
type Finish string

// The reasons for which a completion ends.
const (
	FinishEOS    Finish = "eos"    // the model ended the text
	FinishStop   Finish = "stop"   // a stop text appeared
	FinishLength Finish = "length" // MaxTokens or the context ran out
)

// Result is a completion.
type Result struct {
	Text      string
	Reasoning string
	Tokens    []int32 // with the token that ended the text, if one did
	Finish    Finish  // empty if there was an error
	// Incomplete means that a limit or a stop text cut the text short of what its Grammar needs.
	Incomplete bool
	// PromptScores has an element for each of the prompt's tokens, if the request has ScorePrompt.
	PromptScores []Score

	CachedTokens int           // of the prompt, that came from the prefix cache
	PromptTime   time.Duration // the prefill: from leaving the queue to the first token
	DecodeTime   time.Duration // from the first token to the last
	Speculation  Speculation
}

// Speculation counts a completion's drafts. Their lengths follow the clock, so these numbers vary, and nothing else does.
type Speculation struct {
	Steps    int // that verified a draft
	Drafted  int // tokens in those drafts
	Accepted int // of those tokens, the ones that were right, and so saved a step
}

// ErrTooLong is wrapped by the error for a prompt that leaves no room in the context.
var ErrTooLong = errors.New("the prompt is too long")

// ErrConstraint is wrapped by the error of a completion that its Grammar could not follow, as when a mask takes more work than the
// limit. The request is to blame, and not the engine.
var ErrConstraint = errors.New("the constraint failed")

func constraintError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrConstraint, err)
}

// Check reports why Generate would refuse a request, if it would. If one setting is to blame, the error is a
// [*sampler.SettingError].
func (e *Engine) Check(r Request) error {
	_, err := e.newSequence(r)
	return err
}

// Generate runs a request to its end. If stream is not nil, it is called with each token, on the caller's goroutine; a slow
// one delays no other request. If ctx ends or stream returns an error, Generate frees the request's pages and returns that
// error. With any error, the result holds what was streamed until then.
func (e *Engine) Generate(ctx context.Context, r Request, stream func(Token) error) (Result, error) {
	seq, err := e.newSequence(r)
	if err != nil {
		return Result{}, err
	}
	if err := e.scheduler.submit(seq); err != nil {
		return Result{}, err
	}
	defer e.scheduler.cancel(seq) // does nothing if it has finished

	var result Result
	var text, reasoning []byte
	err = seq.out.receive(ctx, func(t Token) error {
		if result.Tokens = append(result.Tokens, t.ID); t.PromptScores != nil {
			result.PromptScores = t.PromptScores
		}
		text, reasoning = append(text, t.Text...), append(reasoning, t.Reasoning...)
		if stream == nil {
			return nil
		}
		return stream(t)
	})
	result.Text, result.Reasoning = string(text), string(reasoning)
	if err != nil {
		return result, err
	}
	// The scheduler has let go of the sequence, so its fields may be read.
	result.Finish, result.CachedTokens, result.Speculation = seq.finish, seq.cached, seq.draft.counts
	result.PromptTime, result.DecodeTime = seq.firstToken.Sub(seq.admitted), seq.lastToken.Sub(seq.firstToken)
	if r.Grammar != nil {
		result.Incomplete, err = e.incomplete(seq, r.Grammar, result)
	}
	return result, constraintError(err)
}

// compile checks a request, and returns its settings as the sampling kernel takes them.
func (e *Engine) compile(r Request) (*kernels.Sampling, error) {
	switch {
	case len(r.Prompt) == 0:
		return nil, errors.New(`the prompt has no tokens; Encode("") gives one that starts from nothing`)
	case len(r.Prompt) >= e.info.Context:
		return nil, fmt.Errorf("%w: it has %d tokens, and the context of %d must hold the answer too",
			ErrTooLong, len(r.Prompt), e.info.Context)
	case r.MaxTokens < 0:
		return nil, refusef("max-tokens", "max-tokens is %d; it must be 1 or more, or 0 for no limit", r.MaxTokens)
	case checkTop(r.Top) != nil:
		return nil, checkTop(r.Top)
	case slices.ContainsFunc(r.Stop, func(s string) bool { return s == "" || !utf8.ValidString(s) }):
		return nil, refusef("stop", "a stop text is empty or is not UTF-8")
	case r.Grammar != nil && (r.IgnoreEOS || len(e.model.Tokenizer.Ends()) == 0):
		return nil, refusef("ignore-eos", "constrained text must be able to end: it needs an end-of-text token, and no ignore-eos")
	}
	if err := cmp.Or(
		base.CheckTokens("the prompt", e.info.Vocab, r.Prompt...),
		base.CheckTokens("the completion so far", e.info.Vocab, r.Generated...),
	); err != nil {
		return nil, err
	}
	settings, err := e.Sampling(r).Compile(e.info.Vocab, e.info.Context)
	if err != nil {
		return nil, err
	}
	settings.Sample, settings.Top, settings.LogProb = r.Sample, min(r.Top, e.info.Vocab), r.LogProb
	return settings, e.scheduler.sampler.Check(settings)
}

// Sampling returns the settings with which a request draws, as [sampler.Explain] needs them: its own, the tokenizer if DRY is on,
// and a ban on the tokens that the model's file suppresses, and on those of IgnoreEOS.
func (e *Engine) Sampling(r Request) sampler.Config {
	config, banned := r.Sampling, e.model.Suppressed
	if config.DRYMultiplier != 0 {
		config.Tokenizer = e.model.Tokenizer
	}
	if r.IgnoreEOS {
		banned = slices.Concat(banned, e.model.Tokenizer.Ends())
	}
	if len(banned) > 0 {
		config.LogitBias = map[int32]float64{}
		maps.Copy(config.LogitBias, r.Sampling.LogitBias)
		for _, token := range banned {
			config.LogitBias[token] = math.Inf(-1)
		}
	}
	return config
}

func checkTop(top int) error {
	if top < 0 || top > kernels.MaxTop {
		return refusef("top", "top is %d; it must be from 0 to %d", top, kernels.MaxTop)
	}
	return nil
}

func refusef(setting, format string, args ...any) error {
	return &sampler.SettingError{Setting: setting, Message: fmt.Sprintf(format, args...)}
}
