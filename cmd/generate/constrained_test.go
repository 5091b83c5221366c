package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryKindOfConstraintHoldsAndReplays(t *testing.T) {
	m := tinyFile(t)
	for _, flags := range [][]string{
		{"--regex", `[1-9]\d\d`},
		{"--grammar-file", saveFile(t, "g", "\ufeffroot ::= [1-9] digit digit\r\ndigit ::= [0-9]\r\n")},
		{"-j", `{"enum": [123, 456]}`},
		{"--json-schema-file", saveFile(t, "s", "\ufeff{\r\n\"enum\": [123, 456]}\r\n")},
	} {
		args := append(flags, "-m", m, "--invariant", "-s", "1", "hi")
		assert.Regexp(t, `^\s*[1-9]\d\d\s*$`, succeed(t, "", args...).stdout)
		assert.Contains(t, succeed(t, succeed(t, "", append(args, "--json")...).stdout, "replay", "-").stdout, "matches")
	}
}

func TestALinesConstraintReplacesTheCommonOne(t *testing.T) {
	lines := `{"prompt": "a"}` + "\n" + `{"prompt": "b", "grammar": "root ::= \"own\""}` + "\n" + `{"prompt": "c"}`
	assert.Equal(t, "common\nown\ncommon\n", succeed(t, lines, "-m", tinyFile(t), "--regex", "common", "--prompts", "-").stdout)
}

func TestARefusedConstraintExitsWith2BeforeTheModelIsOpened(t *testing.T) {
	for want, args := range map[string][]string{
		"/properties/a":       {"-j", `{"properties": {"a": {"$ref": "https://example.com/a.json"}}}`, "hi"},
		"missing":             {"--grammar-file", saveFile(t, "g", "root ::= missing"), "hi"},
		"root":                {"--prompts", saveFile(t, "p", `{"prompt": "a", "grammar": ""}`)},
		"line 2":              {"--prompts", saveFile(t, "p", `{"prompt": "a"}`+"\n"+`{"prompt": "b", "regex": "("}`)},
		"must be able to end": {"--regex", "a", "--ignore-eos", "hi"},
	} {
		out := generate(t, "", append(args, "-m", "absent.gguf")...)
		assert.Equal(t, exitUsage, out.code, out.stderr)
		assert.Contains(t, out.stderr, want)
	}
}

func TestOutputCutShortExitsWith3(t *testing.T) {
	args := []string{"-m", tinyFile(t), "--regex", "wxyz", "-n", "2", "hi"}
	out := generate(t, "", args...)
	assert.Equal(t, exitIncomplete, out.code)
	assert.Equal(t, "wx", out.stdout)
	assert.Contains(t, out.stderr, "the output is incomplete")

	out = generate(t, "", append(args, "--json", "--samples", "2")...)
	assert.Equal(t, exitIncomplete, out.code)
	lines := decodeLines[map[string]any](t, out.stdout)
	require.Len(t, lines, 2)
	assert.Subset(t, lines[1], map[string]any{"incomplete": true, "finish_reason": "length"})
}
