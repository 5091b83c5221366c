// Package sampler turns a row of logits into a token: logit bias, penalties, DRY, a mask, temperature, top-n-sigma, top-k,
// typical sampling, top-p, min-p, XTC and a seeded draw.
//
// It holds the settings that package engine takes, a [Sampler] for programs that have logits of their own, and [Explain],
// which shows each stage. All follow one definition in integer arithmetic, so the same logits, settings and seed give the
// same token on every processor and GPU. No cut is approximate, and a draw never sorts the vocabulary where there is AVX2,
// NEON or a GPU.
package sampler

import (
	"github.com/lockstep/lockstep/internal/setting"
	"github.com/lockstep/lockstep/tokenizer"
)

// Config holds the settings. Its zero value is greedy. For anything else start from [Defaults], since zero does not
// mean "off" for TopP, nor "the usual" for RepeatLastN.
//
// The tags declare each setting's name in JSON, flag, default and range, for the command, the server, the lab and records.
type Config struct {
	// Temperature divides the logits, and lies from 0 to 1e6. At 0 the best token wins, the lowest id on a tie.
	Temperature float64 `name:"temperature" flag:"temp" default:"0.7" range:"0,1e6" slider:"2,0.01" record:"always" help:"temperature <T>; 0 always takes the best token"`
	// TopK keeps the k best tokens. 0 is off.
	TopK int `name:"top_k" flag:",k" range:"0,inf" must:"1 or more, or 0 for off" slider:"100,1" record:"always" help:"keep the <K> best tokens; 0 is off"`
	// TopP keeps the fewest best tokens that hold this share of the probability that the earlier cuts left.
	// 1 is off, and 0 keeps the best token alone.
	TopP float64 `name:"top_p" flag:",p" default:"0.9" range:"0,1" slider:"1,0.01" record:"always" help:"keep the fewest best tokens whose probabilities reach <P>; 1 is off"`
	// MinP drops tokens less likely than this fraction of the best one. 0 is off.
	MinP float64 `name:"min_p" range:"0,1" slider:"1,0.01" record:"always" help:"drop tokens less than <P> times as likely as the best"`
	// TempLast cuts at temperature 1, and applies Temperature to the survivors, as llama.cpp does.
	TempLast bool `name:"temp_last" record:"always" help:"apply the temperature after the cuts, as llama.cpp does"`
	// Seed fixes the draws. 0 is a seed like any other.
	Seed uint64 `name:"seed" flag:",s" record:"always" help:"seed <N> for the draws (default, or -1: random)"`

	// RepeatPenalty divides the positive logits, and multiplies the negative ones, of recent tokens. 1 and 0 are off.
	RepeatPenalty float64 `name:"repeat_penalty,repetition_penalty" default:"1" off:"1" range:"1e-6,1e6" record:"always" help:"weaken recent tokens by a factor <R>; 1 is off"`
	// RepeatLastN is how many tokens count as recent, the prompt included: 0 for none, -1 for the whole context.
	RepeatLastN int `name:"repeat_last_n" default:"64" range:"-1,inf" must:"0 or more, or -1 for the whole context" record:"always" help:"count the last <N> tokens as recent; -1 for all"`
	// FrequencyPenalty is taken from a token's logit for each time that it was generated.
	FrequencyPenalty float64 `name:"frequency_penalty" range:"-1e6,1e6" record:"always" help:"take <F> from a token's logit each time it is generated"`
	// PresencePenalty is taken from a token's logit once, if it was generated.
	PresencePenalty float64 `name:"presence_penalty" range:"-1e6,1e6" record:"always" help:"take <F> from a token's logit once it is generated"`
	// LogitBias is added to the logits of the tokens that it names, before the penalties. -Inf bans a token.
	LogitBias map[int32]float64 `name:"logit_bias" flag:",l" help:"add to a logit: <ID+B> or ID-B; ID-inf bans (repeatable)"`

	// TopNSigma keeps the logits within n standard deviations of the best one. 0 and less are off.
	TopNSigma float64 `name:"top_n_sigma" default:"-1" off:"-1" range:"-1,1e6" slider:"4,0.05" help:"keep the logits within <N> standard deviations of the best; -1 is off"`
	// Typical keeps the tokens whose -log p is nearest the entropy, until they hold more than this share. 1 and 0 are off.
	Typical float64 `name:"typical_p,typ_p" flag:"typical" default:"1" off:"1" range:"0,1" slider:"1,0.01" help:"locally typical sampling: keep a share <P> of the probability; 1 is off"`
	// XTCProbability is the chance that a draw excludes the top choices, but for the least likely of them. 0 is off.
	XTCProbability float64 `name:"xtc_probability" range:"0,1" slider:"1,0.01" help:"XTC: with chance <P>, drop all but the last of the top choices; 0 is off"`
	// XTCThreshold is the probability that makes a token a top choice. Above 0.5 there cannot be two, so XTC is off.
	XTCThreshold float64 `name:"xtc_threshold" with:"xtc_probability" default:"0.1" range:"0,1" slider:"0.5,0.01" help:"XTC: a top choice has a probability of <P> or more"`

	// DRYMultiplier turns on DRY ("don't repeat yourself"). A token that would extend a repeat of n tokens, where n is at least
	// DRYAllowedLength, loses DRYMultiplier * DRYBase^(n - DRYAllowedLength) from its logit. 0 is off.
	DRYMultiplier    float64 `name:"dry_multiplier" range:"0,1e6" slider:"4,0.05" help:"DRY: take <M> or more from a token that extends a repeat; 0 is off"`
	DRYBase          float64 `name:"dry_base" with:"dry_multiplier" default:"1.75" range:"1,1e6" help:"DRY: multiply that by <B> for each further token of the repeat"`
	DRYAllowedLength int     `name:"dry_allowed_length" with:"dry_multiplier" default:"2" range:"0,inf" must:"0 or more" help:"DRY: allow repeats of up to <N> tokens"`
	// DRYPenaltyLastN is how many tokens DRY looks at, the prompt included: 0 for none, -1 for the whole context.
	DRYPenaltyLastN int `name:"dry_penalty_last_n" with:"dry_multiplier" default:"64" range:"-1,inf" must:"0 or more, or -1 for the whole context" help:"DRY: look at the last <N> tokens; -1 for all"`
	// DRYSequenceBreakers are up to 64 texts, of up to 40 bytes, that no repeat reaches back into. Without a Tokenizer each
	// must be token ids, as in "3" or "3,4".
	DRYSequenceBreakers []string `name:"dry_sequence_breakers" flag:"dry-sequence-breaker" with:"dry_multiplier" default:"[\"\\n\",\":\",\"\\\"\",\"*\"]" help:"DRY: no repeat spans this <TEXT>; none for no such text (repeatable)"`
	// Tokenizer finds the tokens of DRYSequenceBreakers. Package engine sets it.
	Tokenizer *tokenizer.Tokenizer `name:"-" json:"-"`

	// Processors are stages of the program's own, which run in this order.
	Processors []Processor `name:"-" json:"-"`
}

var declared = setting.Of[Config]()

// Defaults returns temperature 0.7 and top-p 0.9, with no other cut, no penalty and seed 0. The settings of the stages that
// are off are llama.cpp's.
func Defaults() (c Config) {
	for _, s := range declared {
		s.SetDefault(&c)
	}
	return c
}
