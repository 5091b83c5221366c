package grammar_test

import (
	"bytes"
	"math/bits"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/grammar"
)

// In a test's vocabulary, the first 256 tokens are the bytes. These follow.
const (
	control = 256 + iota
	end
	secondEnd // it has a piece, as some models' end tokens do
	firstWord
)

type vocabulary struct {
	*grammar.Vocabulary
	pieces [][]byte
}

func newVocabulary(words ...string) vocabulary {
	pieces := make([][]byte, firstWord)
	for b := range 256 {
		pieces[b] = []byte{byte(b)}
	}
	pieces[secondEnd] = []byte("<end>")
	for _, word := range words {
		pieces = append(pieces, []byte(word))
	}
	v, err := grammar.NewVocabulary(pieces, []int32{end, secondEnd})
	if err != nil {
		panic(err)
	}
	return vocabulary{v, pieces}
}

// awkward has tokens that span lexemes, split characters and escapes, and repeat one another.
var awkward = func() vocabulary {
	fragments := []string{
		`"`, `"`, `"`, `":`, `",`, `","`, `":"`, `{"`, `}`, `]`, `[`, `,`, `:`, ` `, "\n", `a`, `a`, `b`, `c`, `ab`, `aaaa`, `x`,
		`0`, `1`, `5`, `12`, `.`, `-`, `e`, `+`, `(`, `)`, `true`, `null`, `é`, "\xc3", "\xa9", `🙂`, "\xf0\x9f", "\u2028",
		`\`, `\"`, `\n`, `\\`, `\u`, `\u00`, `\u0061`, `\ud83d`, `\ude42`, `\uD83D\uDE42`, "\xed\xa0\x80",
	}
	random := rand.New(rand.NewPCG(1, 2))
	words := append([]string{
		`"a","a"`, `a","a"`, `"a":1,"a"`, `":1,"a":`, `","",""`,
		strings.Repeat("a", 20), strings.Repeat("a", 17) + `",`, strings.Repeat("ab", 8),
	}, fragments...)
	for range 700 {
		var word strings.Builder
		for range 2 + random.IntN(3) {
			word.WriteString(fragments[random.IntN(len(fragments))])
		}
		words = append(words, word.String())
	}
	return newVocabulary(words...)
}()

func allows(mask []uint32, id int32) bool { return mask[id/32]>>(id%32)&1 != 0 }

func tooMuchWork(err error) bool { return err != nil && strings.Contains(err.Error(), "too much work") }

// A walker takes random paths through a grammar's masks.
type walker struct {
	t       testing.TB
	name    string
	random  *rand.Rand
	compare bool // check each mask against trying every token
	wander  int  // steps before it makes for the end
	hasty   bool // it soon gives up on finding the end
}

// walk returns a whole match, unless the way to one is too hard to find by chance.
func (w walker) walk(g *grammar.Grammar) (text string, finished bool) {
	m := g.NewMatcher(awkward.Vocabulary)
	visits := map[any]int{}
	var written []byte
	patience := 3000
	if w.hasty {
		patience = 40
	}
	for step := range w.wander + patience {
		mask, err := m.Mask()
		if tooMuchWork(err) {
			panic(err) // as Peek does
		} else if err != nil { // every byte is a token, so this is a dead end
			w.t.Fatalf("%s: after %q: %v", w.name, written, err)
		}
		if w.compare && step < 2*w.wander {
			w.check(m, mask, written)
		}
		var allowed []int32
		for i, word := range mask {
			for ; word != 0; word &= word - 1 {
				if id := int32(32*i + bits.TrailingZeros32(word)); id != end && id != secondEnd {
					allowed = append(allowed, id)
				}
			}
		}
		if allows(mask, end) && (len(allowed) == 0 || step >= w.wander || w.random.IntN(8) == 0) {
			require.True(w.t, utf8.Valid(written), "%s: %q", w.name, written)
			return string(written), true
		}
		id := allowed[w.random.IntN(len(allowed))]
		if step >= w.wander || w.random.IntN(2) == 0 {
			id = w.towardsEnd(m, allowed, visits, step >= w.wander)
		}
		if err := m.Accept(id); err != nil {
			panic(err)
		}
		written = append(written, awkward.pieces[id]...)
	}
	return string(written), false
}

// towardsEnd picks a character that closes something, or else one that leads to the state least visited.
func (w walker) towardsEnd(m *grammar.Matcher, allowed []int32, visits map[any]int, hurry bool) (best int32) {
	for _, closer := range []byte(`}]"`) {
		closes := m.Peek([]byte{closer}) != nil && m.Peek([]byte{closer, '~'}) == nil
		if closes && (hurry || closer == '"') && w.random.IntN(8) > 0 {
			return int32(closer)
		}
	}
	w.random.Shuffle(len(allowed), func(i, j int) { allowed[i], allowed[j] = allowed[j], allowed[i] })
	best, fewest := allowed[0], 1<<30
	for _, id := range allowed {
		piece := awkward.pieces[id]
		if fewest > 0 && utf8.RuneCount(piece) == 1 && utf8.Valid(piece) && piece[0] >= ' ' && piece[0] != '\\' {
			if n := visits[m.Peek(piece)] + 2*bytes.Count(piece, []byte(" ")); n < fewest {
				best, fewest = id, n
			}
		}
	}
	visits[m.Peek(awkward.pieces[best])]++
	return best
}

func (w walker) check(m *grammar.Matcher, mask []uint32, written []byte) {
	for i, piece := range awkward.pieces {
		want := m.Complete()
		if i != end && i != secondEnd {
			want = len(piece) > 0 && m.Peek(piece) != nil
		}
		if allows(mask, int32(i)) != want {
			w.t.Fatalf("%s: after %q, the mask has token %q wrong: it should be %v", w.name, written, piece, want)
		}
	}
}
