package kernels

// Limits of the sampler.
const (
	MaxVocab = 1 << 20
	MaxTop   = 64 // candidates reported with a token
	MaxDraft = 15 // tokens in a [Draw.Draft]
)

// The sampler counts in integers, whose sums are exact in any order.
const (
	FullWeight = 1 << 40 // the weight of the best token
	FullShare  = 1 << 32 // the [Sampling.TopP] that keeps everything
)

// Sampler turns rows of logits into tokens. Each sequence has a slot, which keeps its settings and the tokens that it
// has seen on the device. docs/sampling.md gives the definition, and derives the fast versions from it.
type Sampler interface {
	sealed

	// Check refuses settings that use a stage which this back end lacks. So does Start. Any goroutine may call Check at any time.
	Check(s *Sampling) error
	// Start gives a slot to a sequence. The penalties see both lists; generated is not empty when a sequence resumes.
	// Every token lies in the vocabulary. Start keeps none of its arguments but [DRY.Breakers].
	Start(slot int, s *Sampling, prompt, generated []int32) error
	// Sample waits for earlier work, fills in one result for each draw, and adds each token to its slot's history.
	// It leaves the logits as they are. There is at most one draw for each of Limits.Outputs or Limits.Sequences, and only
	// those of a [Draw.Draft] share a slot. An error is the device's; a row's is its Fault.
	Sample(logits Buffer, draws []Draw, results []Result) error
	// Score waits for earlier work, and fills in a result for each of up to Limits.Outputs tokens that are given, not drawn.
	// It needs no slot, and changes none. LogProb and Top have the bits that Sample gives for the same row and token.
	Score(logits Buffer, given []Given, results []Result) error
}

// Given asks for the log-probability of a token of the vocabulary, and for the best candidates in its row.
type Given struct {
	Row   int
	Token int32
	Top   int // at most MaxTop and the vocabulary
}

// Sampling is one sequence's settings, checked and in the form that the kernels use.
//
// A back end lists the fields that it honours, and refuses any other that is not zero. So zero must turn a new stage off.
type Sampling struct {
	Bias []Bias // ascending by token, each at most once

	Repeat              float32 // 1 is off
	RepeatLastN         int     // how far back Repeat looks, at most Limits.Context
	Frequency, Presence float32
	DRY                 DRY

	// Process, if it is set, changes the row on the host after the penalties and the mask. The mask then applies again.
	Process func(logits []float32, prompt, generated []int32)

	Greedy   bool
	InvTemp  float32 // 1/T; finite and above 0 unless Greedy
	TempLast bool    // cut at T = 1, then weigh the survivors at T
	TopK     int     // 0 is off
	TopP     uint64  // floor(p * FullShare); FullShare is off
	MinP     uint64  // floor(p * FullWeight); 0 is off

	TopNSigma    float32 // 0 is off
	Typical      uint64  // floor(p * FullShare), below FullShare; 0 is off
	XTCChance    uint64  // floor(p * FullShare); 0 is off
	XTCThreshold uint64  // floor(p * FullShare), at most half of FullShare

	Seed   uint64
	Sample uint32 // tells apart the completions that share a seed

	Top     int  // how many candidates to report with each token, at most MaxTop and the vocabulary
	LogProb bool // report the token's own log-probability
}

// CutInvTemp is 1/T for the weights that the cuts see.
func (s *Sampling) CutInvTemp() float32 {
	if s.TempLast {
		return 1
	}
	return s.InvTemp
}

// TakesBest reports whether the best token wins with no cut. Under TempLast, even at temperature 0 a cut may drop it first.
func (s *Sampling) TakesBest() bool {
	return s.Greedy && (!s.TempLast || s.Typical == 0 && s.XTCChance == 0)
}

// Penalized reports whether the repeat, frequency or presence penalty is on.
func (s *Sampling) Penalized() bool {
	return s.Repeat != 1 && s.RepeatLastN > 0 || s.Frequency != 0 || s.Presence != 0
}

// DRY ("don't repeat yourself") takes Multiplier * Base^(n - Allowed) from the logit of a token that would extend a repeat of
// n tokens, if n is at least Allowed.
type DRY struct {
	Multiplier, Base float32 // a Multiplier of 0 is off
	Allowed          int
	LastN            int       // how far back it looks
	Breakers         []Breaker // ascending by Head. A back end keeps them, so they must not change
}

// A Breaker is some tokens that no repeat reaches back into. One with no Tail is never penalized.
type Breaker struct {
	Head int32
	Tail []int32
}

// Bias is added to one token's logit.
type Bias struct {
	Token int32
	Value float32
}

// Draw asks for one token.
type Draw struct {
	Row, Slot int
	// Mask is nil to allow every token. Otherwise it has MaskWords words, and bit id%32 of word id/32 allows a token.
	// Bits past the vocabulary mean nothing.
	Mask []uint32
	// Draft is for speculative decoding: the tokens that the slot's earlier draws in this call are guessed to give. Those draws
	// come just before this one, each with one token fewer. Unless they do give these tokens, the result is [WrongDraft].
	Draft []int32
}

// MaskWords is the length of a [Draw.Mask].
func MaskWords(vocab int) int { return (vocab + 31) / 32 }

// Result is the answer to a [Draw] or a [Given]. After a fault it holds nothing else, and the slot's history has not changed.
type Result struct {
	Token int32 // NoToken after a fault
	Fault Fault
	Mass  uint64 // the total weight of the tokens that were kept; 0 when greedy
	// Top lists the best raw logits above -Inf in rank order, and none if a masked one is NaN or +Inf.
	// The sampler's next call reuses its storage.
	Top []Candidate
	// LogProb, if it is asked for, is the token's as a [Candidate], and NaN if a masked logit is NaN or +Inf.
	LogProb float32
}

// NoToken is the token of a row with a fault.
const NoToken = -1

// Candidate is a token with its raw logit (-0 as +0) and its log-probability at T = 1.
type Candidate struct {
	Token          int32
	Logit, LogProb float32
}

// Fault says why a row gave no token.
type Fault int32

// The faults.
const (
	NoFault    Fault = iota
	NotFinite        // an allowed logit is NaN or +Inf
	NoneLeft         // no allowed logit is above -Inf
	WrongDraft       // the row follows tokens that were not drawn
)
