package toolcall

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/spelling"
	"github.com/lockstep/lockstep/internal/thought"
	"github.com/lockstep/lockstep/tokenizer"
	"github.com/lockstep/lockstep/tokenizer/chat"
)

// A model's syntax is found by having its template write some calls, with words in them that it would not write by itself.
const (
	probeName, probeKey, probeValue = "Zq7Name", "Zq7Key", "Zq7Value"
	oneArgument                     = `{"Zq7Key": "Zq7Value"}`

	maxFixed = 256 // bytes in each of a syntax's texts
)

var probeTool = json.RawMessage(`{"type": "function", "function": {"name": "Zq7Name", "description": "Zq7Purpose", "parameters":
	{"type": "object", "properties": {"Zq7Key": {"type": "string", "description": "A key."}}, "required": ["Zq7Key"]}}}`)

// ErrUnreadable means that a template knows tools, but that we cannot follow how it writes calls.
var ErrUnreadable = errors.New("the chat template knows tools, but its format for calls is not one that can be read")

// FormatOf returns the template's own format if it has one, and otherwise the [Taught] one, which may come with [ErrUnreadable].
func FormatOf(template *chat.Template, t *tokenizer.Tokenizer, markers *thought.Markers) (*Format, error) {
	l := &learner{template: template, tokenizer: t, markers: markers, now: time.Now()}
	prompt := l.render(nil)
	shows := strings.Contains(prompt, "Zq7Purpose")
	_, l.opening, _ = strings.Cut(prompt, "Zq7Question")
	_, l.closing, _ = strings.Cut(l.render(&chat.Message{Role: "assistant", Content: "Zq7Answer"}), "Zq7Answer")

	// Tools that the template does not show are described in text, with an example that can only be JSON.
	if own, ok := l.syntax(); ok && (shows || own.style == spelling.Style{}) {
		f := newFormat(own, t)
		f.showsTools, f.showsCalls, f.oneCall = shows, true, own.next == nil
		return f, nil
	} else if shows {
		return Taught(t), ErrUnreadable
	}
	return Taught(t), nil
}

type learner struct {
	template         *chat.Template
	tokenizer        *tokenizer.Tokenizer
	markers          *thought.Markers
	now              time.Time
	opening, closing string // what comes between a question and its answer, and after that
}

// render returns a conversation that ends with a reply, or with the opening of one. It is empty if the template fails.
func (l *learner) render(reply *chat.Message) string {
	messages := []chat.Message{{Role: "user", Content: "Zq7Question"}}
	if reply != nil {
		messages = append(messages, *reply)
	}
	text, _ := l.template.Render(messages, chat.Options{Tools: []json.RawMessage{probeTool}, NoReply: reply != nil, Now: l.now})
	return text
}

func probeCalls(arguments ...string) (calls []chat.Call) {
	for _, a := range arguments {
		calls = append(calls, chat.Call{ID: CallID, Name: probeName, Arguments: json.RawMessage(a)})
	}
	return calls
}

// reply returns what the model would write to make some calls, less any thoughts.
func (l *learner) reply(arguments ...string) string {
	_, whole, _ := strings.Cut(l.render(&chat.Message{Role: "assistant", Calls: probeCalls(arguments...)}), "Zq7Question")
	reply, found := strings.CutPrefix(l.markers.Strip(whole), strings.TrimRight(l.markers.Strip(l.opening), blanks))
	if !found {
		return ""
	}
	return strings.TrimLeft(reply, blanks)
}

func (l *learner) syntax() (s syntax, ok bool) {
	arguments, ok := l.arguments(&s.style)
	if !ok || s.style.Check() != nil {
		return s, false
	}
	one := l.around(arguments, oneArgument)
	if one == nil {
		return s, false
	}
	s.before, s.between, s.after = one[:1], one[1:2], one[2:]
	if two := l.around(arguments, oneArgument, oneArgument); two != nil && !l.ends(two[2]) {
		s.next, s.after = two[2:3], slices.Compact([]string{one[2], two[4]})
	}
	if tags := s.style.Tags; tags != nil && slices.ContainsFunc(slices.Concat(s.after, s.next), func(tail string) bool {
		return prefix(strings.TrimLeft(tail, blanks), tags.Key) != mismatch // it could be taken for another argument
	}) {
		return s, false
	}
	return s, !slices.ContainsFunc(s.texts(), func(text string) bool { // a grammar can spell only UTF-8
		return len(text) > maxFixed || l.ends(text) || !utf8.ValidString(text)
	})
}

func (l *learner) ends(text string) bool {
	return slices.ContainsFunc(special(l.tokenizer, text), l.tokenizer.IsEnd)
}

// index finds the number that some templates give each call.
var index = regexp.MustCompile(`([":])[012](["<])`)

// around returns what a reply holds before, between and after the names and arguments of its calls, or nil.
func (l *learner) around(arguments *regexp.Regexp, calls ...string) (parts []string) {
	reply := index.ReplaceAllString(l.reply(calls...), "${1}"+CallID+"${2}")
	for range calls {
		before, rest, named := strings.Cut(reply, probeName)
		at := arguments.FindStringIndex(rest)
		if !named || at == nil {
			return nil
		}
		parts, reply = append(parts, before, rest[:at[0]]), rest[at[1]:]
	}
	reply = strings.TrimSuffix(strings.TrimRight(reply, blanks), strings.Trim(l.closing, blanks))
	for _, end := range l.tokenizer.Ends() {
		reply, _, _ = strings.Cut(reply, l.tokenizer.Text(end))
	}
	return append(parts, strings.TrimRight(reply, blanks))
}

var (
	inJSON   = regexp.MustCompile(`\{\s*"Zq7Key"\s*:\s*"Zq7Value"\s*\}`)
	inQuotes = regexp.MustCompile(`\{\s*Zq7Key\s*:\s*(<\S+?>)Zq7Value(<\S+?>)\s*\}`)
)

// arguments finds their style, and returns an expression for those of oneArgument.
func (l *learner) arguments(style *spelling.Style) (_ *regexp.Regexp, ok bool) {
	one := l.reply(oneArgument)
	if inJSON.MatchString(one) {
		return inJSON, true
	} else if quotes := inQuotes.FindStringSubmatch(one); quotes != nil {
		style.Quote = quotes[1]
		return inQuotes, quotes[1] == quotes[2]
	}

	// What follows every value, up to the end of a tag, closes it. The rest of what follows the first opens the next.
	two := l.reply(`{"Zq7Key": "Zq7Value", "Zq7Later": "Zq7Other"}`)
	middle, _ := inside(two, probeKey, probeValue)
	gap, _ := inside(two, probeValue, "Zq7Later")
	_, tail, _ := strings.Cut(two, "Zq7Other")
	closer := gap[:strings.LastIndexByte(gap[:commonPrefix(gap, tail)], '>')+1]
	if middle == "" || closer == "" || !utf8.ValidString(middle[:1]) {
		return nil, false
	}
	tags := &spelling.Tags{Key: strings.TrimLeft(gap[len(closer):], blanks), KeyEnd: middle[:1], Strings: []spelling.Wrap{{Open: middle[1:], Close: closer}}}
	_, end, _ := strings.Cut(one, probeValue+closer)
	wrap := func(value, written string) (w spelling.Wrap, found bool) {
		reply := l.reply(`{"Zq7Key": ` + value + `}`)
		open, found := inside(reply, probeKey+tags.KeyEnd, written)
		_, after, _ := strings.Cut(reply, written)
		closer, ends := strings.CutSuffix(after, end)
		return spelling.Wrap{Open: open, Close: closer}, found && ends
	}
	awkward, verbatim := wrap(`"Zq7<&\"\nValue"`, "Zq7<&\"\nValue")
	if awkward != tags.Strings[0] {
		tags.Strings = append(tags.Strings, awkward)
	}
	number, _ := wrap("7197", "7197")
	tags.Others, ok = wrap("[7197]", "[7197]")
	style.Tags = tags
	arguments, err := regexp.Compile(regexp.QuoteMeta(tags.Key + probeKey + middle + probeValue + closer))
	return arguments, ok && verbatim && number == tags.Others && err == nil
}

// inside returns what lies between two words of a text.
func inside(text, first, second string) (between string, found bool) {
	_, rest, _ := strings.Cut(text, first)
	if between, _, found = strings.Cut(rest, second); !found {
		return "", false
	}
	return between, true
}

func commonPrefix(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
