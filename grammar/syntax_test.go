package grammar_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/grammar"
)

type syntaxCase struct {
	source         string
	accept, reject []string
}

func checkSyntax(t *testing.T, compile func(string) (*grammar.Grammar, error), cases []syntaxCase) {
	for _, c := range cases {
		g, err := compile(c.source)
		require.NoError(t, err, c.source)
		for _, text := range c.accept {
			assert.True(t, matches(t, g, text), "%s must accept %.40q", c.source, text)
		}
		for _, text := range c.reject {
			assert.False(t, matches(t, g, text), "%s must reject %.40q", c.source, text)
		}
		w := walker{t: t, name: c.source, random: rand.New(rand.NewPCG(5, 6)), compare: true, wander: 10}
		for range 3 {
			if text, finished := w.walk(g); finished {
				assert.True(t, matches(t, g, text))
			}
		}
	}
}

const jsonGrammar = `
root   ::= value
value  ::= "{" ws (pair ("," ws pair)*)? "}" ws |   # a line may end in a bar
           "[" ws (
               value ("," ws value)*
           )? "]" ws
         | string | "-"? [0-9]+ ws | ("true" | "null") ws
pair   ::= string ":" ws value
string ::= "\"" ([^"\\\x00-\x1F] | "\\" (["\\nt] | "u" [0-9a-f]{4}))* "\"" ws
ws     ::= | " " | "\n" [ \t]{0,20}
`

func TestGBNF(t *testing.T) {
	checkSyntax(t, grammar.GBNF, []syntaxCase{
		{jsonGrammar, []string{`{"a": [1, "\n", {}]}`}, []string{`{"a": [1,]}`, ""}},
		{`root ::= "f(" (%json {"enum": [1, "a"]} ",")* %json {"items": {"$ref": "#"}, "type": "array", "maxItems": 1} ")"`,
			[]string{`f(1,"a",[[ ]])`, `f([])`}, []string{`f(2,[])`, `f([1])`, `f(1,)`}},
		{`root ::= root "+" [0-9] | [0-9]`, []string{"1+2+3"}, []string{"1+", "12"}},
		{"root ::= (x*)* \"b\"\nx ::= | x | \"a\" x", []string{"b", "aab"}, []string{"a"}},
		{`root ::= "\x41\u00e9\U0001F642\t" [\]\[-] .`, []string{"Aé🙂\t]\n", "Aé🙂\t-é"}, []string{"Aé🙂\t]\xff"}},
		{`root ::= "a"{2} "b"{ 1, } "c"{,2} "#" # comment`, []string{"aab#", "aabbbcc#"}, []string{"ab#", "aabccc#"}},
		{`root ::= "(" root{2} ")" | [^()]{1,3}`, []string{"(a(bc))"}, []string{"(a)"}},
		{"root ::= [^\\n]* \"\\n\" root | \"\"", []string{"a b\n\n"}, []string{"a"}},
		{"root ::= [^b]{25,60} x\nx ::= \"(\" x \")\" | \"\\\",\"", []string{strings.Repeat("a", 25) + `",`}, []string{`a",`}},
		{"root ::= .{2,9} x\nx ::= \"(\" x \")\" | \"1\"", []string{"ab(1)"}, []string{"a1"}},
		{"root ::= \"a\" | \"b\" stuck\nstuck ::= \"c\" stuck", []string{"a"}, []string{"b", "bc"}},
		{`root ::= "ab"{30000,1000000000}`, []string{strings.Repeat("ab", 30000)}, []string{strings.Repeat("ab", 29999)}},
	})
}

func TestRegex(t *testing.T) {
	checkSyntax(t, grammar.Regex, []syntaxCase{
		{``, []string{""}, []string{"a"}},
		{`^\d{3}$`, []string{"123"}, []string{"12", "1234", "123\n"}},
		{`yes|no`, []string{"yes", "no"}, []string{"yesno", " no"}},
		{`^a$|^b$`, []string{"a", "b"}, []string{"ab"}},
		{`.{2,12}`, []string{"🙂é"}, []string{"🙂", "a\n", "a\u2028"}},
		{`[^b]{1,70}b?1`, []string{"ab1"}, []string{"b1"}},
		{`(?s)a.`, []string{"a\n"}, []string{"a"}},
		{`(?i)straße[^k]`, []string{"STRAßEx"}, []string{"straßeK"}},
		{`[\w-.]+[\b][^][]?`, []string{"a-.\b\n"}, []string{"a,\b\n"}},
		{`\x41\u00e9\u{1F642}\ud83d\ude42\cJ\0\/\-{x}`, []string{"Aé🙂🙂\n\x00/-{x}"}, nil},
		{`\p{Lu}\P{Letter}\p{Script=Greek}\s`, []string{"É1λ\u00a0"}, []string{"é1λ "}},
		{`(?<year>\d\d)(?P<rest>a+?)`, []string{"12aa"}, []string{"12"}},
		{`^(?=.*\d)(?!a)\w{2,4}$`, []string{"b1"}, []string{"a1", "bb"}},
		{`[ab]*a[ab]{30}`, []string{"ba" + strings.Repeat("b", 30)}, []string{"a" + strings.Repeat("b", 31)}}, // no small DFA
	})
}

func TestWhatDoesNotCompileSaysWhereAndWhy(t *testing.T) {
	for source, want := range map[string]string{
		``:                                "no rule named root",
		`start ::= "a"`:                   "no rule named root",
		"root ::= a\na ::= \"x\" b":       "line 2, column 11: rule b is not defined",
		"root ::= \"a\"\nroot ::= \"b\"":  "line 2, column 1: rule root is defined twice",
		`root = "a"`:                      "expected a rule",
		`root ::= "a`:                     `column 10: a " is missing`,
		`root ::= [a`:                     "column 10: a ] is missing",
		`root ::= ("a"`:                   "column 10: a ) is missing",
		`root ::= "a")`:                   "column 13",
		`root ::= * "a"`:                  `unexpected "*"`,
		`root ::= "a"{x}`:                 "expected a count",
		`root ::= "a"{3,2}`:               "out of order",
		`root ::= [z-a]`:                  "out of order",
		`root ::= "\d"`:                   "unknown escape",
		`root ::= %json {"type"`:          "column 15: %json needs a JSON Schema",
		"root ::= %json {\n  1}":          "line 2, column 3: %json needs a JSON Schema",
		`root ::= %json false`:            "column 10: no JSON value satisfies it",
		`root ::= <think> .*`:             "tokens cannot be named",
		`root ::= root "a"`:               "no text matches",
		`root ::= ("a"? root?){0,999999}`: "column 22: what may be empty is repeated",
		"root ::=\n\"é\xff\"":             "line 2, column 3: it is not valid UTF-8",
	} {
		_, err := grammar.GBNF(source)
		assert.ErrorContains(t, err, want, source)
	}
	for pattern, want := range map[string]string{
		`(a`: "a ) is missing", `a)`: "at character 2", `[a`: "ends too soon", `a**`: "nothing to repeat",
		`(a)\1`: "backreferences", `\bword`: "word boundaries", `a(?=b)`: "lookahead", `(?<!a)b`: "lookbehind",
		`^(?!a)b|c`: "in a group", `(?m)a`: "flags", `a{,2}`: "dialects disagree", `[[:alpha:]]`: "POSIX",
		`\p{Nothing}`: "no Unicode category", `\xZ`: "hexadecimal", `a{99999999999}`: "too large",
		`a^b`: "no text matches", `[]`: "no text matches",
	} {
		_, err := grammar.Regex(pattern)
		assert.ErrorContains(t, err, want, pattern)
	}
}
