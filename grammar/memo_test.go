package grammar_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/grammar"
)

func TestAMaskCostsTheSameWhateverIsCached(t *testing.T) {
	for source, text := range map[string]string{
		`root ::= root root | [a-z ]`:                                             "the same either way",
		"root ::= e\ne ::= e \" \"? e | \"(\" e \")\" | [a-zA-Z]+":                "one (two three) ((four)) five",
		"root ::= (a b)* \"!\"\na ::= b? \"x\"? | \"(\" a \")\"\nb ::= a? \"y\"?": "xy(x)yyx((y))x",
		"root ::= ([a-z]{1,40} \" \" | \"(\" root \")\")*":                        "counted letters (share their scans )soon ",
		`root ::= %json {"properties": {"a": {"items": {"maxLength": 9}}}}`:       `{"a": ["one", 2, {"b": null}], "other": 1}`,
	} {
		// costs follows the text. Before each mask it may empty the caches, or let another matcher fill them.
		costs := func(g *grammar.Grammar, forget func() bool) (steps []int) {
			m := g.NewMatcher(awkward.Vocabulary)
			for i := range text {
				if forget() {
					g.ForgetStates()
					matches(t, g, text[:i/2])
				}
				mustMask(t, m)
				steps = append(steps, g.Steps())
				feed(t, m, text[i:i+1])
				steps = append(steps, g.Steps())
			}
			return steps
		}
		g, err := grammar.GBNF(source)
		require.NoError(t, err)
		rng, never := rand.New(rand.NewPCG(1, 2)), func() bool { return false }
		first := costs(g, never)
		assert.Equal(t, first, costs(g, never), "warm: %s", source)
		assert.Equal(t, first, costs(g, func() bool { return true }), "cold: %s", source)
		assert.Equal(t, first, costs(g, func() bool { return rng.IntN(4) == 0 }), "mixed: %s", source)
	}
}

func TestAMaskThatFailedFailsAgain(t *testing.T) {
	g, err := grammar.Within(100_000).GBNF(`root ::= root root | [a-z ]`)
	require.NoError(t, err)
	v := newVocabulary("a", strings.Repeat("a", 16)).Vocabulary
	lasts := func() (tokens int) {
		for m := g.NewMatcher(v); ; tokens++ {
			if _, err := m.Mask(); err != nil {
				require.ErrorContains(t, err, "too much work")
				return tokens
			}
			feed(t, m, "a")
		}
	}
	assert.Equal(t, lasts(), lasts())
}

func TestCompilingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := grammar.JSONSchemaContext(ctx, []byte(`{"pattern": "a.{40}$"}`))
	assert.ErrorIs(t, err, context.Canceled)

	ctx, cancel = context.WithCancel(t.Context())
	g, err := grammar.GBNFContext(ctx, `root ::= %json {"items": {"type": "null"}}`)
	require.NoError(t, err)
	cancel()
	assert.True(t, matches(t, g, "[null, null]"), "what compiles later is not stopped")
}
