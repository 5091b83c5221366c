package engine

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// A textStream turns tokens' bytes into text that is safe to show. It holds back the start of a character until the rest
// arrives, and whatever might become a stop text until it does or cannot. Bytes that are no character become U+FFFD.
type textStream struct {
	stops     []string
	trimSpace bool // drop a space at the very start

	partial []byte          // the start of a character
	text    strings.Builder // all the whole characters
	shown   int             // bytes of text that have been returned
}

func (s *textStream) init(stops []string, maxTokens int, trimSpace bool) {
	const usualTokenBytes, longToken = 8, 256
	s.stops, s.trimSpace, s.partial = stops, trimSpace, make([]byte, 0, longToken)
	s.text.Grow(maxTokens * usualTokenBytes)
}

// add takes a token's bytes and returns the text that they free. With last, nothing is held back.
// If a stop text has appeared, the text ends before it.
func (s *textStream) add(piece []byte, last bool) (text string, stopped bool) {
	if s.trimSpace && len(piece) > 0 {
		piece, s.trimSpace = bytes.TrimPrefix(piece, []byte(" ")), false
	}
	s.partial = append(s.partial, piece...)
	rest := s.partial
	for len(rest) > 0 && (last || utf8.FullRune(rest)) {
		r, size := utf8.DecodeRune(rest)
		s.text.WriteRune(r)
		rest = rest[size:]
	}
	s.partial = append(s.partial[:0], rest...)

	text = s.text.String()[s.shown:]
	if at := s.firstStop(text); at >= 0 {
		return text[:at], true
	}
	if !last {
		text = text[:s.firstPossibleStop(text)]
	}
	s.shown += len(text)
	return text, false
}

// firstStop returns where the earliest stop text starts, or -1.
func (s *textStream) firstStop(text string) int {
	first := -1
	for _, stop := range s.stops {
		if at := strings.Index(text, stop); at >= 0 && (first < 0 || at < first) {
			first = at
		}
	}
	return first
}

// firstPossibleStop returns where the longest ending of text starts that could grow into a stop text, or len(text).
func (s *textStream) firstPossibleStop(text string) int {
	for at := range text {
		for _, stop := range s.stops {
			if strings.HasPrefix(stop, text[at:]) {
				return at
			}
		}
	}
	return len(text)
}
