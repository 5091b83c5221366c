package kernels

// Limits of the sampler.
const (
	MaxVocab = 1 << 20
	MaxTop   = 64 // candidates reported with a token
)

// Sampler turns rows of logits into tokens. Each sequence has a slot, which keeps its settings and the tokens that it
// has seen on the device.
type Sampler interface {
	// Start gives a slot to a sequence. The penalties see both lists; generated is not empty when a sequence resumes.
	Start(slot int, s *Sampling, prompt, generated []int32) error
	// Sample waits for earlier work, fills in one result for each draw, and adds each token to its slot's history.
	// It leaves the logits as they are. The draws name different slots. An error is the device's; a row's is its Fault.
	Sample(logits Buffer, draws []Draw, results []Result) error
}

// Sampling is one sequence's settings, checked and in the form that the kernels use.
type Sampling struct {
	Bias []Bias // ascending by token, each at most once

	Repeat              float32 // 1 is off
	RepeatLastN         int     // how far back Repeat looks, at most Limits.Context
	Frequency, Presence float32

	Greedy   bool
	InvTemp  float32 // 1/T
	TempLast bool    // cut at T = 1, then weigh the survivors at T
	TopK     int     // 0 is off
	TopP     uint64  // floor(p * 2^32); 2^32 is off
	MinP     uint64  // floor(p * 2^40); 0 is off

	Seed   uint64
	Sample uint32 // tells apart the completions that share a seed

	Top int // how many candidates to report with each token, at most MaxTop and the vocabulary
}

// Bias is added to one token's logit.
type Bias struct {
	Token int32
	Value float32
}

// Draw asks for one token.
type Draw struct {
	Row, Slot int
	Mask      []uint32 // bit id%32 of word id/32 allows a token; nil allows all
}

// Result is the answer to a [Draw].
type Result struct {
	Token int32
	Fault Fault
	Mass  uint64      // the total weight of the tokens that were kept; 0 when greedy
	Top   []Candidate // the best raw logits in rank order; Sample reuses its storage
}

// Candidate is a token with its raw logit and its log-probability at T = 1.
type Candidate struct {
	Token          int32
	Logit, LogProb float32
}

// Fault says why a row gave no token.
type Fault int32

// The faults.
const (
	NoFault   Fault = iota
	NotFinite       // an allowed logit is NaN or +Inf
	NoneLeft        // no allowed logit is above -Inf
)
