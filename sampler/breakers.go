package sampler

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tokenizer"
)

// The limits of DRY's sequence breakers are llama.cpp's.
const (
	maxBreakers     = 64
	maxBreakerBytes = 40
	maxBreakerTail  = 20 // tokens; any more are not looked at
)

const breakersSetting = "dry-sequence-breakers"

func checkBreakers(texts []string) error {
	if len(texts) > maxBreakers {
		return refusef(breakersSetting, "%s has %d texts; the most is %d", breakersSetting, len(texts), maxBreakers)
	}
	for _, text := range texts {
		if text == "" || len(text) > maxBreakerBytes || !utf8.ValidString(text) {
			return refusef(breakersSetting, "%s has %.60q; each must be from 1 to %d bytes of UTF-8", breakersSetting, text, maxBreakerBytes)
		}
	}
	return nil
}

// findBreakers returns the ways in which tokens spell the texts: a token that holds a whole one, or a token that ends with the
// start of one, followed by the tokens of the rest.
func findBreakers(texts []string, t *tokenizer.Tokenizer, vocab int) (found []kernels.Breaker) {
	var starts [256]bool
	tails := make([][][]int32, len(texts)) // [text][bytes of it in the head]
	for i, text := range texts {
		starts[text[0]] = true
		for n := range len(text) {
			tail := t.Encode(text[n:], tokenizer.Options{})
			tails[i] = append(tails[i], tail[:min(len(tail), maxBreakerTail)])
		}
	}
	for token := range int32(min(vocab, t.Size())) {
		piece := t.Piece(token)
		if len(piece) > 0 && !slices.ContainsFunc(piece, func(b byte) bool { return starts[b] }) {
			continue // as nearly all do
		}
		word := t.Text(token)
		for i, text := range texts {
			if strings.Contains(word, text) {
				found = append(found, kernels.Breaker{Head: token})
				continue
			}
			for n := 1; n < len(text) && n <= len(word); n++ {
				if strings.HasSuffix(word, text[:n]) {
					found = append(found, kernels.Breaker{Head: token, Tail: tails[i][n]})
				}
			}
		}
	}
	return found
}

// parseBreakers reads those of a vocabulary that has no texts, which are token ids with commas between them.
func parseBreakers(texts []string, vocab int) (parsed []kernels.Breaker, err error) {
	for _, text := range texts {
		var tokens []int32
		for item := range strings.SplitSeq(text, ",") {
			token, err := strconv.ParseUint(strings.TrimSpace(item), 10, 32)
			if err != nil || token >= uint64(vocab) {
				return nil, refusef(breakersSetting, "%s has %q; with no tokenizer, each must be token ids from 0 to %d, as in 3 or 3,4",
					breakersSetting, text, vocab-1)
			}
			tokens = append(tokens, int32(token))
		}
		parsed = append(parsed, kernels.Breaker{Head: tokens[0], Tail: tokens[1:]})
	}
	slices.SortStableFunc(parsed, func(a, b kernels.Breaker) int { return cmp.Compare(a.Head, b.Head) })
	return parsed, nil
}
