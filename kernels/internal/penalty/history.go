package penalty

import (
	"slices"

	"github.com/lockstep/lockstep/kernels"
)

// A History is the tokens of a sequence, which the fast samplers keep only if a stage needs their order.
type History struct {
	Prompt int // its length

	tokens []int32
	kept   bool
}

// Start replaces the history with that of a new sequence.
func (h *History) Start(s *kernels.Sampling, prompt, generated []int32) {
	h.Prompt, h.tokens, h.kept = len(prompt), h.tokens[:0], s.Process != nil || s.DRY.Multiplier != 0
	if h.kept {
		const headroom = 1024 // so that a step seldom allocates
		h.tokens = append(append(slices.Grow(h.tokens, len(prompt)+len(generated)+headroom), prompt...), generated...)
	}
}

// Add records a generated token.
func (h *History) Add(token int32) {
	if h.kept {
		h.tokens = append(h.tokens, token)
	}
}

// With returns the tokens as they would be after a draft. They are valid until the next call.
func (h *History) With(draft []int32) []int32 {
	h.tokens = slices.Grow(h.tokens, len(draft))
	return append(h.tokens, draft...)
}
