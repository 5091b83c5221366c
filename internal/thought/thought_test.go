package thought_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/thought"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/internal/verify/tokenizertest"
	"github.com/lockstep/lockstep/tokenizer"
)

// plainly splits a whole reply, with none of a Splitter's holding back.
func plainly(reply string) (thoughts, answer string) {
	const open, end = "<think>", "</think>"
	for {
		rest := strings.TrimLeft(reply, " \n")
		answer += reply[:len(reply)-len(rest)]
		if inside, opens := strings.CutPrefix(rest, open); opens {
			inside, reply, _ = strings.Cut(inside, end)
			thoughts += strings.ReplaceAll(inside, open, "")
		} else if after, stray := strings.CutPrefix(rest, end); stray {
			reply = after
		} else {
			return thoughts, answer + rest
		}
	}
}

// FuzzSplit feeds a reply a byte at a time, and also with tokens for its markers.
func FuzzSplit(f *testing.F) {
	for _, reply := range []string{"\n<think>a<think></thin</think></think> <think>\xff</think>b<think>", "<thi", "<think>a</"} {
		f.Add(reply)
	}
	tokenizers := []*tokenizer.Tokenizer{
		tokenizertest.New(f, testmodel.Script{}.Metadata()), tokenizertest.New(f, testmodel.Script{User: []string{"<think>", "</think>"}}.Metadata()),
	}
	f.Fuzz(func(t *testing.T, reply string) {
		for _, tok := range tokenizers {
			tokens := tok.Encode(reply, tokenizer.Options{})
			spelled, err := tok.Decode(tokens)
			require.NoError(t, err)
			s := thought.Of(tok, map[string]any{"tokenizer.chat_template": "</think>"}).After([]int32{testmodel.BOS}, false)
			var thoughts, answer string
			for i, id := range tokens {
				part := thought.Part{Answer: []int32{id}}
				if !s.Passes(id) {
					part = s.Add(id, i == len(tokens)-1)
				}
				text, err := tok.Decode(part.Answer)
				require.NoError(t, err)
				thoughts, answer = thoughts+part.Thought, answer+part.Tail+text
			}
			wantThoughts, wantAnswer := plainly(spelled)
			require.Equal(t, []string{wantThoughts, wantAnswer}, []string{thoughts, answer})
		}
	})
}
