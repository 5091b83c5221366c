package grammar_test

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/grammar"
	"github.com/lockstep/lockstep/internal/verify/damage"
)

// A target is a kind of constraint, to be tried with any source at all.
type target struct {
	compile func(source string) (*grammar.Grammar, error)
	seeds   [][2]string // a source, and a text to judge
	// oracle returns an independent judge of texts, or nil if there is none for the source.
	oracle func(source string) func(text string) bool
	exact  bool // every text that the oracle takes must match too
}

// few is far below the real limit, so that what explodes is refused soon.
const few = grammar.Within(500_000)

var gbnfTarget = target{
	compile: few.GBNF,
	seeds: [][2]string{
		{jsonGrammar, `{"a": [1]}`},
		{`root ::= root ("+" | "-") [0-9]{1,3} | "(" root ")" | .`, "(a+1)"},
		{"root ::= (x? \"\\x61\"){2,5} [^\\n\\u00e9-\\U0001F642]* # c\nx ::= | x x | \"b\" root{,2}", "aba"},
		{`root ::= ("f" %json {"enum": [1, "a"]})+ (("a"{1,900}){0,900}){3,}`, "f1"},
		{`root ::= %regex "(?!.*ab).*" (!<[5]>)? %arguments {"quote": "<1>"} {"additionalProperties": {"maxLength": 2}}`, "a{k:<1>b<1>}"},
		{`root ::= %arguments {"tags": {"key": "(", "key_end": ":", "strings": [{"close": ")"}], "others": {"close": ")"}, "unlisted": ["array"]}} {}`, "(a:[1])"},
		{"%text <[5]> <a>\nroot ::= \"<a>\" %json {\"type\": \"string\"} (<b> | !<a>)", `<a>""`},
	},
	oracle: func(string) func(string) bool { return nil }, // TestRandomGrammarsAgreeWithBruteForce has one
}

// otherDialect finds syntax that Go reads differently from ECMA-262, even after asECMA.
var otherDialect = regexp.MustCompile(`(?s)\[\^?\]|\(\?[is]*s|\(\?i.*\\[wWsSpP]|\[.*(\\S|\\s-|-\\+s)|[{,]0\d|\\u[dD]`)

var regexTarget = target{
	compile: few.Regex,
	seeds: [][2]string{
		{`^(?!a)[^\d-x]{1,3}(\u00e9|\p{L})*$`, "bé"},
		{`(\w{1,3} ?){2,5}(?:ab?|\.)*?`, "aaaa b."},
		{`(?i)(?<n>k[a-cé]+|^\x41{2,}$)\n?`, "KÉ"},
		{`((a|b{0,2}){1,3}[^a]?){0,4}\s\P{Lu}.`, "abb a🙂"},
		{`\A([[:alpha:]]+\b ?)*\B\z`, "ab "},
	},
	oracle: func(source string) func(string) bool {
		whole, err := regexp.Compile("^(?:" + asECMA(source) + ")$")
		if err != nil || otherDialect.MatchString(source) {
			return nil
		}
		return func(text string) bool { return utf8.ValidString(text) && whole.MatchString(text) }
	},
	exact: true,
}

// slowForTheOracle finds exponents that it would write out.
var slowForTheOracle = regexp.MustCompile(`\d[eE][+-]?\d{4}`)

var schemaTarget = target{
	compile: few.Schema,
	seeds: [][2]string{
		{`{"$id": "http://a/b", "oneOf": [{"items": {"$ref": "#"}, "minimum": 1e2}, {"required": ["a"], "pattern": "a"}]}`, `{}`},
		{`{"type": "object", "properties": {"a": {"enum": [1, "b", [null]]}}, "patternProperties": {"^b": false}, "minProperties": 2}`,
			`{"a":1,"c":2}`},
		{`{"type": "array", "items": {"type": "string", "format": "date", "maxLength": 12}, "uniqueItems": true}`, `["2024-02-29"]`},
		{`{"uniqueItems": true, "items": {"properties": {"a": {"enum": [1, 2.5, "b"]}}, "type": ["object", "integer"], "maximum": 2}}`, `[{},2]`},
		{`{"if": {"multipleOf": 0.5}, "then": {"exclusiveMaximum": 7}, "else": {"not": {"const": 1.25}}, "type": "number"}`, `6.5`},
		{`{"allOf": [{"$ref": "#/$defs/a"}], "unevaluatedItems": false, "$defs": {"a": {"prefixItems": [{}], "maxItems": 3}}}`, `[1]`},
		{`{"anyOf": [{"contains": {"minLength": 2}}, {"propertyNames": {"maxLength": 1}}], "dependentRequired": {"a": ["b"]}}`, `["ab"]`},
		{`{` + draft4 + `"additionalProperties": {"items": [{"type": "integer"}], "additionalItems": false}, "maxProperties": 2}`, `{"a":[1]}`},
	},
	oracle: func(source string) func(string) bool {
		if otherDialect.MatchString(source) || slowForTheOracle.MatchString(source) {
			return nil
		}
		validate, err := newOracle([]byte(source))
		if err != nil {
			return nil
		}
		return func(text string) bool { return slowForTheOracle.MatchString(text) || validate(text) == nil }
	},
}

// try reports whether a source compiles. If so, its masks must be right and lead to a text that the oracle takes.
func (k target) try(t *testing.T, source, text string, seed uint64) (compiles bool) {
	var g *grammar.Grammar
	bytes := damage.Allocated(func() { g, _ = k.compile(source) })
	require.Less(t, bytes, 300*int(few)+100*len(source), "bytes to compile %q", source)
	if compiles = g != nil; !compiles {
		return false
	} else if named, err := g.Tokens(awkward.Vocabulary); err != nil || len(named) > 0 { // a walk knows only text
		return true
	}
	defer func() {
		problem := recover()
		if err, _ := problem.(error); problem != nil && !tooMuchWork(err) {
			panic(problem)
		}
	}()
	oracle := k.oracle(source)
	if matched, err := g.Match(text); err == nil && oracle != nil && (matched || k.exact) {
		require.Equal(t, oracle(text), matched, "%q on %q", source, text)
	}
	if seed%2 == 1 {
		g.Forget()
	}
	w := walker{t: t, name: source, random: rand.New(rand.NewPCG(seed, 0)), compare: true, wander: 4, hasty: true}
	if written, finished := w.walk(g); finished && oracle != nil {
		require.True(t, oracle(written), "%q gave %q", source, written)
	}
	return true
}

func (k target) fuzz(f *testing.F) {
	for i, seed := range k.seeds {
		f.Add(seed[0], seed[1], uint64(i))
	}
	f.Fuzz(func(t *testing.T, source, text string, seed uint64) { k.try(t, source, text, seed) })
}

func FuzzGBNF(f *testing.F)       { gbnfTarget.fuzz(f) }
func FuzzRegex(f *testing.F)      { regexTarget.fuzz(f) }
func FuzzJSONSchema(f *testing.F) { schemaTarget.fuzz(f) }

var sourcePart = regexp.MustCompile(`(?s)"[^" ]*"|\w+|.`)

// Each source is a seed with a few of its parts dropped, or replaced by parts of another.
func TestDamagedSourcesAreRefusedOrEnforced(t *testing.T) {
	for name, k := range map[string]target{"GBNF": gbnfTarget, "regex": regexTarget, "schema": schemaTarget} {
		t.Run(name, func(t *testing.T) {
			cases, compiled := 200**effort, 0
			for seed := range uint64(cases) {
				r := rand.New(rand.NewPCG(seed, 10))
				original := k.seeds[r.IntN(len(k.seeds))]
				parts, donor := sourcePart.FindAllString(original[0], -1), sourcePart.FindAllString(k.seeds[r.IntN(len(k.seeds))][0], -1)
				for range 1 + r.IntN(2) {
					at, from := r.IntN(len(parts)), r.IntN(len(donor))
					parts = slices.Replace(parts, at, at+1, donor[from:from+min(r.IntN(4), 1)]...)
				}
				if k.try(t, strings.Join(parts, ""), original[1], seed) {
					compiled++
				}
			}
			require.Greater(t, compiled, cases/20)
			require.Less(t, compiled, cases)
		})
	}
}
