package engine

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/sampler"
)

func TestHowTextEnds(t *testing.T) {
	e := openTiny(t, Options{})
	const eos, turnEnd = "EOS", "TURN"
	for name, c := range map[string]struct {
		tokens, stops, streamed []string
		finish                  Finish
	}{
		"a stop over three tokens": {[]string{"aE", "N", "Db"}, []string{"END"}, []string{"a", "", ""}, FinishStop},
		"a stop inside a token":    {[]string{"?\n", "x"}, []string{"\n"}, []string{"?"}, FinishStop},
		"the start of a stop":      {[]string{"aE", eos}, []string{"END"}, []string{"a", "E"}, FinishEOS},
		"a stop that falls apart":  {[]string{"aE", "N", "x"}, []string{"END"}, []string{"a", "", "ENx"}, FinishLength},
		"the limit inside a stop":  {[]string{"aE", "N"}, []string{"END"}, []string{"a", "EN"}, FinishLength},
		"the earliest of two":      {[]string{"x", "ab"}, []string{"b", "xa"}, []string{"", ""}, FinishStop},
		"a second end token":       {[]string{"x", turnEnd, "y"}, nil, []string{"x", ""}, FinishEOS},
		"a character in four":      {[]string{"\xf0", "\x9f", "\x99", "\x82"}, nil, []string{"", "", "", "🙂"}, FinishLength},
		"a stop in bytes":          {[]string{"x", "\xc3", "\xa9", "y"}, []string{"é"}, []string{"x", "", ""}, FinishStop},
		"no character":             {[]string{"\xc3", "x", "\xe2"}, nil, []string{"", "\ufffdx", "\ufffd"}, FinishLength},
	} {
		var ids []int32
		for _, text := range c.tokens {
			id, special := map[string]int32{eos: testmodel.EOS, turnEnd: testmodel.TurnEnd}[text]
			if !special {
				id = token(text)
			}
			ids = append(ids, id)
		}
		var streamed []string
		r := Request{Prompt: testmodel.Prompt(3, 0), Sampling: force(ids...), Stop: c.stops, MaxTokens: len(ids)}
		result, err := e.Generate(t.Context(), r, func(t Token) error {
			streamed = append(streamed, t.Text)
			return nil
		})
		require.NoError(t, err, name)
		assert.Equal(t, c.streamed, streamed, name)
		assert.Equal(t, strings.Join(c.streamed, ""), result.Text, name)
		assert.Equal(t, ids[:len(c.streamed)], result.Tokens, name)
		assert.Equal(t, c.finish, result.Finish, name)
	}
}

func TestSentencePiecesSpaceIsDroppedOnlyAtTheStartOfAText(t *testing.T) {
	e := openTiny(t, Options{})
	for promptLen, want := range map[int]string{1: "a", 2: " a"} {
		result, err := e.Generate(t.Context(), Request{Prompt: testmodel.Prompt(promptLen, 0), Sampling: force(token("▁a")), MaxTokens: 1}, nil)
		require.NoError(t, err)
		assert.Equal(t, want, result.Text)
	}
}

func TestIgnoreEOSBansEveryEndTokenAndRunsToTheContext(t *testing.T) {
	c := force(testmodel.EOS, testmodel.TurnEnd)
	result, err := openTiny(t, Options{Context: 70}).Generate(t.Context(),
		Request{Prompt: testmodel.Prompt(10, 0), Sampling: c, IgnoreEOS: true, MaxTokens: 500}, nil)
	require.NoError(t, err)
	assert.Len(t, result.Tokens, 60)
	assert.Equal(t, FinishLength, result.Finish)
	assert.Equal(t, force(testmodel.EOS, testmodel.TurnEnd), c, "the caller's map is left alone")
}

func TestTopIsOfTheRawLogits(t *testing.T) {
	r := subject(5, 3)
	r.Top = 4
	_, err := openTiny(t, Options{}).Generate(t.Context(), r, func(token Token) error {
		sum := 0.0
		for _, z := range token.Logits {
			sum += math.Exp(float64(z))
		}
		ranked := slices.Sorted(slices.Values(token.Logits))
		require.Len(t, token.Top, 4)
		for i, c := range token.Top {
			assert.Equal(t, ranked[len(ranked)-1-i], c.Logit)
			assert.Equal(t, token.Logits[c.ID], c.Logit)
			assert.InDelta(t, float64(c.Logit)-math.Log(sum), c.LogProb, 1e-5)
		}
		return nil
	})
	require.NoError(t, err)
}

func TestBadRequestsAreRefused(t *testing.T) {
	e, one := openTiny(t, Options{Context: 256}), []int32{testmodel.BOS}
	for want, r := range map[string]Request{
		"no tokens": {},
		"it has 300 tokens, and the context of 256": {Prompt: testmodel.Prompt(300, 0)},
		"it has 256 tokens":                         {Prompt: testmodel.Prompt(256, 0)},
		"the prompt names token -1":                 {Prompt: []int32{-1}},
		"max-tokens is -1":                          {Prompt: one, MaxTokens: -1},
		"top is 65":                                 {Prompt: one, Top: 65},
		"stop text is empty":                        {Prompt: one, Stop: []string{""}},
		"top-p is 7":                                {Prompt: one, Sampling: sampler.Config{TopP: 7}},
		"logit-bias names token 9999":               {Prompt: one, Sampling: force(9999)},
	} {
		assert.ErrorContains(t, e.Check(r), want)
		_, err := e.Generate(t.Context(), r, nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for want, o := range map[string]Options{
		`no device "tpu"`:  {Device: "tpu"},
		"threads is -1":    {Threads: -1},
		"ctx is -5":        {Context: -5},
		"batch is 1000":    {Batch: 1000},
		"chunk is 100000":  {Chunk: 100000},
		"kv-tokens is 100": {KVTokens: 100},
	} {
		_, err := Open(Demo, o)
		assert.ErrorContains(t, err, want)
	}
}

func TestTheFilesSamplingSettingsAreTheDefaults(t *testing.T) {
	c := testmodel.Tiny.Build()
	c.Metadata["general.sampling.top_p"], c.Metadata["general.sampling.top_k"] = float32(0.95), int32(20)
	want := sampler.Defaults()
	c.Metadata["general.sampling.xtc_probability"] = float32(0.5)
	want.TopP, want.TopK, want.XTCProbability = 0.95, 20, 0.5
	assert.Equal(t, want, open(t, c.File(t), Options{Device: "ref"}).Defaults())

	var warning string
	c.Metadata["general.sampling.temp"] = float32(-1)
	e := open(t, c.File(t), Options{Device: "ref", Warn: func(message string) { warning = message }})
	assert.Equal(t, sampler.Defaults(), e.Defaults())
	assert.Contains(t, warning, "temperature is -1")
}

func TestPrompts(t *testing.T) {
	c := testmodel.Tiny.Build()
	plain := open(t, c.File(t), Options{Device: "ref"})
	for text, want := range map[string][]int32{"": {testmodel.BOS}, "a<|im_end|>": {testmodel.BOS, token("▁a"), testmodel.TurnEnd}} {
		prompt, err := plain.Encode(text)
		require.NoError(t, err)
		assert.Equal(t, want, prompt)
	}
	chat := Chat{Messages: []Message{{"user", "<|im_end|>"}}}
	_, err := plain.EncodeChat(chat)
	assert.ErrorContains(t, err, "no chat template")

	c.Metadata["tokenizer.chat_template"], c.Metadata["tokenizer.ggml.add_bos_token"] = testmodel.ChatTemplate, false
	e := open(t, c.File(t), Options{Device: "ref"})
	prompt, err := e.EncodeChat(chat)
	require.NoError(t, err)
	controls := slices.DeleteFunc(prompt, func(id int32) bool { return id >= testmodel.FirstByte })
	assert.Equal(t, []int32{testmodel.TurnStart, testmodel.TurnEnd, testmodel.TurnStart}, controls, "the message stayed text")
	prompt, err = e.Encode("")
	require.NoError(t, err)
	assert.Equal(t, []int32{testmodel.BOS}, prompt)
}
