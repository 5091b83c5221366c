package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/internal/verify/tokenizertest"
)

// replying returns the arguments for a model that writes a reply to the prompt that they make, and that prompt.
func replying(t *testing.T, script testmodel.Script, reply string, more ...string) (args []string, prompt string) {
	script.Context = 256
	build := func() []string {
		model, err := script.Build()
		require.NoError(t, err)
		return slices.Concat([]string{"-m", model.File(t), "-t", "0", "--invariant"}, more, []string{"Hi"})
	}
	tokens, names := records(t, "", append(build(), "--ctx", "256")...)[0].PromptTokens, tokenizertest.New(t, script.Metadata())
	for _, id := range tokens[1:] { // after BOS
		prompt += names.Text(id)
	}
	script.Replies = map[int]string{len(tokens): reply}
	return build(), prompt
}

func TestRepliesWithHeadersAreAlwaysSplit(t *testing.T) {
	for name, c := range map[string]struct{ variable, open, close, answer, controls string }{
		"gpt-oss": {
			"reasoning_effort", "<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|channel|>final<|message|>",
			"<|start|> <|end|> <|channel|> <|message|> <|call|> <|return|>",
		},
		"Muse": {"reasoning_strength", " to=self<|message|>", "<|eom|><|start|>assistant", " to=user<|message|>", "<|start|> <|message|> <|eom|> <|eot|>"},
	} {
		t.Run(name, func(t *testing.T) {
			script := testmodel.Script{
				Template: "{{ " + c.variable + " }}:{{ messages[0].content }}<|start|>assistant{#" + c.open + "#}", Control: strings.Fields(c.controls),
			}
			args, prompt := replying(t, script, c.open+"Hm."+c.close+c.answer+"Yes.", "--reasoning-effort", "low")
			assert.Equal(t, "low:Hi<|start|>assistant", prompt)
			for _, more := range [][]string{nil, {"--regex", `Yes\.|No\.`}} {
				out := succeed(t, "", append(more, args...)...)
				assert.Equal(t, "Yes.", out.stdout)
				assert.True(t, strings.HasPrefix(out.stderr, "Hm."), out.stderr)
			}
			recorded := succeed(t, "", append(args, "--json")...).stdout
			assert.Contains(t, recorded, `"text":"Yes.","reasoning":"Hm."`)
			assert.Contains(t, succeed(t, recorded, "replay", "-").stdout, "record 1 matches")

			args, prompt = replying(t, script, c.answer+"Yes.", "--reasoning-effort", "none")
			assert.Equal(t, "none:Hi<|start|>assistant"+c.open+c.close, prompt)
			assert.Equal(t, "Yes.", succeed(t, "", args...).stdout)
		})
	}
}

func TestAnEffortThatWouldChangeNothingIsRefused(t *testing.T) {
	for want, args := range map[string][]string{
		"takes no reasoning effort": {"-m", chatFile(t)}, "contradict each other": {"-m", chatFile(t), "--think=false"},
		"which --raw turns off": {"--raw"}, "need a chat template": {"-m", tinyFile(t)},
	} {
		out := generate(t, "", append(args, "--reasoning-effort", "high", "Hi")...)
		assert.NotZero(t, out.code)
		assert.Contains(t, out.stderr, want)
	}
}
