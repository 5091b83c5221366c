package server

import (
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/setting/settingtest"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/sampler"
)

const (
	// toolTemplate shows all that a conversation holds.
	toolTemplate = `{{ tools | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }} {{ m.reasoning_content }}{{ m.tool_call_id }}|{{ m.content }}` +
		`{% for c in m.tool_calls %}<tool_call>{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}</tool_call>{% endfor %}` +
		`<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant |{% endif %}`
	harmonyTemplate = `{{ tools | tojson if tools }}{% for m in messages %}<|start|>{{ m.role }}{% for c in m.tool_calls %} to=functions.{{ c.function.name }}` +
		`<|channel|>commentary json<|message|>{{ c.function.arguments | tojson }}<|call|>{% else %}<|channel|>final<|message|>{{ m.content }}<|end|>{% endfor %}` +
		`{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}{# <|channel|>analysis<|message|> #}`

	museTemplate = `{{ tools | tojson if tools }}{% for m in messages %}<|start|>{{ m.role }}{% for c in (m.tool_calls or [])[:1] %} to={{ c.function.name }}` +
		`<|message|>{{ c.function.arguments | tojson }}{% else %} to=user<|message|>{{ m.content }}{% endfor %}<|eot|>` +
		`{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}{# to=self<|message|> #}`

	citySchema = `{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}`
	cityTools  = `"tools": [{"type": "function", "function": {"name": "weather", "parameters": ` + citySchema + `}}]`
	cityFormat = `"response_format": {"type": "json_schema", "json_schema": {"schema": ` + citySchema + `}}`
	oslo       = `{"city": "Oslo"}`
	callOslo   = `<tool_call>{"name": "weather", "arguments": ` + oslo + `}</tool_call>`
)

var (
	osloCall = []call{{"weather", object{"city": "Oslo"}}}
	mistral  = testmodel.Script{Template: toolTemplate + "{# [THINK] #}", Control: []string{"[THINK]", "[/THINK]"}}
	muse     = testmodel.Script{Template: museTemplate, Control: strings.Fields("<|start|> <|message|> <|eom|> <|eot|>")}
	harmony  = testmodel.Script{
		Template: harmonyTemplate, Control: strings.Fields("<|start|> <|end|> <|channel|> <|message|> <|constrain|> <|call|> <|return|>"),
	}
)

func thinker(opening string) testmodel.Script {
	return testmodel.Script{Template: toolTemplate + opening + "{# </think> #}", User: []string{"<think>", "</think>", "<tool_call>", "</tool_call>"}}
}

func chatBody(more ...string) string {
	return "{" + strings.Join(append(more, `"messages": [`+hi+"]"), ", ") + "}"
}

func TestThoughtsInEachFamilysMarkers(t *testing.T) {
	opened := thinker("{{ '<think>' if add_generation_prompt }}")
	spelled := testmodel.Script{Template: toolTemplate + "{# </think> #}"}
	gemma := testmodel.Script{Template: toolTemplate + "{# <channel|> #}", User: []string{"<|channel>", "<channel|>"}}
	const analysis, final = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant", "<|channel|>final<|message|>"
	const commentary = "<|channel|>commentary to=functions.weather <|constrain|>json<|message|>" + oslo + "<|call|>"
	const toSelf, toUser, toTool = " to=self<|message|>Hm.<|eom|><|start|>assistant", " to=user<|message|>", " to=weather<|message|>" + oslo + "<|eot|>"
	said := func(text string) outcome { return outcome{Reasoning: "Hm.", Content: text, Finish: "stop"} }
	called := outcome{Reasoning: "Hm.", Calls: osloCall, Finish: "tool_calls"}
	for name, c := range map[string]struct {
		script      testmodel.Script
		more, reply string
		want        outcome
	}{
		"opened again":            {opened, "", "<think>Hm.</think></think>\n\nYes.", said("Yes.")},
		"twice, after a blank":    {thinker(""), cityTools, "\n<think>H</think>\n<think>m.</think>" + callOslo, called},
		"never closed":            {opened, cityTools, "Hm.", said("")},
		"named in the answer":     {opened, "", "Hm.</think>Write <think> or </think>.", said("Write <think> or </think>.")},
		"spelled out":             {spelled, "", "<think>Hm.</think><thin", said("<thin")},
		"spelled out, for JSON":   {spelled, cityFormat, "<think>Hm.</think>" + oslo, said(oslo)},
		"Gemma 4":                 {gemma, cityTools, "<|channel>thought\nHm.<channel|><|channel>thought\n<channel|>Yes.", said("Yes.")},
		"Mistral, for JSON":       {mistral, cityFormat, "[THINK]Hm.[/THINK]" + oslo, said(oslo)},
		"Mistral, in mid-answer":  {mistral, "", "Ye[THINK]Hm.[/THINK]s.", said("Yes.")},
		"gpt-oss":                 {harmony, "", analysis + final + "Yes.<|return|>", said("Yes.")},
		"gpt-oss, twice":          {harmony, "", final + "Ye<|end|><|start|>assistant" + analysis + final + "s.", said("Yes.")},
		"gpt-oss, for JSON":       {harmony, cityFormat, analysis + "<|channel|>final <|constrain|>json<|message|>" + oslo, said(oslo)},
		"gpt-oss, with no call":   {harmony, cityTools, analysis + final + "Yes.", said("Yes.")},
		"gpt-oss, with a call":    {harmony, cityTools + `, "tool_choice": "required"`, analysis + commentary, called},
		"gpt-oss, cut in a label": {harmony, cityFormat + `, "max_tokens": 3`, analysis, outcome{Finish: "length"}},
		"gpt-oss, with a preamble": {harmony, cityTools, analysis + "<|channel|>commentary<|message|>I will.<|end|><|start|>assistant" + commentary,
			outcome{Reasoning: "Hm.", Content: "I will.", Calls: osloCall, Finish: "tool_calls"}},
		"gpt-oss, unasked JSON": {harmony, "", analysis + "<|channel|>final <|constrain|>JSON<|message|>" + oslo, said(oslo)},
		"Muse":                  {muse, "", toSelf + toUser + "Yes.<|eot|>", said("Yes.")},
		"Muse, at once":         {muse, "", toUser + "Yes.<|eot|>", outcome{Content: "Yes.", Finish: "stop"}},
		"Muse, to nobody":       {muse, "", toSelf + "<|message|>Yes.<|eot|>", said("Yes.")},
		"Muse, for JSON":        {muse, cityFormat, toSelf + toUser + oslo, said(oslo)},
		"Muse, with no call":    {muse, cityTools, toSelf + toUser + "Go to=day.", said("Go to=day.")},
		"Muse, with a call":     {muse, cityTools + `, "tool_choice": "required"`, toSelf + toTool, called},
		"Muse, with a preamble": {muse, cityTools, toSelf + toUser + "I will.<|eom|><|start|>assistant" + toTool,
			outcome{Reasoning: "Hm.", Content: "I will.", Calls: osloCall, Finish: "tool_calls"}},
		"ruled by a grammar": {thinker(""), `"stop": "!", "grammar": "root ::= <think> (!</think>)* </think> [a-z!]+"`, "<think>Hm.</think>yes!",
			outcome{Content: "<think>Hm.</think>yes", Finish: "stop"}},
	} {
		t.Run(name, func(t *testing.T) {
			body := chatBody(strings.TrimPrefix(c.more+`, "n": 1`, ", "))
			startScripted(t, c.script, body, c.reply).expect(body, c.want)
		})
	}
}

func TestAModelWithToolsIsToldTheResponseFormat(t *testing.T) {
	body := chatBody(cityTools, cityFormat)
	s := startScripted(t, thinker(""), body, oslo)
	assert.Regexp(t, `system \|Unless you call a function, answer with nothing but JSON .*\n\{"type":"object"`, s.prompts[0])
	s.expect(body, outcome{Content: oslo, Finish: "stop"})
}

func TestAResultInTextIsFollowedByWhatTheMaskAllows(t *testing.T) {
	s := start(t)
	const turns = `{` + cityTools + `, "messages": [` + hi + `, {"role": "tool", "content": "Wet."}], "tool_choice": `
	assert.Contains(t, show(s.tokenizer, s.promptOf(turns+`"required"}`)), "</tool_response>\nNow call the next function.<|im_end|>")
	assert.Contains(t, show(s.tokenizer, s.promptOf(turns+`"auto", `+cityFormat+"}")), "</tool_response>\nUnless you need more, give your answer now, as JSON")
	assert.Contains(t, show(s.tokenizer, s.promptOf(turns+`"auto"}`)), "</tool_response><|im_end|>")
}

func TestVerbosityIsAskedForInWords(t *testing.T) {
	s := start(t)
	prompt := func(level string) string { return show(s.tokenizer, s.promptOf(chatBody(`"verbosity": `+level))) }
	assert.Contains(t, prompt(`"low"`), "system\nBe concise.<|im_end|>")
	assert.Contains(t, prompt(`"high"`), "system\nAnswer in detail.<|im_end|>")
	assert.Equal(t, prompt("null"), prompt(`"medium"`))
}

func TestAnEffortOfNoneClosesTheThoughtsOfATemplateWithNoSwitch(t *testing.T) {
	opened := thinker("{{ '<think>' if add_generation_prompt }}")
	for name, c := range map[string]struct {
		script      testmodel.Script
		added, lead string
	}{
		"opened by the template": {opened, "</think>\n\n", ""},
		"opened by the model":    {thinker(""), "<think>\n\n</think>\n\n", ""},
		"closed by the template": {thinker("{{ '<think></think>' if add_generation_prompt }}"), "", ""},
		"never opened":           {testmodel.Script{Template: toolTemplate}, "", ""},
		"Mistral":                {mistral, "[THINK][/THINK]", ""},
		"gpt-oss":                {harmony, "<|channel|>analysis<|message|><|end|><|start|>assistant", "<|channel|>final<|message|>"},
		"Muse":                   {muse, " to=self<|message|><|eom|><|start|>assistant", " to=user<|message|>"},
	} {
		t.Run(name, func(t *testing.T) {
			body := chatBody(`"reasoning_effort": "none"`)
			s := startScripted(t, c.script, body, c.lead+"Yes.")
			assert.Equal(t, show(s.tokenizer, s.promptOf(chatBody(`"reasoning_effort": "low"`)))+c.added, s.prompts[0])
			s.expect(body, outcome{Content: "Yes.", Finish: "stop"})
			reply := s.send("POST", "/v1/messages", chatBody(`"thinking": {"type": "disabled"}`))
			assert.Contains(t, reply.body, `"content":[{"text":"Yes.","type":"text"}]`)
		})
	}
}

func TestAContinuedMessageCountsTowardsItsSchema(t *testing.T) {
	for begun, rest := range map[string]string{`{\"city\": \"Os`: `lo"}`, "Here: ": oslo} {
		body := `{"max_tokens": 20, ` + cityFormat + `, "messages": [` + hi + `, {"role": "assistant", "content": "` + begun + `"}]}`
		startScripted(t, thinker(""), body, rest).expect(body, outcome{Content: rest, Finish: "stop"})
	}
}

func TestAConversationIsRepairedOnlyAsFarAsItsTemplateNeeds(t *testing.T) {
	const turns = `{% for m in messages %}{{ raise_exception("no") if REFUSED }}{{ m.role[0] }}:{{ m.content }} {% endfor %}`
	const body = `{"messages": [{"role": "system", "content": "a"}, {"role": "system", "content": "b"}, {"role": "assistant", "content": "c"},
		{"role": "user", "content": "d"}, {"role": "system", "content": "e"}, {"role": "assistant", "content": ""}]}`
	for refused, want := range map[string]string{
		"false":                                 "s:a s:b a:c u:d s:e ",
		"m.content == 'b'":                      "s:a\n\nb a:c u:d s:e ",
		"m.role == 'system' and not loop.first": "s:a\n\nb u:... a:c u:d\n\ne ",
		"m.role == 'system'":                    "u:a\n\nb\n\n... a:c u:d\n\ne ",
	} {
		s := startScripted(t, testmodel.Script{Template: strings.Replace(turns, "REFUSED", refused, 1)}, body, "")
		assert.Equal(t, want, s.prompts[0], refused)
	}
}

func TestArgumentsThatWereCutOffKeepWhatIsWhole(t *testing.T) {
	for sent, want := range map[string]string{
		`{"a": 1}`: `{"a": 1}`, `"{\"a\": 1}"`: `{"a": 1}`, `""`: "{}", `"[1]"`: "{}", `"{"`: "{}", `"{\"a\": \"b\""`: `{"a": "b"}`,
		`"{\"a\": [1], \"b\": \"c"`: `{"a": [1]}`, `"{\"a\": 1, \"b\": 12"`: `{"a": 1}`, `"{\"a\": 1}{\"a\": 2}"`: `{"a": 1}`,
	} {
		assert.Equal(t, want, string(arguments([]byte(sent))), sent)
	}
}

func TestFieldsThatChangeNothingAndAliases(t *testing.T) {
	s := start(t, func(o *Options) { o.Path = modelFile(t, testmodel.ChatTemplate) })
	answer := func(fields string) any {
		reply := s.send("POST", "/v1/chat/completions", chatBody(`"seed": 1, "ignore_eos": false, "stop": ["a", "b", "c", "d", "e"]`, fields))
		require.Equal(t, 200, reply.StatusCode, reply.body)
		return decode[object](t, reply.body)["choices"]
	}
	plain := answer(`"n": 1`)
	assert.Equal(t, plain, answer(`"cache_prompt": true, "store": true, "prompt_cache_retention": "24h", "max_tokens": -1, "typical_p": 1.0,
		"logit_bias": [], "grammar": "", "enable_thinking": false, "stream_options": {"include_usage": true}, "mirostat": 0, "mirostat_tau": 5`))
	assert.Equal(t, plain, answer(`"prompt_cache_options": {"ttl": "30m"}, "priority": 1, "functions": [], "add_special_tokens": false`))
	assert.Equal(t, plain, answer(`"chat_template_kwargs": {"enable_thinking": false}, "reasoning_effort": "none"`))
	for name, other := range map[string]string{
		`"repeat_penalty": 0.01`:             `"repetition_penalty": 0.01`,
		`"max_tokens": 2`:                    `"n_predict": 2, "max_completion_tokens": 2`,
		`"logit_bias": {"70": 50}`:           `"logit_bias": [[70, 50], [71, false]]`,
		`"grammar": "root ::= [xy]"`:         `"guided_grammar": "root ::= [xy]"`,
		`"json_schema": {"const": 1}`:        `"response_format": {"type": "json_object", "schema": {"const": 1}}`,
		`"json_schema": {"enum": [2, true]}`: `"response_format": {"type": "json_schema", "schema": {"enum": [2, true]}}`,
	} {
		assert.Equal(t, answer(name), answer(other), other)
		assert.NotEqual(t, plain, answer(other), other)
	}
}

func TestOtherServersFormsOfToolsAndThinking(t *testing.T) {
	s := start(t, func(o *Options) {
		o.Path = modelFile(t, "{{ enable_thinking }} {{ reasoning_effort }} {{ messages[0].content }}")
	})
	for field, want := range map[string]string{
		`"think": false`: " False  Hi", `"thinking": {"type": "enabled"}`: " True  Hi", `"reasoning": {"effort": "low"}`: " True low Hi",
	} {
		assert.Equal(t, want, show(s.tokenizer, s.promptOf(chatBody(field))))
	}
	body := chatBody(strings.Replace(cityTools, `"type": "function", `, "", 1), `"tool_choice": "any"`)
	startScripted(t, thinker(""), body, callOslo).expect(body, outcome{Calls: osloCall, Finish: "tool_calls"})
}

func TestALenientServerLogsOnceWhatItIgnores(t *testing.T) {
	logged := make(chan string, 10)
	s := start(t, func(o *Options) { o.Lenient, o.Engine.Warn = true, func(line string) { logged <- line } })
	for range 2 {
		reply := s.send("POST", "/v1/chat/completions", chatBody(`"audio": {}, "tfs_z": 0.5, "tools": [{"type": "web_search"}], "max_tokens": 2`))
		assert.Contains(t, reply.body, `"completion_tokens":2`)
	}
	require.Len(t, logged, 3)
	assert.Equal(t, `"audio" is not supported, and is ignored`, <-logged)
	assert.Equal(t, 400, s.send("POST", "/v1/chat/completions", chatBody(`"audio": {}, "json_schema": {"$dynamicRef": "#a"}`)).StatusCode)
	assert.Equal(t, 400, s.send("POST", "/v1/responses", `{"input": "Hi", "previous_response_id": "a"}`).StatusCode)
}

func TestTheServersDefaultsYieldToARequest(t *testing.T) {
	s := start(t, func(o *Options) {
		o.Path = modelFile(t, "{{ a }}{{ b }}{{ enable_thinking }}{{ messages[0].content }}")
		o.MaxTokens, o.Variables = 2, map[string]json.RawMessage{"a": []byte("1"), "b": []byte("2"), "enable_thinking": []byte("false")}
		o.Sampling = func(c sampler.Config) sampler.Config {
			c.LogitBias = map[int32]float64{char('x'): 100}
			return c
		}
	})
	s.expect(chatBody(), outcome{Content: "xx", Finish: "length"})
	s.expect(chatBody(`"max_tokens": 3, "logit_bias": {"126": 100}`), outcome{Content: "yyy", Finish: "length"})
	assert.Equal(t, " 12FalseHi", show(s.tokenizer, s.promptOf(chatBody())))
	assert.Equal(t, " 13TrueHi", show(s.tokenizer, s.promptOf(chatBody(`"chat_template_kwargs": {"b": 3, "enable_thinking": true}`))))
}

// FuzzRequest checks that no body makes a route panic, or fail as if the server were at fault, and that each answer or event is JSON.
func FuzzRequest(f *testing.F) {
	s := start(f, func(o *Options) { o.Path, o.Engine.Context = modelFile(f, toolTemplate+"{# <think> #}"), 640 })
	paths, handler := strings.Fields(`/v1/chat/completions /v1/responses /v1/messages /v1/messages/count_tokens /v1/completions
		/tokenize /detokenize /apply-template`), s.routes()
	f.Add(uint8(4), `{"prompt": [[1, 5], "a"], "max_tokens": 3, "echo": true, "logprobs": 2, "n": 2, `+settingtest.JSON(settingtest.Unusual())[1:])
	f.Add(uint8(4), `{"prompt": "a", "n_predict": 3, "stream": true, "stop": ["b"], "seed": -1, "grammar": "root ::= [a-c]+"}`)
	f.Add(uint8(5), `{"content": "a<s>", "add_special": true, "with_pieces": true}`)
	f.Add(uint8(6), `{"tokens": [1, 200]}`)
	f.Add(uint8(7), chatBody(cityTools))
	f.Add(uint8(0), chatBody(cityTools, `"max_tokens": 9, "tool_choice": {"type": "function", "function": {"name": "weather"}}, "logit_bias": [[1, false]]`))
	f.Add(uint8(0), `{"max_tokens": 9, "messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{\"a\": 1, \""}}]}]}`)
	f.Add(uint8(1), `{"max_output_tokens": 9, "stream": true, "text": {"format": {"type": "json_object"}}, "input": [{"type": "reasoning", "summary": []},
		{"type": "function_call", "name": "f", "arguments": "{}"}, {"type": "function_call_output", "output": "a"}, {"role": "assistant", "content": "{"}]}`)
	f.Add(uint8(2), `{"max_tokens": 9, "system": [{"type": "text", "text": "a"}], "tools": [{"name": "f", "input_schema": {}}], "tool_choice": {"type": "any"},
		"messages": [{"role": "user", "content": [{"type": "tool_result", "content": "a", "is_error": true}, {"type": "text", "text": "b"}]}]}`)
	f.Fuzz(func(t *testing.T, path uint8, body string) {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("POST", paths[int(path)%len(paths)], strings.NewReader(body)))
		require.Less(t, w.Code, 500, w.Body.String())
		if !strings.HasPrefix(w.Header().Get("Content-Type"), "text/event-stream") {
			require.True(t, json.Valid(w.Body.Bytes()), w.Body.String())
		}
		for line := range strings.Lines(w.Body.String()) {
			if event, ok := strings.CutPrefix(line, "data: "); ok && event != "[DONE]\n" {
				require.True(t, json.Valid([]byte(event)), event)
			}
		}
	})
}
