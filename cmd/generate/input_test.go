package main

import (
	"encoding/binary"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// savedForms returns a text as editors and shells save it.
func savedForms(t *testing.T, text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	wide := func(order binary.ByteOrder) string {
		data, err := binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+crlf)))
		require.NoError(t, err)
		return string(data)
	}
	return map[string]string{
		"bom": "\ufeff" + text, "crlf": crlf, "cr": strings.ReplaceAll(text, "\n", "\r"), "no final newline": strings.TrimSuffix(text, "\n"),
		"utf-16le": wide(binary.LittleEndian), "utf-16be": wide(binary.BigEndian),
	}
}

func TestEveryTextFileMayBeSavedInAnyForm(t *testing.T) {
	m := tinyFile(t)
	fixed := func(args ...string) []string { return append([]string{"-m", m, "-s", "1", "-n", "40"}, args...) }
	for _, c := range []struct {
		text string
		args []string
	}{
		{"héllo\nthere\n", fixed("-f")},
		{"{\"prompt\": \"é\"}\n\n{\"prompt\": \"b\", \"json_schema\": null}\n", fixed("--prompts")},
		{"{\n\"const\": \"é\"\n}\n", fixed("hi", "--json-schema-file")},
		{"# a comment\nroot ::= a a\n\na ::= [é-ê]\n", fixed("hi", "--grammar-file")},
		{"\"é\"\n\n\"e\"\n", []string{"match", "--regex", "é", "-f"}},
		{"\n" + succeed(t, "", fixed("--invariant", "--json", "é")...).stdout + "\n", []string{"replay"}},
		{strings.Repeat("héllo\n", 9), []string{"perplexity", "-m", m, "-c", "16", "-f"}},
	} {
		clean := succeed(t, "", append(c.args, saveFile(t, "clean", c.text))...).stdout
		require.NotEmpty(t, clean)
		for form, saved := range savedForms(t, c.text) {
			assert.Equal(t, clean, succeed(t, "", append(c.args, saveFile(t, "my fïle, "+form+" (1).txt", saved))...).stdout, form, c.args)
			assert.Equal(t, clean, succeed(t, saved, append(c.args, "-")...).stdout, form, c.args)
		}
	}
}

func TestAnInputOverItsLimitIsRefused(t *testing.T) {
	for _, args := range [][]string{{}, {"--grammar-file", "-", "hi"}, {"--json-schema-file", "-", "hi"}, {"sample", "-f", "-"}} {
		out := generate(t, strings.Repeat("a", maxInput+1), args...)
		assert.Equal(t, exitFailed, out.code, args)
		assert.Contains(t, out.stderr, "standard input is over the limit", args)
	}
}

func TestAnEmptyPromptFileGetsAWarning(t *testing.T) {
	assert.Contains(t, succeed(t, "\n", "-n", "1").stderr, "warning: there is no prompt in standard input")
	assert.NotContains(t, succeed(t, "", "-n", "1", "").stderr, "warning")
}

func TestInputThatIsNotReadGetsAWarning(t *testing.T) {
	stderr := func(stdin *os.File, args ...string) string {
		defer stdin.Close()
		var stdout, stderr strings.Builder
		require.Zero(t, run(t.Context(), append(args, "-n", "1"), stdin, &stdout, &stderr), stderr.String())
		return stderr.String()
	}
	pipe := func(text string) *os.File {
		r, w, err := os.Pipe()
		require.NoError(t, err)
		defer w.Close()
		_, err = w.WriteString(text)
		require.NoError(t, err)
		return r
	}
	file := func(path string) *os.File {
		f, err := os.Open(path)
		require.NoError(t, err)
		return f
	}
	const warning = "warning: standard input is not read"
	assert.Contains(t, stderr(pipe("an essay"), "Sum this up."), warning)
	assert.Contains(t, stderr(file(saveFile(t, "essay", "an essay")), "Sum this up."), warning)
	assert.NotContains(t, stderr(file(saveFile(t, "essay", "an essay"))), warning)
	assert.NotContains(t, stderr(file(os.DevNull), "Hello"), warning)
}
