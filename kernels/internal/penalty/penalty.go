// Package penalty keeps the penalty state of a sequence: what logit bias and the repetition, frequency and presence
// penalties need to know. The fast samplers have it in place of the sequence's history, which only DRY needs.
package penalty

import (
	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

// An Entry is the state of one token. Few tokens have one. The CUDA kernel has the same struct.
type Entry struct {
	Token int32
	Bias  float32
	Count int32 // how often it was generated
	Last  int32 // the length of the sequence just after the token last appeared; 0 if it never has
}

// State is that of one sequence.
type State struct {
	Entries   []Entry
	Length    int32 // of the sequence, prompt included
	Generated int32

	penalized bool
	places    []int32 // by token: 1 + its index in Entries, or 0
}

// Start replaces the state with that of a new sequence. It makes all the room that Add will need.
func (p *State) Start(vocab int, s *kernels.Sampling, prompt, generated []int32) {
	for _, e := range p.Entries {
		p.places[e.Token] = 0
	}
	p.Entries, p.Length, p.Generated, p.penalized = p.Entries[:0], 0, 0, s.Penalized()
	if p.places == nil && (p.penalized || len(s.Bias) > 0) {
		p.Entries, p.places = make([]Entry, 0, vocab), make([]int32, vocab)
	}
	for _, bias := range s.Bias {
		p.entry(bias.Token).Bias = bias.Value
	}
	for _, token := range prompt {
		p.add(token, 0)
	}
	for _, token := range generated {
		p.Add(token)
	}
}

// Add records a generated token.
func (p *State) Add(token int32) { p.add(token, 1) }

func (p *State) add(token, generated int32) {
	p.Length++
	p.Generated += generated
	if p.penalized {
		e := p.entry(token)
		e.Count += generated
		e.Last = p.Length
	}
}

func (p *State) entry(token int32) *Entry {
	if p.places[token] == 0 {
		p.Entries = append(p.Entries, Entry{Token: token})
		p.places[token] = int32(len(p.Entries))
	}
	return &p.Entries[p.places[token]-1]
}

// Apply adds the bias and the penalties to a row of logits.
func (p *State) Apply(s *kernels.Sampling, logits []float32) {
	for _, e := range p.Entries {
		z := logits[e.Token] + e.Bias
		if e.Last > 0 && int(p.Length-e.Last) < s.RepeatLastN {
			if z > 0 {
				z /= s.Repeat
			} else {
				z = float32(z * s.Repeat)
			}
		}
		if e.Count > 0 {
			z -= exact.FMA(float32(e.Count), s.Frequency, s.Presence)
		}
		logits[e.Token] = z
	}
}
