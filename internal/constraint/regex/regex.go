// Package regex parses regular expressions in the dialect of JSON Schema: ECMA-262's, over code points.
// Its functions raise a refusal for what is malformed, and for what a finite automaton cannot do.
package regex

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/constraint/automaton"
	"github.com/lockstep/lockstep/internal/constraint/refusal"
)

// MaxDepth is how deep groups may nest.
const MaxDepth = 200

// A Pattern is a parsed regular expression.
type Pattern struct {
	Body  *automaton.Expr
	ahead []lookahead // conditions on the start of the text
}

type lookahead struct {
	body    *automaton.Expr
	negated bool
}

// Parse reads a pattern.
func Parse(budget *refusal.Budget, source string) *Pattern {
	if !utf8.ValidString(source) {
		refusal.Raise("the pattern is not valid UTF-8")
	}
	p := &parser{budget: budget, source: source, rest: source}
	pattern := &Pattern{}
	p.leadingFlags()
	if strings.HasPrefix(p.rest, "^(?=") || strings.HasPrefix(p.rest, "^(?!") {
		for p.take("^"); strings.HasPrefix(p.rest, "(?=") || strings.HasPrefix(p.rest, "(?!"); {
			negated := p.rest[2] == '!'
			p.rest = p.rest[3:]
			pattern.ahead = append(pattern.ahead, lookahead{p.groupBody(), negated})
		}
		pattern.Body = automaton.Sequence(&automaton.Expr{Op: automaton.OpBegin}, p.sequence())
		if strings.HasPrefix(p.rest, "|") {
			p.fail("a pattern with a lookahead must keep its alternatives in a group")
		}
	} else {
		pattern.Body = p.choice()
	}
	if p.rest != "" {
		p.fail("this ) closes nothing")
	}
	return pattern
}

// LooksAhead reports whether there is more to the pattern than its Body.
func (p *Pattern) LooksAhead() bool { return len(p.ahead) > 0 }

// Whole returns the automaton of the texts that match from their first character to their last.
func (p *Pattern) Whole(budget *refusal.Budget) *automaton.DFA { return p.compile(budget, p.Body) }

// Anywhere returns the automaton of the texts that contain a match.
func (p *Pattern) Anywhere(budget *refusal.Budget) *automaton.DFA {
	skip := automaton.Repeat(automaton.Chars(automaton.AnyChar), 0, automaton.Unbounded)
	return p.compile(budget, automaton.Sequence(skip, p.Body, rest))
}

var rest = &automaton.Expr{Op: automaton.OpRest}

// maxSteps is the most of a budget that one automaton may take, so that one that explodes is refused quickly.
const maxSteps = 5_000_000

func (p *Pattern) compile(whole *refusal.Budget, e *automaton.Expr) *automaton.DFA {
	budget := &refusal.Budget{Left: maxSteps, Message: "it takes too much work to build the pattern's automaton; simplify it"}
	d := automaton.Compile(budget, e)
	for _, ahead := range p.ahead {
		combine := automaton.And
		if ahead.negated {
			combine = automaton.Minus
		}
		d = combine(budget, d, automaton.Compile(budget, automaton.Sequence(ahead.body, rest)))
	}
	whole.Spend(maxSteps - budget.Left)
	return d
}

// Must returns the automaton of the whole matches of a pattern that is part of the program.
func Must(source string) *automaton.DFA {
	budget := &refusal.Budget{Left: automaton.Unbounded}
	return Parse(budget, source).Whole(budget)
}

type flags struct{ foldCase, dotAll bool }

type parser struct {
	flags
	budget       *refusal.Budget
	source, rest string
	depth        int
}

func (p *parser) fail(problem string) {
	refusal.Raise("at character %d: %s", utf8.RuneCountInString(p.source[:len(p.source)-len(p.rest)])+1, problem)
}

func (p *parser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *parser) next() rune {
	if p.rest == "" {
		p.fail("the pattern ends too soon")
	}
	c, width := utf8.DecodeRuneInString(p.rest)
	p.rest = p.rest[width:]
	return c
}

func (p *parser) leadingFlags() {
	if before := p.rest; p.take("(?") && !p.setFlags(")") {
		p.rest = before
	}
}

// setFlags reads letters such as the i of (?i), if the given text follows them.
func (p *parser) setFlags(end string) bool {
	after := strings.TrimLeft(p.rest, "is")
	if !strings.HasPrefix(after, end) {
		return false
	}
	letters := p.rest[:len(p.rest)-len(after)]
	p.foldCase = p.foldCase || strings.Contains(letters, "i")
	p.dotAll = p.dotAll || strings.Contains(letters, "s")
	p.rest = after[len(end):]
	return true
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
	for p.rest != "" && p.rest[0] != '|' && p.rest[0] != ')' {
		p.budget.Spend(32)
		e := p.atom()
		if least, most, found := p.quantifier(); found {
			e = automaton.Repeat(e, least, most)
			p.take("?") // a lazy quantifier matches the same texts
		}
		parts = append(parts, e)
	}
	return automaton.Sequence(parts...)
}

func (p *parser) quantifier() (least, most int, found bool) {
	if strings.HasPrefix(p.rest, "{,") {
		p.fail(`dialects disagree about {, so write {0, or \{,`)
	}
	least, most, width, problem := Quantifier(p.rest)
	if problem != "" {
		p.fail(problem)
	}
	p.rest = p.rest[width:]
	return least, most, width > 0
}

// Quantifier reads the *, +, ?, {n}, {n,} or {n,m} that text starts with. The width is 0 if there is none.
func Quantifier(text string) (least, most, width int, problem string) {
	switch {
	case strings.HasPrefix(text, "*"):
		return 0, automaton.Unbounded, 1, ""
	case strings.HasPrefix(text, "+"):
		return 1, automaton.Unbounded, 1, ""
	case strings.HasPrefix(text, "?"):
		return 0, 1, 1, ""
	case !strings.HasPrefix(text, "{"):
		return 0, 0, 0, ""
	}
	after := strings.TrimLeft(text[1:], "0123456789,")
	low, high, comma := strings.Cut(text[1:len(text)-len(after)], ",")
	if !strings.HasPrefix(after, "}") || low == "" || strings.Contains(high, ",") {
		return 0, 0, 0, ""
	}
	if !comma {
		high = low
	}
	least, _ = strconv.Atoi(low) // digits too many for an int give the largest
	most, _ = strconv.Atoi(high)
	switch {
	case max(least, most) >= automaton.Unbounded:
		problem = "the count is too large"
	case high == "":
		most = automaton.Unbounded
	case least > most:
		problem = "the counts are out of order"
	}
	return least, most, len(text) - len(after) + 1, problem
}

func (p *parser) atom() *automaton.Expr {
	if _, _, width, _ := Quantifier(p.rest); width > 0 {
		p.fail("there is nothing to repeat")
	}
	switch {
	case p.take("("):
		return p.group()
	case p.take("^"):
		return &automaton.Expr{Op: automaton.OpBegin}
	case p.take("$"):
		return &automaton.Expr{Op: automaton.OpEnd}
	case p.take("["):
		return automaton.Chars(p.class())
	case p.take("."):
		if p.dotAll {
			return automaton.Chars(automaton.AnyChar)
		}
		return automaton.Chars(dot)
	}
	if set, found := p.namedClass(); found {
		return automaton.Chars(set)
	}
	c := p.char()
	return automaton.Chars(p.fold(automaton.NewSet(automaton.Range{Lo: c, Hi: c})))
}

func (p *parser) group() *automaton.Expr {
	outer := p.flags
	defer func() { p.flags = outer }()
	switch {
	case !p.take("?") || p.setFlags(":"):
	case p.take("<=") || p.take("<!"):
		p.fail("lookbehind is not supported")
	case p.take("=") || p.take("!"):
		p.fail("lookahead is supported only right after a ^ that starts the pattern")
	case p.take("<") || p.take("P<"):
		for p.next() != '>' { // the group's name does not matter
			continue
		}
	default:
		p.fail("this kind of group is not supported; the flags are (?i) and (?s), at the start or as (?i:...)")
	}
	return p.groupBody()
}

func (p *parser) groupBody() *automaton.Expr {
	if p.depth++; p.depth > MaxDepth {
		p.fail("groups nest more than " + strconv.Itoa(MaxDepth) + " deep")
	}
	e := p.choice()
	if !p.take(")") {
		p.fail("a ) is missing")
	}
	p.depth--
	return e
}
