// Package thought tells a reasoning model's thoughts from its answer, by the markers that the model's family puts around them.
package thought

import (
	"slices"
	"strings"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/tokenizer"
)

// A family is the models that mark their thoughts alike.
type family struct {
	open, close string
	label       string   // a line that the thoughts start with, which names their channel
	gap         string   // what the model writes on both sides of the close
	answers     []string // the headers that an answer may start with
	sign        string   // what their templates hold, if it is neither marker
}

var families = []family{
	{open: "<think>", close: "</think>", gap: "\n\n"},
	{open: "<|channel>", close: "<channel|>", label: "thought\n"}, // Gemma 4
	{open: "[THINK]", close: "[/THINK]"},                          // Mistral
	{open: "<|channel|>analysis<|message|>", close: "<|end|><|start|>assistant", answers: []string{ // gpt-oss
		"<|channel|>final<|message|>", "<|channel|>final <|constrain|>json<|message|>", "<|channel|>commentary<|message|>",
		"<|channel|>final <|constrain|>JSON<|message|>", "<|channel|>final<|constrain|>json<|message|>", "<|channel|>final json<|message|>",
	}},
	{open: " to=self<|message|>", close: "<|eom|><|start|>assistant", answers: []string{" to=user<|message|>", "<|message|>"}}, // Muse
	{open: "<seed:think>", close: "</seed:think>"},
	{open: "<mm:think>", close: "</mm:think>"},
	{open: "<|START_THINKING|>", close: "<|END_THINKING|>"},
	{open: "Here are my reasoning steps:\n", close: "[BEGIN FINAL RESPONSE]"}, // Apriel
	{answers: []string{"all\n"}, sign: ">>>all"},                              // Functionary, which only names whom it answers
}

func (f family) markers() []string {
	return slices.DeleteFunc(append([]string{f.open, f.close}, f.answers...), func(marker string) bool { return marker == "" })
}

func (f family) isIn(template string) bool {
	return slices.ContainsFunc([]string{f.open, f.close, f.sign}, func(sign string) bool { return sign != "" && strings.Contains(template, sign) })
}

// HasHeaders reports whether a model starts its thoughts and its answer each with a header, as gpt-oss does.
// Such a reply is unreadable unless it is split, since control tokens have no text.
func HasHeaders(model gguf.Metadata) bool {
	template := templateOf(model)
	return slices.ContainsFunc(families, func(f family) bool { return f.open != "" && f.answers != nil && f.isIn(template) })
}

// Markers are one model's. Where the vocabulary has a token for a tag, only that token counts, and not its name spelled out. So
// markers are matched against symbols: a token's text, with a flag before that of such a tag.
type Markers struct {
	family    // in symbols
	text      family
	tokenizer *tokenizer.Tokenizer
	expected  bool               // the template knows them, so the model may start to think by itself
	tags      map[int32]string   // their symbols
	parts     map[string][]int32 // the tokens whose symbols are part of a marker
	untag     *strings.Replacer
}

func templateOf(model gguf.Metadata) string {
	return model.Fields().String("tokenizer.chat_template", "")
}

// flag is no part of UTF-8. In the token of that byte, it is followed by a zero.
const flag, flagByte = "\xff", "\xff\x00"

// Of returns the markers of a model, which may be none. It goes by the chat template, and then by the vocabulary.
func Of(t *tokenizer.Tokenizer, model gguf.Metadata) *Markers {
	template := templateOf(model)
	var tagLike []int32
	for id := range int32(t.Size()) {
		if name := t.Text(id); len(name) > 3 && strings.ContainsAny(name[:1], "<[") && strings.ContainsAny(name[len(name)-1:], ">]") {
			tagLike = append(tagLike, id)
		}
	}
	best, bestScore := &Markers{tokenizer: t, untag: strings.NewReplacer(flagByte, flag)}, 0
	for _, f := range families {
		m, score := newMarkers(t, f, tagLike), 0
		if m.expected = f.isIn(template); m.expected {
			score = 2
		}
		if strings.HasPrefix(m.open, flag) && strings.HasPrefix(m.close, flag) {
			score++
		}
		if score > bestScore {
			best, bestScore = m, score
		}
	}
	best.parts = map[string][]int32{}
	all := strings.Join(best.markers(), flag+flag)
	for id := range int32(t.Size()) {
		if symbol := best.symbol(id); symbol != "" && strings.Contains(all, symbol) {
			best.parts[symbol] = append(best.parts[symbol], id)
		}
	}
	return best
}

func newMarkers(t *tokenizer.Tokenizer, f family, tagLike []int32) *Markers {
	m := &Markers{text: f, tokenizer: t, tags: map[int32]string{}}
	flagged, dropped := []string{}, []string{flagByte, flag}
	all := strings.Join(f.markers(), flag)
	for _, id := range tagLike {
		if name := t.Text(id); strings.Contains(all, name) && !t.IsEnd(id) {
			m.tags[id], flagged, dropped = flag+name, append(flagged, name, flag+name), append(dropped, flag+name, "")
		}
	}
	symbols := strings.NewReplacer(flagged...).Replace
	m.family, m.untag = family{open: symbols(f.open), close: symbols(f.close), label: f.label}, strings.NewReplacer(dropped...)
	for _, header := range f.answers {
		m.answers = append(m.answers, symbols(header))
	}
	return m
}

func (m *Markers) symbol(id int32) string {
	if tag, found := m.tags[id]; found {
		return tag
	} else if m.tokenizer.IsEnd(id) {
		return ""
	}
	return strings.ReplaceAll(string(m.tokenizer.Piece(id)), flag, flagByte)
}

// Thinks reports whether the model's template expects it to think.
func (m *Markers) Thinks() bool { return m.expected && m.open != "" }

// IsMarker reports whether a token by itself opens or closes thoughts.
func (m *Markers) IsMarker(id int32) bool {
	tag, found := m.tags[id]
	return found && (tag == m.open || tag == m.close)
}

// Skip returns what to add to a prompt so that the model's thoughts are over before it starts, which may be nothing.
func (m *Markers) Skip(prompt []int32) []int32 {
	s, text := m.After(prompt, false), m.text.close+m.text.gap
	switch {
	case !m.Thinks() || !s.Thinking() && !s.due:
		return nil
	case !s.Thinking():
		text = m.text.open + m.text.label + m.text.gap + text
	}
	return m.tokenizer.Encode(text, tokenizer.Options{ParseControl: true})
}

// Strip returns a text without the thoughts in it and their markers. Thoughts that are left open run to its end.
func (m *Markers) Strip(text string) string {
	if m.text.open == "" {
		return text
	}
	before, thoughts, _ := strings.Cut(text, m.text.open)
	_, after, _ := strings.Cut(thoughts, m.text.close)
	if m.answers == nil {
		before = strings.Replace(before, m.text.close, "", 1)
	}
	return before + after
}
