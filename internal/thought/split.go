package thought

import (
	"slices"
	"strings"
)

type phase int

const (
	answering phase = iota
	thinking
	undecided // the answer is blank so far, so a marker may still come
)

// A Splitter follows one reply. Its zero value takes every token for the answer.
type Splitter struct {
	markers *Markers
	phase   phase
	// A constrained reply needs its markers added to its mask. Only those that are due are: a model that dislikes its
	// constraint must not think for ever.
	constrained, due bool

	held    string  // symbols that may be the start of a marker
	pending []int32 // their tokens, unless they are thoughts
	inLabel bool
}

// A Part is what one token frees.
type Part struct {
	Thought string
	Answer  []int32 // tokens, valid until the next call
	Tail    string  // comes before those: the rest of the token in which the thoughts ended, if the reply is not constrained
}

// After returns the splitter of the reply to a prompt. It reads the prompt's last turn, which starts at a control token.
func (m *Markers) After(prompt []int32, constrained bool) Splitter {
	s := Splitter{markers: m, constrained: constrained}
	start := len(prompt)
	for start > 0 && m.symbol(prompt[start-1]) != "" {
		start--
	}
	var turn strings.Builder
	for _, id := range prompt[start:] {
		turn.WriteString(m.symbol(id))
	}
	last, lastEnd := "", 0
	for _, marker := range m.markers() { // one may be the end of an earlier one
		if at := strings.LastIndex(turn.String(), marker); at >= 0 && at+len(marker) > lastEnd && m.open != "" {
			last, lastEnd = marker, at+len(marker)
		}
	}
	if last != "" {
		s.pass(last)
		s.inLabel = false
	} else if m.expected {
		s.phase, s.due = undecided, true
	}
	return s
}

// pass moves on after a marker.
func (s *Splitter) pass(marker string) {
	s.held, s.pending = "", s.pending[:0]
	switch m := s.markers; marker {
	case m.open:
		s.phase, s.inLabel = thinking, m.label != ""
	case m.close:
		s.phase, s.due = undecided, m.answers != nil
	default:
		s.phase = answering
	}
}

// Thinking reports whether the thoughts are open.
func (s *Splitter) Thinking() bool { return s.phase == thinking }

// Pending returns the tokens that will be part of the answer, unless they turn out to be a marker.
func (s *Splitter) Pending() []int32 { return s.pending }

// Due calls allow with each token that starts or continues a marker that is due.
func (s *Splitter) Due(allow func(id int32)) {
	if s.phase != undecided || !s.due {
		return
	}
	for _, marker := range append([]string{s.markers.open}, s.markers.answers...) {
		rest, begun := strings.CutPrefix(marker, s.held)
		for n := 1; begun && n <= len(rest); n++ {
			for _, id := range s.markers.parts[rest[:n]] {
				allow(id)
			}
		}
	}
}

// Closes reports whether a token would start or continue the marker that closes the thoughts.
func (s *Splitter) Closes(id int32) bool {
	symbol := s.markers.symbol(id)
	return symbol != "" && strings.HasPrefix(s.markers.close, s.held+symbol)
}

// Interrupt ends the thoughts without a marker, and returns those that were held back.
func (s *Splitter) Interrupt() string {
	thought := s.show(s.held)
	s.phase, s.held = answering, ""
	return thought
}

// Passes reports whether a token is plainly part of the answer, so that Add is not needed.
func (s *Splitter) Passes(id int32) bool {
	if s.phase != answering || s.markers == nil || s.constrained {
		return s.phase == answering
	}
	// A control token is never text, so it may start a marker anywhere.
	return s.markers.tags[id] == "" || len(s.markers.tokenizer.Piece(id)) > 0
}

// Add takes a token. With last, nothing is held back.
func (s *Splitter) Add(id int32, last bool) (p Part) {
	symbol := s.markers.symbol(id)
	s.held += symbol
	if s.phase == thinking {
		return s.think(last)
	}
	s.phase, s.pending = undecided, append(s.pending, id)
	for _, marker := range s.markers.markers() {
		rest, whole := strings.CutPrefix(s.held, marker)
		if whole && marker == s.markers.open {
			s.pass(marker)
			s.held = rest
			return s.think(last)
		} else if whole && isBlank(rest) {
			s.pass(marker)
			return p
		} else if strings.HasPrefix(marker, s.held) && symbol != "" && !last {
			return p
		}
	}
	if !isBlank(s.held) || symbol == "" {
		s.phase = answering
	}
	p.Answer, s.held, s.pending = s.pending, "", s.pending[:0]
	return p
}

func isBlank(text string) bool { return strings.Trim(text, " \n") == "" }

// think gives out the thoughts that are held, up to where a marker is or may be. One that opens them again is dropped.
func (s *Splitter) think(last bool) (p Part) {
	m := s.markers
	if before, after, closed := strings.Cut(s.held, m.close); closed {
		p.Thought = s.show(before)
		if s.pass(m.close); !s.constrained && !isBlank(after) {
			s.phase, p.Tail = answering, m.untag.Replace(after)
		} else if !isBlank(after) { // no mask has seen it
			p.Thought += s.show(after)
		}
		return p
	}
	if before, after, again := strings.Cut(s.held, m.open); again {
		p.Thought = s.show(before)
		s.held, s.inLabel = after, m.label != ""
	}
	free := 0
	for free < len(s.held) && (last || !slices.ContainsFunc([]string{m.open, m.close}, func(marker string) bool {
		return strings.HasPrefix(marker, s.held[free:])
	})) {
		free++
	}
	p.Thought += s.show(s.held[:free])
	s.held = s.held[free:]
	return p
}

// show returns the text of some symbols of the thoughts.
func (s *Splitter) show(symbols string) string {
	if s.inLabel {
		var ended bool
		_, symbols, ended = strings.Cut(symbols, "\n")
		s.inLabel = !ended
	}
	return s.markers.untag.Replace(symbols)
}

// Clone returns a splitter that goes on from the same place by itself.
func (s *Splitter) Clone() Splitter {
	clone := *s
	clone.pending = slices.Clone(s.pending)
	return clone
}
