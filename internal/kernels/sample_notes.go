package kernels

import "github.com/lockstep/lockstep/internal/kernels/exact"

// A Note holds all that bias and penalties need to know of one token. Few tokens have one, so the fast samplers keep a
// list of notes in place of a sequence's history. The CUDA kernel has the same struct.
type Note struct {
	Token int32
	Bias  float32
	Count int32 // how often it was generated
	Last  int32 // the length of the sequence just after the token last appeared; 0 if it never has
}

// Notebook is the notes of one sequence.
type Notebook struct {
	Notes     []Note
	Length    int32 // of the sequence, prompt included
	Generated int32

	penalized bool
	places    []int32 // by token: 1 + its index in Notes, or 0
}

// Penalized reports whether a sequence's tokens affect its later logits.
func (s *Sampling) Penalized() bool {
	return s.Repeat != 1 && s.RepeatLastN > 0 || s.Frequency != 0 || s.Presence != 0
}

// Start replaces the notes with those of a new sequence. It makes all the room that Add will need.
func (b *Notebook) Start(vocab int, s *Sampling, prompt, generated []int32) {
	for _, n := range b.Notes {
		b.places[n.Token] = 0
	}
	b.Notes, b.Length, b.Generated, b.penalized = b.Notes[:0], 0, 0, s.Penalized()
	if b.places == nil && (b.penalized || len(s.Bias) > 0) {
		b.Notes, b.places = make([]Note, 0, vocab), make([]int32, vocab)
	}
	for _, bias := range s.Bias {
		b.note(bias.Token).Bias = bias.Value
	}
	for _, token := range prompt {
		b.add(token, 0)
	}
	for _, token := range generated {
		b.Add(token)
	}
}

// Add records a generated token.
func (b *Notebook) Add(token int32) { b.add(token, 1) }

func (b *Notebook) add(token, generated int32) {
	b.Length++
	b.Generated += generated
	if b.penalized {
		n := b.note(token)
		n.Count += generated
		n.Last = b.Length
	}
}

func (b *Notebook) note(token int32) *Note {
	if b.places[token] == 0 {
		b.Notes = append(b.Notes, Note{Token: token})
		b.places[token] = int32(len(b.Notes))
	}
	return &b.Notes[b.places[token]-1]
}

// Adjust applies bias and penalties to a row of logits.
func (b *Notebook) Adjust(s *Sampling, logits []float32) {
	for _, n := range b.Notes {
		z := logits[n.Token] + n.Bias
		if n.Last > 0 && int(b.Length-n.Last) < s.RepeatLastN {
			if z > 0 {
				z /= s.Repeat
			} else {
				z = float32(z * s.Repeat)
			}
		}
		if n.Count > 0 {
			z -= exact.FMA(float32(n.Count), s.Frequency, s.Presence)
		}
		logits[n.Token] = z
	}
}
