package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Models define their words by regular expressions with look-ahead, which Go's regexp lacks and which are slow to run.
// Each ...Word function here returns the length of the first match of one of them in text, which is not empty. The
// tests hold them to the expressions themselves.

// gpt2Word matches  's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
func gpt2Word(text string) int {
	if n := contraction(text, false); n > 0 {
		return n
	}
	start := optionalSpace(text)
	if c, _ := classify(text[start:]); c != space && c != endOfText {
		return skip(text, start, c)
	}
	return spaces(text)
}

// starcoderWord makes each digit a word, and treats the text between digits as gpt2Word does a whole text.
func starcoderWord(text string) int {
	switch c, size := classify(text); c {
	case number:
		return size
	case space:
		end := skip(text, 0, space)
		if next, _ := classify(text[end:]); next == number {
			return end
		}
	default:
	}
	return gpt2Word(text)
}

func llama3Word(text string) int { return gpt4Word(text, 3) }
func qwen2Word(text string) int  { return gpt4Word(text, 1) }

// gpt4Word matches  (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,maxDigits}|
// followed by       " ?"[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+
func gpt4Word(text string, maxDigits int) int {
	if n := contraction(text, true); n > 0 {
		return n
	}
	first, size := classify(text)
	if first == number {
		return digits(text, maxDigits)
	}
	if second, _ := classify(text[size:]); first == letter || second == letter && text[0] != '\r' && text[0] != '\n' {
		return skip(text, size, letter)
	}
	start := optionalSpace(text)
	if end := skip(text, start, other); end > start {
		return len(text) - len(strings.TrimLeft(text[end:], "\r\n"))
	}
	if i := strings.LastIndexAny(text[:skip(text, 0, space)], "\r\n"); i >= 0 {
		return i + 1
	}
	return spaces(text)
}

type class uint8

const (
	other  class = iota // a byte of invalid UTF-8 too
	letter              // \p{L}
	number              // \p{N}
	space               // \s
	endOfText
)

// classify returns the class and the length of the first character of text.
func classify(text string) (class, int) {
	switch r, size := utf8.DecodeRuneInString(text); {
	case size == 0:
		return endOfText, 0
	case unicode.IsLetter(r):
		return letter, size
	case unicode.IsSpace(r):
		return space, size
	case unicode.IsNumber(r):
		return number, size
	default:
		return other, size
	}
}

// skip returns where the run of characters of one class that begins at i ends.
func skip(text string, i int, want class) int {
	for {
		c, size := classify(text[i:])
		if c != want {
			return i
		}
		i += size
	}
}

func optionalSpace(text string) int {
	if text[0] == ' ' {
		return 1
	}
	return 0
}

func digits(text string, limit int) (end int) {
	for range limit {
		if c, size := classify(text[end:]); c == number {
			end += size
		}
	}
	return end
}

// spaces matches \s+(?!\S)|\s+, which leaves the last of several spaces to lead the next word.
func spaces(text string) int {
	end := skip(text, 0, space)
	if _, last := utf8.DecodeLastRuneInString(text[:end]); end < len(text) && end > last {
		return end - last
	}
	return end
}

// contraction returns the length of the English suffix that starts text, or 0.
func contraction(text string, anyCase bool) int {
	if text[0] != '\'' {
		return 0
	}
	for _, suffix := range [...]string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"} {
		if head := text[:min(len(suffix), len(text))]; head == suffix || anyCase && strings.EqualFold(head, suffix) {
			return len(suffix)
		}
	}
	if anyCase && strings.HasPrefix(text, "'ſ") { // Unicode folds the long s to s
		return len("'ſ")
	}
	return 0
}
