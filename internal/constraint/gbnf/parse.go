// Package gbnf reads grammars in llama.cpp's notation, and turns them and regular expressions into networks for
// package earley. Its functions raise a refusal for what they cannot take.
package gbnf

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/constraint/automaton"
	"github.com/lockstep/lockstep/internal/constraint/refusal"
	"github.com/lockstep/lockstep/internal/constraint/regex"
)

// Parse returns the rule named root.
func Parse(source string) *automaton.Expr {
	if !utf8.ValidString(source) {
		refusal.Raise("the grammar is not valid UTF-8")
	}
	p := &parser{source: source, rest: source, rules: map[string]*automaton.Expr{}}
	for p.skip(); p.rest != ""; {
		p.definition()
	}
	for _, use := range p.uses {
		if p.rest = use; p.rules[name(use)].Parts == nil {
			p.fail("rule %s is not defined", name(use))
		}
	}
	if p.rules["root"] == nil {
		refusal.Raise("the grammar has no rule named root")
	}
	return p.rules["root"]
}

type parser struct {
	source, rest string
	rules        map[string]*automaton.Expr
	uses         []string // the source from the first mention of each rule on
	depth        int
}

func (p *parser) fail(format string, args ...any) {
	before := p.source[:len(p.source)-len(p.rest)]
	column := utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1
	refusal.Raise("line %d, column %d: %s", strings.Count(before, "\n")+1, column, fmt.Sprintf(format, args...))
}

func (p *parser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *parser) skip() { p.rest = skipBlanks(p.rest) }

// skipBlanks drops white space and comments. Line ends mean nothing: a rule ends where the next one starts.
func skipBlanks(text string) string {
	for {
		if text = strings.TrimLeft(text, " \t\r\n"); !strings.HasPrefix(text, "#") {
			return text
		}
		_, text, _ = strings.Cut(text, "\n")
	}
}

// name returns the rule name that text starts with, if any.
func name(text string) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	return text[:len(text)-len(strings.TrimLeft(text, letters))]
}

func (p *parser) atDefinition() bool {
	n := name(p.rest)
	return n != "" && strings.HasPrefix(skipBlanks(p.rest[len(n):]), "::=")
}

// rule reads a rule's name.
func (p *parser) rule() *automaton.Expr {
	n := name(p.rest)
	if p.rules[n] == nil {
		p.rules[n], p.uses = &automaton.Expr{Op: automaton.OpRule}, append(p.uses, p.rest)
	}
	p.take(n)
	return p.rules[n]
}

func (p *parser) definition() {
	if !p.atDefinition() {
		p.fail("expected a rule, as in: name ::= \"text\"")
	}
	if earlier := p.rules[name(p.rest)]; earlier != nil && earlier.Parts != nil {
		p.fail("rule %s is defined twice; join the two with |", name(p.rest))
	}
	rule := p.rule()
	p.skip()
	p.take("::=")
	rule.Parts = []*automaton.Expr{p.choice()}
}

func (p *parser) choice() *automaton.Expr {
	parts := []*automaton.Expr{p.sequence()}
	for p.take("|") {
		parts = append(parts, p.sequence())
	}
	return automaton.Choice(parts...)
}

func (p *parser) sequence() *automaton.Expr {
	var parts []*automaton.Expr
	for p.skip(); p.rest != "" && p.rest[0] != '|' && p.rest[0] != ')' && !p.atDefinition(); {
		outer := p.depth
		e := p.atom()
		for p.skip(); p.rest != "" && strings.IndexByte("*+?{", p.rest[0]) >= 0; p.skip() {
			e = p.repeat(e)
		}
		parts, p.depth = append(parts, e), outer
	}
	return automaton.Sequence(parts...)
}

func (p *parser) nest() {
	if p.depth++; p.depth > regex.MaxDepth {
		p.fail("groups and repetitions nest more than %d deep", regex.MaxDepth)
	}
}

func (p *parser) repeat(e *automaton.Expr) *automaton.Expr {
	p.nest()
	written := p.rest[:1]
	if written == "{" {
		written = p.rest[:strings.IndexByte(p.rest, '}')+1]
	}
	least, most, width, problem := regex.Quantifier(strings.Replace(strings.Join(strings.Fields(written), ""), "{,", "{0,", 1))
	if width == 0 {
		p.fail("expected a count, as in {2}, {2,} or {2,5}")
	} else if problem != "" {
		p.fail("%s", problem)
	}
	p.take(written)
	return automaton.Repeat(e, least, most)
}

func (p *parser) atom() *automaton.Expr {
	switch {
	case p.take(`"`):
		var chars []*automaton.Expr
		for !p.take(`"`) {
			chars = append(chars, automaton.Char(p.char(`"`)))
		}
		return automaton.Sequence(chars...)
	case p.take("["):
		return automaton.Chars(p.class())
	case p.take("."):
		return automaton.Chars(automaton.AnyChar)
	case p.take("("):
		p.nest()
		e := p.choice()
		if !p.take(")") {
			p.fail("a ) is missing")
		}
		return e
	case p.take("%json"):
		return p.schema()
	case strings.HasPrefix(p.rest, "<") || strings.HasPrefix(p.rest, "!<"):
		p.fail("tokens cannot be named, since a grammar matches text; put the text in quotes")
	case name(p.rest) == "":
		p.fail("unexpected %.1q", p.rest)
	}
	return p.rule()
}

// schema reads the JSON Schema after %json.
func (p *parser) schema() *automaton.Expr {
	var source json.RawMessage
	decoder := json.NewDecoder(strings.NewReader(p.rest))
	if err := decoder.Decode(&source); err != nil {
		p.fail("%%json needs a JSON Schema after it: %v", err)
	}
	p.rest = p.rest[decoder.InputOffset():]
	return &automaton.Expr{Op: automaton.OpSchema, Schema: string(source)}
}

func (p *parser) class() automaton.Set {
	negated := p.take("^")
	var ranges []automaton.Range
	for !p.take("]") {
		lo := p.char("]")
		hi := lo
		if !strings.HasPrefix(p.rest, "-]") && p.take("-") {
			if hi = p.char("]"); hi < lo {
				p.fail("the range is out of order")
			}
		}
		ranges = append(ranges, automaton.Range{Lo: lo, Hi: hi})
	}
	if negated {
		return automaton.NewSet(ranges...).Not()
	}
	return automaton.NewSet(ranges...)
}

var hexDigits = map[byte]int{'x': 2, 'u': 4, 'U': 8}

// char reads one character, which may be escaped, inside a text or class that closer ends.
func (p *parser) char(closer string) rune {
	if p.rest == "" || p.rest == `\` {
		p.fail("a %s is missing", closer)
	}
	c, width := utf8.DecodeRuneInString(p.rest)
	if c == '\\' {
		if i := strings.IndexByte(`tnr\"[]-^/'`, p.rest[1]); i >= 0 {
			c, width = rune("\t\n\r\\\"[]-^/'"[i]), 2
		} else {
			width = 2 + hexDigits[p.rest[1]]
			code, err := strconv.ParseUint(p.rest[2:min(width, len(p.rest))], 16, 32)
			if err != nil || width > len(p.rest) || code > utf8.MaxRune {
				p.fail(`unknown escape; there are \t \n \r \\ \" \[ \] \xHH \uHHHH and \UHHHHHHHH`)
			}
			c = rune(code)
		}
	}
	p.rest = p.rest[width:]
	return c
}
