package thought_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/thought"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/internal/verify/tokenizertest"
	"github.com/lockstep/lockstep/tokenizer"
)

// FuzzMarkers tries the families whose markers are control tokens, or several tokens long. Thoughts and an answer must come back as
// they were written, even if they spell a marker out. With the markers in any order, no digit of the reply may be lost.
func FuzzMarkers(f *testing.F) {
	families := [][3]string{ // what opens the thoughts, closes them, and starts the answer
		{"<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|channel|>final<|message|>"},
		{"<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|channel|>final <|constrain|>json<|message|>"},
		{" to=self<|message|>", "<|eom|><|start|>assistant", " to=user<|message|>"},
		{"<|channel>thought\n", "<channel|>", ""},
		{"[THINK]", "[/THINK]", ""},
	}
	tags, notDigit := regexp.MustCompile(`<[^>]*>|\[[^]]*]`), regexp.MustCompile(`\D`)
	var tokenizers []*tokenizer.Tokenizer
	var markers []*thought.Markers
	for i, family := range families {
		all := strings.Join(family[:], "")
		tok := tokenizertest.New(f, testmodel.Script{Control: append(tags.FindAllString(all, -1), "<|call|>", "<|return|>")}.Metadata())
		tokenizers, markers = append(tokenizers, tok), append(markers, thought.Of(tok, testmodel.Script{Template: all}.Metadata()))
		f.Add(uint8(i), "1 to=self\xff"+family[1], "2"+family[0]+"3", []byte{0, 3, 1, 2, 4, 5, 3, 0, 4})
	}
	f.Fuzz(func(t *testing.T, which uint8, thoughts, answer string, order []byte) {
		i := int(which) % len(families)
		tok, family := tokenizers[i], families[i]
		spell := func(tokens []int32) string {
			var text []byte
			for _, id := range tokens {
				text = append(text, tok.Piece(id)...)
			}
			return string(text)
		}
		var pieces [][]int32
		for at, text := range []string{family[0], family[1], family[2], thoughts, answer} {
			pieces = append(pieces, tok.Encode(text, tokenizer.Options{ParseControl: at < 3}))
		}
		// read returns the reply's text, and then its thoughts, its answer, and both in the order that they came.
		read := func(order []byte, constrained bool) (text string, got [3]string) {
			var tokens []int32
			for _, n := range order {
				piece := pieces[int(n&15)%len(pieces)]
				if n >= 128 && i != 3 { // cut short, but for Gemma's label, which runs to the end of its line
					piece = piece[:int(n>>4&7)*len(piece)/8]
				}
				tokens = append(tokens, piece...)
			}
			s := markers[i].After([]int32{testmodel.BOS}, constrained)
			for at, id := range tokens {
				part := thought.Part{Answer: []int32{id}}
				if !s.Passes(id) {
					part = s.Add(id, at == len(tokens)-1)
				}
				said := part.Tail + spell(part.Answer)
				got = [3]string{got[0] + part.Thought, got[1] + said, got[2] + part.Thought + said}
			}
			return spell(tokens), got
		}
		digits := func(text string) string { return notDigit.ReplaceAllString(text, "") }
		for _, constrained := range []bool{false, true} {
			_, got := read([]byte{0, 3, 1, 2, 4}, constrained)
			require.Equal(t, []string{spell(pieces[3]), spell(pieces[4])}, got[:2])
			text, got := read(order[:min(len(order), 32)], constrained)
			require.Equal(t, digits(text), digits(got[2]))
		}
	})
}
