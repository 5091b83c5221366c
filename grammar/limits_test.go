package grammar_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/grammar"
)

// numbered joins n copies of a format, in which %[1]d is the copy's number and %[2]d is the next.
func numbered(n int, format, separator string) string {
	copies := make([]string, n)
	for i := range copies {
		copies[i] = fmt.Sprintf(format, i, i+1)
	}
	return strings.Join(copies, separator)
}

func TestLimitsOnCompiling(t *testing.T) {
	schema := func(source string) (*grammar.Grammar, error) { return grammar.JSONSchema([]byte(source)) }
	nested := func(open, inner, closer string) string {
		return strings.Repeat(open, 1000) + inner + strings.Repeat(closer, 1000)
	}
	for _, c := range []struct {
		name    string
		compile func(string) (*grammar.Grammar, error)
		source  string
		want    string // in the error, if any
	}{
		{"size", grammar.Regex, strings.Repeat("a", 4<<20+1), "the limit is 4194304"},
		{"regex nesting", grammar.Regex, nested("(", "a", ")"), "more than 200 deep"},
		{"GBNF nesting", grammar.GBNF, "root ::= " + nested("(", `"a"`, ")"), "more than 200 deep"},
		{"GBNF repetitions", grammar.GBNF, "root ::= " + nested("", `"a"`, "*"), "more than 200 deep"},
		{"schema nesting", schema, nested(`{"not":`, "{}", "}"), "more than 500 deep"},
		{"exponential pattern", schema, `{"pattern": "a.{40}$"}`, `"pattern" at "/pattern": it takes too much work`},
		{"unrolled pattern", schema, `{"pattern": "((a{999}){999}){999}"}`, `"pattern" at "/pattern": it takes too much work`},
		{"alternatives", schema,
			`{"allOf": [` + numbered(40, `{"anyOf": [{"required": ["a%d"]}, {"required": ["b%d"]}]}`, ",") + `]}`,
			"more than 2048 alternatives"},
		{"doubling rules", grammar.GBNF, "root ::= r0\n" + numbered(60, "r%[1]d ::= r%[2]d r%[2]d\n", "") + `r60 ::= "a"`, ""},
		{"doubling references", schema, `{"$ref": "#/$defs/0", "$defs": {` +
			numbered(60, `"%[1]d": {"allOf": [{"$ref": "#/$defs/%[2]d"}, {"$ref": "#/$defs/%[2]d"}]},`, "") +
			`"60": {}}}`, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			if _, err := c.compile(c.source); c.want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.want)
			}
		})
	}
}

func TestAMaskThatTakesTooMuchWorkFails(t *testing.T) {
	g, err := grammar.GBNF(`root ::= root root | [a-z]`) // as ambiguous as can be
	require.NoError(t, err)
	_, err = g.NewMatcher(newVocabulary(strings.Repeat("a", 4000)).Vocabulary).Mask()
	assert.ErrorContains(t, err, "too much work for one token")
	assert.True(t, matches(t, g, "aaa"), "the grammar is still usable")
}
