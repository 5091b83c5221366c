package toolcall

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/grammar"
	"github.com/lockstep/lockstep/internal/thought"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/internal/verify/tokenizertest"
	"github.com/lockstep/lockstep/tokenizer"
	"github.com/lockstep/lockstep/tokenizer/chat"
)

// template returns a template that shows tools, and writes each call of a turn, which is f, with the given source.
func template(t testing.TB, before, call, after string) (*chat.Template, *tokenizer.Tokenizer, error) {
	metadata := testmodel.Script{Template: "{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}:{{ m.content }}" +
		"{% if m.tool_calls %}" + before + "{% for c in m.tool_calls %}{% set f = c.function %}" + call + "{% endfor %}" + after +
		"{% endif %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}"}.Metadata()
	tok := tokenizertest.New(t, metadata)
	template, err := chat.New(metadata, tok)
	return template, tok, err
}

func learn(t testing.TB, before, call, after string) (*Format, error) {
	own, tok, err := template(t, before, call, after)
	require.NoError(t, err)
	return FormatOf(own, tok, thought.Of(tok, nil))
}

const (
	jsonCall = `{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}`
	eachKey  = "{% for k, v in f.arguments.items() %}"
	asIs     = "{{ v if v is string else v | tojson }}"
)

var sources = map[string][3]string{
	"tags":    {"", "<call>" + jsonCall + "}</call> ", ""},
	"llama":   {"", strings.Replace(jsonCall, `"arguments"`, `"parameters"`, 1) + "}", ""},
	"list":    {"<s>[", jsonCall + `, "id": "{{ c.id }}"}{% if not loop.last %}, {% endif %}`, "]"},
	"harmony": {"", " to=functions.{{ f.name }}<|channel|>commentary json<|message|>{{ f.arguments | tojson }}</s>", ""},
	"gemma":   {"", "<c>{{ f.name }}{ {%- for k, v in f.arguments.items() %}{{ k }}:<q>{{ v }}<q>{% endfor %}}</c>", ""},
	"qwen":    {"", "<f={{ f.name }}>\n" + eachKey + "<p={{ k }}>\n" + asIs + "\n</p>\n{% endfor %}</f>", ""},
	"glm":     {"", "<c>{{ f.name }}" + eachKey + "<k>{{ k }}</k><v>" + asIs + "</v>{% endfor %}</c>", ""},
	"cdata": {"", `<f n="{{ f.name }}">` + eachKey + `<p n="{{ k }}">{{ "<![" + v + "]]>" if v is string and "<" in v else v }}</p>` +
		"{% endfor %}</f>", ""},
	"typed": {"", "<f={{ f.name }}>" + eachKey + `<p n="{{ k }}" s="{{ v is string }}">` + asIs + "</p>{% endfor %}</f>", ""},
}

func formatOf(t testing.TB, name string) *Format {
	source := sources[name]
	f, err := learn(t, source[0], source[1], source[2])
	require.NoError(t, err, name)
	return f
}

func function(name, parameters string) json.RawMessage {
	return fmt.Appendf(nil, `{"type": "function", "function": {"name": %q, "parameters": %s}}`, name, parameters)
}

func parseTools(t testing.TB, sources ...json.RawMessage) []Tool {
	tools, _, err := Parse(sources)
	require.NoError(t, err)
	return tools
}

func tools(t testing.TB) []Tool {
	return parseTools(t, function("add", `{"properties": {"n": {"$ref": "#/$defs/n"}, "s": {"type": ["string", "null"]}}, "required": ["n"],
		"$defs": {"n": {"type": "integer"}}}`), function("add_none", "null"))
}

func compile(t testing.TB, f *Format, c Choice) *Plan {
	p, err := f.Compile(c)
	require.NoError(t, err)
	return p
}

func (p *Plan) matches(t testing.TB, text string) bool {
	matches, err := p.Grammar.Match(text)
	require.NoError(t, err)
	return matches
}

// read returns a reply's text with each call as «name arguments, after feeding it in parts of n bytes.
func (p *Plan) read(reply string, size int) (seen string) {
	r := p.NewReader(func(p Piece) {
		seen += p.Text + p.Arguments
		if p.Name != "" {
			seen += "«" + p.Name + " "
		}
	})
	for ; reply != ""; reply = reply[min(size, len(reply)):] {
		r.Add(reply[:min(size, len(reply))])
	}
	r.Close()
	return seen
}

func TestEachKindOfFormatIsLearntEnforcedAndRead(t *testing.T) {
	const tricky, two = `{"s": "}\"</call>", "n": 1, "o": {}}`, `«add {"n": 2}`
	for name, replies := range map[string][][2]string{ // what the reader makes of each; "" if the grammar must reject it
		"tags": {
			{"a < b <cal", "a < b <cal"},
			{`So: <call>{"name": "add", "arguments": ` + tricky + `}</call> <call>{"name":"add_none","arguments":{}}</call>`, "So:«add " + tricky + "«add_none {}"},
			{`<call>{"name": "add", "arguments": {"n": "1"}}</call>`}, {`<<call>{"name": "sub", "arguments": {}}</call>`}, {"<call>"},
		},
		"llama": {
			{` {"name": "add", "parameters": {"n": 2}}`, two}, {"{\n  \"name\" : \"add\",\n  \"arguments\":{\"n\": 2}\n}", two},
			{`So <|python_tag|>{"type": "function", "name": "add", "parameters": {"n": 2}}; {"name":"add","parameters":{"n": 2}}`, "So" + two + two},
			{`<function=add>{"n": 2}</function>`, two},
			{` {"name": "Ann"}`, ` {"name": "Ann"}`}, {`x {"name": "add", "parameters": {}}`, `x {"name": "add", "parameters": {}}`},
			{`{"name": "add", "parameters": {}}`}, {`{"name": "sub", "parameters": {}}`},
		},
		"list": {
			{`Hm<s> [{"name": "add", "arguments": {"n": 2}, "id": "abcde1234"}, {"name": "add_none", "arguments": {}, "id": "1"}]`, "Hm" + two + "«add_none {}"},
			{"<s>text"},
		},
		"harmony": {
			{` to=functions.add<|channel|>commentary json<|message|>{"n": 2}`, two},
			{`<|channel|>commentary to=functions.add <|constrain|>json<|message|>{"n": 2}`, two},
			{`I will.<|end|><|start|>assistant<|channel|>analysis to=functions.add<|message|>{"n": 2}`, "I will." + two},
		},
		"gemma": {
			{"<c>add{s:<q>\"\\\n<<q>,n:2,None:[True,None,{T:'\"\\''}]}</c>", `«add {"s":"\"\\\n<","n":2,"None":[true,null,{"T":"\"'"}]}`},
			{`<c>add{n:<q>2<q>}</c>`}, {`<c>add{n:1,"n":1}</c>`},
		},
		"qwen": {
			{"<f=add>\n<p=s>\n 007\n\n</p>\n<p=n>\n2\n</p>\n</f><f=add_none>\n</f>", `«add {"s": " 007\n", "n": 2}«add_none {}`},
			{"<f=add><p=n>\n2\n</p><p=s>\nNone\n</p><p=x>\n[draft] </p>\n</p><p=y>\n['a']\n</p></f>", `«add {"n": 2, "s": null, "x": "[draft] </p>", "y": ["a"]}`},
			{"<f=add><p=s>\n[1]\n</p><p=n>\n2\n</p></f>", `«add {"s": "[1]", "n": 2}`},
			{"<f=add><p=n>\nx\n</p></f>"}, {"<f=add></f>"},
		},
		"glm":   {{`<c>add<k>n</k><v>2</v><k>x</k><v>["</v>"]</v></c><c>add_none</c>`, `«add {"n": 2, "x": ["</v>"]}«add_none {}`}},
		"cdata": {{`<f n="add"><p n="n">2</p><p n="s"><![</p>]]]></p></f>`, `«add {"n": 2, "s": "</p>]"}`}},
		"typed": {{`<f=add><p n="n" s="False">2</p><p n="s" s="True">null</p></f>`, `«add {"n": 2, "s": "null"}`}},
	} {
		p := compile(t, formatOf(t, name), Choice{Tools: tools(t)})
		for _, c := range replies {
			require.Equal(t, c[1] != "", p.matches(t, c[0]), "%s: %s", name, c[0])
			for size := 1; c[1] != "" && size <= len(c[0]); size++ {
				require.Equal(t, c[1], p.read(c[0], size), name)
			}
		}
	}
}

func TestALongStringInATagIsStreamed(t *testing.T) {
	p := compile(t, formatOf(t, "qwen"), Choice{Tools: tools(t)})
	words := strings.Repeat("word ", 20)
	assert.Equal(t, `«add {"s": "`+words, p.read("<f=add><p=s>\n"+words, 5))
}

func TestCallsAreToldFromAnAnswerInJSON(t *testing.T) {
	p := compile(t, formatOf(t, "llama"), Choice{Tools: tools(t), Answer: []byte(`{"type": "object"}`)})
	for reply, want := range map[string]string{
		`{"name": "add", "parameters": {"n": 2}}`: `«add {"n": 2}`, `{"name": "add", "parameters": {}}`: "", `{"a": "<function=add>{}"}`: "",
	} {
		require.True(t, p.matches(t, reply), reply)
		if want == "" {
			want = reply
		}
		assert.Equal(t, want, p.read(reply, 3))
	}
}

func TestFreeTextIsAllThatLacksTheTag(t *testing.T) {
	p := compile(t, formatOf(t, "tags"), Choice{Tools: tools(t)})
	rapid.Check(t, func(r *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"<", "<ca", "ll", ">", "é", " ", "\n"})).Draw(r, "parts"), "")
		require.Equal(r, !strings.Contains(text, "<call>"), p.matches(t, text))
		if p.matches(t, text) {
			require.Equal(r, text, p.read(text, 3))
		}
	})
}

func TestChoicesNarrowTheGrammar(t *testing.T) {
	format, call := formatOf(t, "tags"), `<call>{"name": "add_none", "arguments": {}}</call>`
	for want, c := range map[[4]bool]Choice{
		{true, true, true, true}:   {},
		{false, false, true, true}: {Required: true},
		{true, true, true, false}:  {Single: true},
		{false, true, true, true}:  {Answer: []byte(`{"type": "array"}`)},
	} {
		c.Tools = tools(t)
		p := compile(t, format, c)
		assert.Equal(t, want, [4]bool{p.matches(t, "hi"), p.matches(t, "[1]"), p.matches(t, call), p.matches(t, call+"\n"+call)})
	}
}

const badPattern = `{"default": 1e999, "properties": {"q": {"pattern": "(a", "maxLength": 2}}}`

func TestARefusalNamesTheSchemaThatItIsAbout(t *testing.T) {
	bad := parseTools(t, function("find", badPattern+`, "strict": true`))
	for want, c := range map[string]Choice{
		`^the parameters of find: "pattern" at "/properties/q/pattern"`: {Tools: append(tools(t), bad...), Answer: []byte("{\n}")},
		`^the response format: no JSON value`:                           {Tools: tools(t), Answer: []byte("false")},
	} {
		_, err := formatOf(t, "tags").Compile(c)
		assert.Regexp(t, want, err)
	}
}

func TestAToolThatIsNotStrictIsEnforcedAsFarAsItCanBe(t *testing.T) {
	for _, c := range []struct{ parameters, note, accept, reject string }{
		{badPattern, `part of the tool f is not enforced: "pattern" at "/properties/q/pattern"`, `{"q": "b"}`, `{"q": "abc"}`},
		{`{"properties": {"q": {"not": {"pattern": "("}, "type": "string"}}}`, "/properties/q/not/pattern", `{"q": "b"}`, `{"q": 1}`},
		{`{"properties": {"q": {"oneOf": [{"type": "string", "pattern": "("}, {"const": "b"}]}}}`, "/oneOf/0/pattern", `{"q": "b"}`, `{"q": 1}`},
		{`{"properties": {"q": 1}, "additionalProperties": false, "required": ["q"]}`, `"properties" at`, `{"q": 1}`, `{}`},
		{`{"properties": {"q": false}, "required": ["q"]}`, "the tool f is not enforced: no JSON value", `{"q": 1}`, `[]`},
	} {
		p := compile(t, formatOf(t, "tags"), Choice{Tools: append(tools(t), parseTools(t, function("f", c.parameters))...)})
		call := func(name, arguments string) bool {
			return p.matches(t, `<call>{"name": "`+name+`", "arguments": `+arguments+`}</call>`)
		}
		assert.Equal(t, []bool{true, false, false}, []bool{call("f", c.accept), call("f", c.reject), call("add", "{}")}, c.parameters)
		require.NotEmpty(t, p.Notes)
		assert.Contains(t, p.Notes[0], c.note)
	}
	tools, notes, err := Parse([]json.RawMessage{function("a b:c", `{"type": "string"}`), function("a b:c", "{}")})
	require.NoError(t, err)
	assert.Equal(t, []int{1, 2}, []int{len(tools), len(notes)})
}

func TestAFormatThatCannotBeReadIsTaughtAnother(t *testing.T) {
	for _, call := range []string{
		strings.Repeat("=", 300) + jsonCall + "}", "<f={{ f.name }}></f>", "{{ f.name }}(" + eachKey + "{{ k }}={{ v }}, {% endfor %})",
		"<f={{ f.name }}>" + eachKey + "<p={{ k }}>{{ v | replace('<', '&lt;') }}</p>{% endfor %}</f>",
	} {
		f, err := learn(t, "", call, "")
		require.ErrorIs(t, err, ErrUnreadable, call)
		assert.Equal(t, taught.before, f.before)
	}
}

func TestATemplateWithoutToolsIsShownThemAsText(t *testing.T) {
	_, tok, _ := template(t, "", "", "")
	messages, shown := Taught(tok).Show([]chat.Message{
		{Role: "user", Content: "Add."},
		{Role: "assistant", Calls: []chat.Call{{Name: "add", Arguments: []byte(`{"n":1}`)}}},
		{Role: "tool", Content: "1"}, {Role: "tool", Content: "2"},
	}, tools(t), "")
	assert.Nil(t, shown)
	require.Len(t, messages, 4)
	assert.Contains(t, messages[0].Content, `{"type":"function","function":{"name":"add_none","parameters":null}}`)
	assert.Equal(t, []chat.Message{
		{Role: "assistant", Content: "<tool_call>\n{\"name\": \"add\", \"arguments\": {\"n\":1}}\n</tool_call>"},
		{Role: "user", Content: "<tool_response>\n1\n</tool_response>\n<tool_response>\n2\n</tool_response>"},
	}, messages[2:])
}

func TestToolsAndArgumentsCannotHoldAControlToken(t *testing.T) {
	own, _, _ := template(t, "", jsonCall+"}", "")
	spelt := json.RawMessage(`{"<s>": "\u003cs>"}`)
	ids, err := own.Encode([]chat.Message{{Role: "assistant", Calls: []chat.Call{{Name: "<s>", Arguments: spelt}}}}, chat.Options{Tools: []json.RawMessage{spelt}})
	require.NoError(t, err)
	assert.NotContains(t, ids[1:], testmodel.BOS)
}

// walkSchemas mix types, so that a reader has to decide what a bare text is.
var walkSchemas = map[string]string{
	"a": `{"properties": {"s": {"type": "string", "minLength": 1, "maxLength": 6}, "m": {"type": ["string", "integer", "null"], "minimum": 5},
		"l": {"type": ["array", "string"], "items": {"enum": ["a", 1, true]}, "uniqueItems": true, "pattern": "1"}}, "required": ["m"]}`,
	"ab": `{"oneOf": [{"properties": {"k": {"const": 1}, "v": {"type": "boolean"}}}, {"properties": {"k": {"const": "1x"}, "v": {"type": "string"}}}],
		"required": ["k", "v"], "additionalProperties": {"type": ["object", "number", "string", "boolean"]}}`,
}

// walk draws a reply under a plan's masks, and reports whether it ended. Its tokens are the bytes, and scraps of the format.
func walk(t *testing.T, p *Plan, r *rand.Rand) (reply string, ended bool) {
	const end = int(testmodel.EOS)
	pieces := make([][]byte, testmodel.Vocab)
	for b := range 256 {
		pieces[int(testmodel.FirstByte)+b] = []byte{byte(b)}
	}
	pieces[testmodel.BOS] = []byte("<s>")
	scraps := len(pieces)
	for _, scrap := range append(p.format.texts(), "null", "None", "True", "1", "1x", "[", "{", "]", "}", `"`, "'", `\`, "é", `"k"`, `a",`, "m", "v", "l") {
		pieces = append(pieces, []byte(scrap), []byte(scrap[:len(scrap)/2]))
	}
	v, err := grammar.NewVocabulary(pieces, []int32{testmodel.EOS})
	require.NoError(t, err)
	m := p.Grammar.NewMatcher(v)
	for step := range 400 {
		mask, err := m.Mask()
		require.NoError(t, err, reply)
		var allowed, favoured []int
		for i, word := range mask {
			for ; word != 0; word &= word - 1 {
				id := 32*i + bits.TrailingZeros32(word)
				if allowed = append(allowed, id); id >= scraps || id == end && step > 3 {
					favoured = append(favoured, id)
				}
			}
		}
		if favoured != nil && r.IntN(5) > 0 {
			allowed = favoured
		}
		id := allowed[r.IntN(len(allowed))]
		if id == end {
			return reply, true
		}
		require.NoError(t, m.Accept(int32(id)), reply)
		reply += string(pieces[id])
	}
	return reply, false
}

// check reads a reply that the masks allowed, and has an independent validator judge its calls. It returns how many there are.
func check(t *testing.T, p *Plan, reply string, ended bool, size int) (calls int) {
	read := p.read(reply, size)
	require.Equal(t, p.read(reply, len(reply)), read, reply)
	parts := strings.Split(read, "«")
	if !ended || strings.Contains(reply, "«") {
		return 0
	} else if len(parts) == 1 {
		require.Equal(t, reply, read)
		require.False(t, p.choice.Required, reply)
	}
	for _, call := range parts[1:] {
		name, arguments, _ := strings.Cut(call, " ")
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(arguments))
		require.NoError(t, err, "%q gave %s", reply, arguments)
		require.True(t, utf8.ValidString(arguments))
		schema, err := jsonschema.UnmarshalJSON(strings.NewReader(walkSchemas[name]))
		require.NoError(t, err)
		compiler := jsonschema.NewCompiler()
		require.NoError(t, compiler.AddResource("urn:tool", schema))
		require.NoError(t, compiler.MustCompile("urn:tool").Validate(value), "%q gave %s", reply, arguments)
	}
	return len(parts) - 1
}

func walkPlan(t testing.TB, f *Format, required bool) *Plan {
	p := compile(t, f, Choice{Tools: parseTools(t, function("a", walkSchemas["a"]), function("ab", walkSchemas["ab"])), Required: required})
	require.Empty(t, p.Notes)
	return p
}

func TestWhateverTheMasksAllowIsReadAsAValidCall(t *testing.T) {
	for name := range sources {
		calls := 0
		for _, required := range []bool{true, false} {
			p := walkPlan(t, formatOf(t, name), required)
			for seed := range 15 {
				reply, ended := walk(t, p, rand.New(rand.NewPCG(uint64(seed), 1)))
				calls += check(t, p, reply, ended, 1+seed%7)
			}
		}
		assert.Greater(t, calls, 3, name)
	}
}

// A key's end is one byte, which would be a part of this character.
func TestAKeyThatEndsOutsideASCIIIsUnreadable(t *testing.T) {
	_, err := learn(t, "", strings.Replace(sources["glm"][1], "</k>", "→", 1), "")
	assert.ErrorIs(t, err, ErrUnreadable)
}

// FuzzReply checks that no text makes a reader panic, and that one that the grammar allows is read as valid calls.
func FuzzReply(f *testing.F) {
	var plans []*Plan
	for i, name := range slices.Sorted(maps.Keys(sources)) {
		plans = append(plans, walkPlan(f, formatOf(f, name), true), walkPlan(f, formatOf(f, name), false))
		f.Add(uint8(2*i), uint64(i), "<f=a><p=m>\n[}\n</p></f>")
	}
	f.Fuzz(func(t *testing.T, which uint8, seed uint64, text string) {
		p := plans[int(which)%len(plans)]
		reply, ended := walk(t, p, rand.New(rand.NewPCG(seed, 2)))
		check(t, p, reply, ended, 1+int(seed%7))
		if damaged := reply[:seed%uint64(len(reply)+1)] + text; p.matches(t, damaged) {
			check(t, p, damaged, true, 2)
		} else {
			p.read(damaged, 2)
		}
	})
}

// FuzzFormat checks that whatever format a template has is either refused, or enforced and read.
func FuzzFormat(f *testing.F) {
	for _, source := range sources {
		f.Add(source[0], source[1], source[2], uint64(1))
	}
	f.Add("\x9a", sources["cdata"][1], "", uint64(1))
	f.Fuzz(func(t *testing.T, before, call, after string, seed uint64) {
		own, tok, err := template(t, before, call, after)
		if err != nil {
			return
		}
		format, _ := FormatOf(own, tok, thought.Of(tok, nil))
		p := compile(t, format, Choice{Tools: parseTools(t, function("a", walkSchemas["a"]), function("ab", walkSchemas["ab"])), Required: true})
		if reply, ended := walk(t, p, rand.New(rand.NewPCG(seed, 3))); p.Notes == nil {
			check(t, p, reply, ended, 3)
		}
	})
}
