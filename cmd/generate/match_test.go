package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMatchJudgesEachLineWithAndWithoutMasks(t *testing.T) {
	const schema = `{"properties": {"n": {"type": "integer", "multipleOf": 7}}}`
	const objects = `"{\"n\": 14}"` + "\n" + `"{\"n\": 15}"` + "\r\n" + `"{\"n\": 14"` + "\n"
	for _, c := range []struct {
		lines      string
		constraint []string
	}{
		{objects, []string{"-j", schema}},
		{objects, []string{"--json-schema-file", saveFile(t, "schema.json", "\uFEFF"+schema)}},
		{`"é1"` + "\n" + `"é"` + "\n" + `""`, []string{"--regex", `é\d`}},
		{`""` + "\n" + `"a"` + "\n" + `" "`, []string{"--regex", ""}},
		{`"1+2"` + "\n" + `"1+"` + "\n" + `"+"`, []string{
			"--grammar-file", saveFile(t, "sum.gbnf", "root ::= root \"+\" n | n\r\nn ::= [0-9]\r\n"),
		}},
	} {
		for _, model := range [][]string{nil, {"-m", tinyFile(t)}} {
			args := append(append([]string{"match"}, c.constraint...), model...)
			assert.Equal(t, "accept\nreject\nreject\n", succeed(t, c.lines, args...).stdout, args)
		}
	}
}

func TestMatchReportsTimes(t *testing.T) {
	out := succeed(t, `"ab"`, "match", "--regex", "[a-z]+", "-m", tinyFile(t), "--json")
	last, found := strings.CutPrefix(out.stdout, "accept\n")
	require.True(t, found, out.stdout)
	times := decodeLines[map[string]float64](t, last)[0]
	assert.GreaterOrEqual(t, times["masks"], 2.0) // a token at least, and the end
	for _, field := range []string{"compile_us", "mask_mean_us", "mask_p99_us"} {
		assert.Contains(t, times, field)
	}
}

func TestMatchRefusesBadInput(t *testing.T) {
	for _, c := range []struct {
		code int
		want string
		args []string
	}{
		{exitUsage, "needs a constraint", nil},
		{exitUsage, "not --json-schema and --regex", []string{"-j", "{}", "--regex", "a"}},
		{exitUsage, `"maxContains" at "/maxContains"`, []string{"-j", `{"contains": {}, "maxContains": 2}`}},
		{exitUsage, "not JSON", []string{"-j", ""}},
		{exitUsage, "no rule named root", []string{"--grammar-file", saveFile(t, "empty.gbnf", "")}},
		{exitUsage, "rule x is not defined", []string{"--grammar-file", saveFile(t, "bad.gbnf", "root ::= x")}},
		{exitUsage, "both come from standard input", []string{"--grammar-file", "-"}},
		{exitFailed, "missing.gbnf", []string{"--grammar-file", filepath.Join(t.TempDir(), "missing.gbnf")}},
		{exitFailed, "must be a JSON string", []string{"--regex", "a"}},
	} {
		out := generate(t, "{}\n", append([]string{"match"}, c.args...)...)
		assert.Equal(t, c.code, out.code, c.args)
		assert.Contains(t, out.stderr, c.want)
		assert.Empty(t, out.stdout)
	}
}
