package server

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/verify/testmodel"
)

type chart struct {
	Tokens []struct {
		ID        int32
		Name, Cut string
		P, Drawn  float64
		Rank      int
	}
	Rest otherTokens
}

func TestTheChartSaysWhichStageCutEachToken(t *testing.T) {
	s := start(t, func(o *Options) { o.Path = modelFile(t, testmodel.ChatTemplate) }) // one that may not think before the grammar
	next := func(settings string) (c chart, cuts string) {
		c = decode[chart](t, s.send("POST", "/lab/next", `{"prompt": "a", "temperature": 1, "top_p": 1, `+settings+"}").body)
		for _, token := range c.Tokens[:6] {
			cuts += token.Cut + ","
		}
		return c, cuts
	}
	all, _ := next(`"top_k": 0`)
	p := func(rank int) float64 { return all.Tokens[rank].P }
	// These limits lie halfway between what keeps a token and what drops it.
	topP, minP := (p(0)+p(1)+p(2)+p(3)/2)/(p(0)+p(1)+p(2)+p(3)+p(4)), (p(1)+p(2))/2/p(0)
	_, cuts := next(fmt.Sprintf(`"top_k": 5, "top_p": %g, "min_p": %g`, topP, minP))
	assert.Equal(t, ",,min-p,min-p,top-p,top-k,", cuts)

	cold, _ := next(`"top_k": 2, "temperature": 0.5`)
	assert.InDelta(t, 1/(1+math.Pow(p(1)/p(0), 2)), cold.Tokens[0].Drawn, 1e-5)
	_, cuts = next(`"temperature": 0`)
	assert.Equal(t, ",greedy,greedy,greedy,greedy,greedy,", cuts)

	_, cuts = next(fmt.Sprintf(`"top_k": 5, "xtc_probability": 1, "xtc_threshold": %g`, (p(2)+p(3))/2/(p(0)+p(1)+p(2)+p(3)+p(4))))
	assert.Equal(t, "xtc,xtc,,,,top-k,", cuts)
	_, cuts = next(`"top_n_sigma": 1e-6`)
	assert.Equal(t, ","+strings.Repeat("top-n-sigma,", 5), cuts)
	_, cuts = next(`"typical_p": 1e-6`)
	assert.GreaterOrEqual(t, strings.Count(cuts, "typical"), 5)

	masked, _ := next(`"regex": "~"`)
	for _, token := range masked.Tokens {
		assert.Equal(t, []bool{token.Name != "~", token.Name == "~"}, []bool{token.Cut == "grammar", token.Drawn == 1}, token.Name)
	}
}

func TestTheChartKnowsWhatTheEngineBans(t *testing.T) {
	ask := func(s *running, settings string) chart {
		return decode[chart](t, s.send("POST", "/lab/next", `{"prompt": "a", "temperature": 0`+settings+"}").body)
	}
	plain := start(t)
	best := ask(plain, "").Tokens[0]
	c := testmodel.Tiny.Build()
	c.Metadata["tokenizer.chat_template"], c.Metadata["tokenizer.ggml.suppress_tokens"] = testmodel.ChatTemplate+"{# <think> #}", []int32{best.ID}
	banned := ask(start(t, func(o *Options) { o.Path = c.File(t) }), "").Tokens
	assert.Equal(t, []any{best.ID, "bias", 1.0}, []any{banned[0].ID, banned[0].Cut, banned[1].Drawn})

	for _, token := range ask(plain, fmt.Sprintf(`, "ignore_eos": true, "logit_bias": {"%d": 100}`, testmodel.EOS)).Tokens {
		assert.Equal(t, token.ID == best.ID, token.Drawn == 1)
	}
}

func TestTheChartShowsEachCutAndTheChosenTokenAndSumsTheRest(t *testing.T) {
	s := start(t)
	next := func(settings string) chart {
		return decode[chart](t, s.send("POST", "/lab/next", `{"prompt": "a", "temperature": 50, "min_p": 0, `+settings+"}").body)
	}
	far := next(`"top_k": 60, "top_p": 1`).Tokens[shownBest]
	require.Equal(t, 60, far.Rank)

	// So hot a distribution is nearly flat: 0.795 of the best 100 takes 79 or 80.
	c := next(fmt.Sprintf(`"top_k": 100, "top_p": 0.795, "chosen": %d`, far.ID))
	var rows []string
	p, drawn := c.Rest.P, c.Rest.Drawn
	for _, token := range c.Tokens {
		rows, p, drawn = append(rows, fmt.Sprint(token.Rank, token.Cut)), p+token.P, drawn+token.Drawn
	}
	last := c.Tokens[shownBest+1].Rank
	assert.InDelta(t, 79.5, last, 0.5)
	assert.Equal(t, []string{"60", fmt.Sprint(last), fmt.Sprint(last+1, "top-p"), "100top-p", "101top-k"}, rows[shownBest:])
	assert.InDeltaSlice(t, []float64{1, 1}, []float64{p, drawn}, 1e-9)
	assert.Equal(t, testmodel.Vocab, len(c.Tokens)+c.Rest.Count)
}

func TestTokensAreSpeltAcrossCharacters(t *testing.T) {
	for _, row := range [][]string{ // each token's bytes, text and name
		{" \xe2\x88", " ", " ‹E288›", "\x9a2", "√2", "√2"},
		{"\xf0", "", "‹F0›", "\x9f\x99", "", "‹9F99›", "\x82\xe4", "🙂", "🙂‹E4›", "\xb8\xad", "中", "中"},
		{"\xe2", "", "‹E2›", "a\xff", "\ufffda\ufffd", "a‹FF›", "\ufffd", "\ufffd", "\ufffd"},
	} {
		var begun []byte
		for token := range slices.Chunk(row, 3) {
			var text, name string
			text, name, begun = spell(begun, token[0])
			assert.Equal(t, token[1:], []string{text, name})
		}
		assert.Empty(t, begun)
	}
}
