package toolcall

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/spelling"
	"github.com/lockstep/lockstep/tokenizer"
)

// A syntax is how a model writes calls. Two of them are
//
//	before name between arguments next name between arguments after
//
// Each part may be any of some texts, of which the first is the template's own. In those, blanks stand for any blanks or none,
// probeName for the name, and CallID for whatever the model makes up.
type syntax struct {
	before, between, after []string
	next                   []string // none if a turn holds only one call
	style                  spelling.Style
}

// CallID is as long and as alphanumeric as the strictest template demands of a call's id.
const CallID = "Zq7CallId"

// taught is the syntax for a model whose template has none that we can follow. Most models have met it in training.
var taught = syntax{
	before: []string{"<tool_call>\n{\"name\": \""}, between: []string{`", "arguments": `}, after: []string{"}\n</tool_call>"},
	next: []string{"}\n</tool_call>\n<tool_call>\n{\"name\": \""},
}

// variants are what models write besides what their templates do, by how the template starts a call.
var variants = map[string]syntax{
	`{"name": "`: { // Llama 3
		before:  append(product([]string{"", "<|python_tag|>"}, []string{`{"name": "`, `{"type": "function", "name": "`}), "<function="),
		between: []string{`", "parameters": `, `", "arguments": `, ">"},
		after:   []string{"</function>"},
		next:    append(product([]string{"}", "};", "},"}, []string{`{"name": "`, `{"type": "function", "name": "`}), "</function> <function="),
	},
	"to=functions.": { // gpt-oss, which may name the function on either side of the channel, and may first say what it will do
		before: product([]string{"", "<|end|><|start|>assistant "},
			[]string{"to=functions.", "<|channel|>commentary to=functions.", "<|channel|>analysis to=functions."}),
		between: product([]string{" ", " <|channel|>commentary ", " <|channel|>analysis "},
			[]string{"<|message|>", "json <|message|>", "<|constrain|> json <|message|>"}),
	},
	"to=": {before: []string{"<|eom|><|start|>assistant to="}}, // Muse, after it has said what it will do
	"":    {before: []string{">>>"}},                           // Functionary, whose prompt ends with the first >>>
}

func product(firsts, seconds []string) (all []string) {
	for _, first := range firsts {
		for _, second := range seconds {
			all = append(all, first+second)
		}
	}
	return all
}

func (s syntax) withVariants() syntax {
	more := variants[s.before[0]]
	return syntax{
		before: slices.Concat(s.before, more.before), between: slices.Concat(s.between, more.between),
		after: slices.Concat(s.after, more.after), next: slices.Concat(s.next, more.next), style: s.style,
	}
}

// A Format is how one model is shown tools and writes calls.
type Format struct {
	syntax
	showsTools, showsCalls bool // the template does
	oneCall                bool // it cannot show more in one turn

	openings                []opening
	betweens, afters, nexts []pattern
	controls                []int32 // the control tokens whose names are among all those texts
}

// An opening is a way to start the calls.
type opening struct {
	pattern
	tag      string // what it starts with, if no other text may hold that
	token    int32  // that the tag is, or -1
	anywhere bool   // it may follow text, as bare JSON may not
}

var (
	tagSyntax = `<[^<>\s"]+>|\[[A-Z_]+\]`
	firstTag  = regexp.MustCompile(`^(` + tagSyntax + `)`)
)

func newFormat(s syntax, t *tokenizer.Tokenizer) *Format {
	f := &Format{syntax: s.withVariants()}
	inJSON := strings.Contains(s.between[0], `":`)
	patterns := func(texts []string, before, after string) (all []pattern) {
		for _, text := range texts {
			all = append(all, parsePattern(before+text+after, inJSON))
		}
		return all
	}
	f.betweens, f.afters, f.nexts = patterns(f.between, "", " "), patterns(f.after, " ", ""), patterns(f.next, " ", "")
	for _, text := range f.before {
		o := opening{pattern: parsePattern(text, inJSON).trimmed(), tag: firstTag.FindString(text), token: -1}
		if strings.Contains(o.tag, probeName) || strings.Contains(o.tag, CallID) {
			o.tag = ""
		}
		if ids := special(t, o.tag); len(ids) == 1 && t.Text(ids[0]) == o.tag {
			o.token = ids[0]
		}
		o.anywhere = o.tag != "" || text != "" && text[0] != '{' && text[0] != '['
		f.openings = append(f.openings, o)
	}
	for _, id := range special(t, strings.Join(f.texts(), " ")) {
		if len(t.Piece(id)) == 0 && !t.IsEnd(id) && !slices.Contains(f.controls, id) {
			f.controls = append(f.controls, id)
		}
	}
	return f
}

// texts returns all the fixed texts of a syntax.
func (s syntax) texts() []string {
	all := slices.Concat(s.before, s.between, s.after, s.next, []string{s.style.Quote})
	if tags := s.style.Tags; tags != nil {
		for _, w := range append([]spelling.Wrap{tags.Others}, tags.Strings...) {
			all = append(all, tags.Key, tags.KeyEnd+w.Open, w.Close)
		}
	}
	return all
}

// special returns the control and user-defined tokens that a text names.
func special(t *tokenizer.Tokenizer, text string) []int32 {
	return slices.DeleteFunc(t.Encode(text, tokenizer.Options{ParseControl: true}), func(id int32) bool {
		return t.Kind(id) != tokenizer.Control && t.Kind(id) != tokenizer.UserDefined
	})
}

// Taught returns the format that any template can show, since the tools and calls are only text to it.
func Taught(t *tokenizer.Tokenizer) *Format { return newFormat(taught, t) }
