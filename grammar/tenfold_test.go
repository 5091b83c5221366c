package grammar_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/grammar"
)

// BenchmarkTenfold grows a constraint and compiles it, or grows a text and takes a mask at each of its bytes.
func BenchmarkTenfold(b *testing.B) {
	type sized = func(n int) string
	fixed := func(source string) sized { return func(int) string { return source } }
	each := func(before, format, separator, after string) sized {
		return func(n int) string { return before + numbered(n, format, separator) + after }
	}
	words := func(n int) string { return strings.Repeat("word ", n) }
	for _, c := range []struct {
		name         string
		usual        int
		compile      func(string) (*grammar.Grammar, error)
		source, text sized
	}{
		{"compile-gbnf", 50, grammar.GBNF, func(n int) string {
			return "root ::= r0\n" + numbered(n, `r%[1]d ::= "k%[1]d=" [0-9]+ | "(" r%[2]d ")"`, "\n") + fmt.Sprintf("\nr%d ::= root", n)
		}, nil},
		{"compile-regex", 20, grammar.Regex, each("", `k%[1]d=(\d{1,3}|[a-z]+)`, ",", ""), nil},
		{"compile-schema", 50, schema, func(n int) string {
			return `{"required": [` + numbered(n, `"k%[1]d"`, ",") + `], "additionalProperties": false, "properties": {` +
				numbered(n, `"k%[1]d": {"type": ["string", "integer"], "maxLength": %[2]d, "maximum": 1%03[1]d}`, ",") + `}}`
		}, nil},
		{"compile-enum", 200, schema, each(`{"enum": [`, `"v%[1]d"`, ",", `]}`), nil},
		{"compile-oneOf", 50, schema, each(`{"oneOf": [`, `{"const": "v%[1]d"}`, ",", `]}`), nil},
		{"output-gbnf", 200, grammar.GBNF, fixed(jsonGrammar), each("[", `{"a": %[1]d}`, ", ", "]")},
		{"output-left-recursive", 200, grammar.GBNF, fixed(`root ::= root "+" [0-9]+ | [0-9]+`), each("", "%[1]d", "+", "")},
		{"output-regex", 200, grammar.Regex, fixed(`([a-z]+ ?){1,100000}`), words},
		{"output-schema", 200, schema, fixed(`{"maxItems": 5000, "items": {"properties": {"a": {"maxLength": 20}}}}`),
			each("[", `{"a": "v%[1]d"}`, ", ", "]")},
		{"output-unique-strings", 20, schema, fixed(`{"uniqueItems": true, "items": {"type": "string"}}`),
			each("[", `"name %[1]d"`, ", ", "]")},
	} {
		for _, times := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/%dx", c.name, times), func(b *testing.B) {
				source, text := c.source(c.usual*times), ""
				if c.text != nil {
					text = c.text(c.usual * times)
				}
				b.ReportAllocs()
				for b.Loop() {
					g, err := c.compile(source)
					require.NoError(b, err)
					m := g.NewMatcher(awkward.Vocabulary)
					for i := range len(text) {
						if _, err = m.Mask(); err != nil || m.Accept(int32(text[i])) != nil {
							b.Fatalf("byte %d is not allowed: %v", i, err)
						}
					}
				}
			})
		}
	}
}
