package server

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/record"
	"github.com/lockstep/lockstep/internal/setting/settingtest"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/sampler"
)

func recording(t *testing.T) func(*Options) {
	return func(o *Options) { o.Record = filepath.Join(t.TempDir(), "records") }
}

func (r *running) recorded() []record.Record {
	data, err := os.ReadFile(r.options.Record)
	require.NoError(r.t, err)
	records, _, err := record.Parse(string(data))
	require.NoError(r.t, err)
	return records
}

// replayer returns a function that replays a record on an engine of its own, with other kernels.
func (r *running) replayer() func(record.Record) (difference string) {
	first := r.recorded()[0]
	e, err := engine.Open(first.Model.Path, engine.Options{Device: "ref", Batch: 1, Invariant: true, Context: first.Config.Context})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { e.Close() })
	replayer := record.NewReplayer(e)
	return func(each record.Record) string {
		difference, err := replayer.Replay(r.t.Context(), &each)
		require.NoError(r.t, err)
		return difference
	}
}

var seededRequests = map[string]string{
	"/v1/completions":      `"prompt": "Hi"`,
	"/v1/chat/completions": `"messages": [{"role": "user", "content": "Hi"}]`,
	"/v1/responses":        `"input": "Hi"`,
	"/v1/messages":         `"messages": [{"role": "user", "content": "Hi"}]`,
}

func TestEveryResponseGivesTheSeedThatRepeatsItAndNamesItsRecord(t *testing.T) {
	s := start(t, recording(t))
	for route, prompt := range seededRequests {
		for _, stream := range []bool{false, true} {
			body := fmt.Sprintf(`{%s, "stream": %v, "max_tokens": 8, "temperature": 2, "ignore_eos": true`, prompt, stream)
			answer := s.send("POST", route, body+"}").body
			seed := regexp.MustCompile(`"seed":(\d+)`).FindStringSubmatch(answer)
			require.NotNil(t, seed, answer)
			assert.Contains(t, s.send("POST", route, fmt.Sprintf(`%s, "seed": %.0f}`, body, decode[float64](t, seed[1]))).body, seed[0])

			records := s.recorded()
			first, again := records[len(records)-2], records[len(records)-1]
			assert.Equal(t, first.Tokens, again.Tokens)
			assert.Equal(t, seed[1], fmt.Sprint(first.Config.Seed))
			assert.Equal(t, route, first.Served.Route)
			assert.Regexp(t, `"id":`+string(first.ID)+`,`, answer)
			assert.NotEqual(t, first.ID, again.ID)
		}
	}
	assert.Len(t, s.recorded(), 4*len(seededRequests))
}

func TestEverySamplerSettingIsAFieldAndReplays(t *testing.T) {
	s, want := start(t, recording(t)), settingtest.Unusual()
	for route, prompt := range seededRequests {
		answer := s.send("POST", route, `{"max_tokens": 8, `+prompt+", "+settingtest.JSON(want)[1:])
		require.Equal(t, http.StatusOK, answer.StatusCode, answer.body)
	}
	replay := s.replayer()
	for _, r := range s.recorded() {
		assert.Equal(t, want, r.Config.Request(nil).Sampling)
		assert.Empty(t, replay(r))
	}
	assert.Equal(t, sampler.Defaults(), s.engine.Defaults(), "a request leaves the defaults alone")

	refused := s.send("POST", "/v1/completions", `{"prompt": "Hi", "mirostat": 2}`)
	assert.Equal(t, http.StatusBadRequest, refused.StatusCode)
	assert.Contains(t, refused.body, "there is no Mirostat")
}

func TestRecordsOfEveryKindOfCompletionReplay(t *testing.T) {
	s := start(t, recording(t))
	const chat = `"max_tokens": 12, "seed": 1, "messages": [{"role": "user", "content": "Hi"}`
	for _, request := range [][2]string{
		{"/v1/completions", `"prompt": ["a", "b"], "n": 2, "logprobs": 2, "seed": -5, "top_k": -1, "repeat_penalty": 2, "logit_bias": [[9, false]], "ignore_eos": true`},
		{"/v1/completions", `"prompt": [1, 9], "regex": "[a-z]{9}", "stop": "e", "max_tokens": -1`},
		{"/v1/chat/completions", chat + `], "grammar": "root ::= [0-9]{4}", "stream": true`},
		{"/v1/chat/completions", chat + `, {"role": "assistant", "content": "[tr"}], "json_schema": {"type": "array", "items": {"type": "boolean"}}`},
		{"/v1/messages", chat + `], "output_config": {"format": {"type": "json_object"}}`},
		{"/lab/generate", `"prompt": "a", "regex": "a[a-z]{5}", "generated": [` + fmt.Sprint(char('a')) + `]`},
	} {
		require.Equal(t, http.StatusOK, s.send("POST", request[0], "{"+request[1]+"}").StatusCode, request)
	}
	records, replay := s.recorded(), s.replayer()
	require.Len(t, records, 9)
	for i, r := range records {
		assert.NotEmpty(t, r.LogitsSHA256)
		assert.Empty(t, replay(r), i)
	}
	assert.ElementsMatch(t, []int{0, 1, 2, 3}, []int{records[0].Served.Choice, records[1].Served.Choice, records[2].Served.Choice, records[3].Served.Choice})
	assert.NotEmpty(t, records[6].Config.Generated)
}

func TestRecordsHoldTheCallsAndThoughtsThatClientsGot(t *testing.T) {
	paths, _ := filepath.Glob("testdata/chat-cases/*.json")
	if testing.Short() {
		paths = []string{"testdata/chat-cases/call-inside-thoughts.json"}
	}
	calls, thoughts := 0, 0
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		c := decode[struct {
			Template, Reply string
			Control         []string `json:"control_tokens"`
			User            []string `json:"user_tokens"`
			Request         json.RawMessage
		}](t, string(data))
		scripted := startScripted(t, testmodel.Script{Template: c.Template, Control: c.Control, User: c.User}, string(c.Request), c.Reply)
		s := start(t, func(o *Options) { *o = scripted.options }, recording(t))
		got := decode[openai.ChatCompletion](t, s.send("POST", "/v1/chat/completions", string(c.Request)).body).Choices[0].Message
		r, replay := s.recorded()[0], s.replayer()
		var want []record.Call
		for _, call := range got.ToolCalls {
			want = append(want, record.Call{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments})
		}
		assert.Equal(t, want, r.ToolCalls, path)
		assert.Equal(t, decode[outcome](t, got.RawJSON()).Reasoning, r.Reasoning, path)
		assert.Empty(t, replay(r), path)

		if changed := r; r.ToolCalls != nil {
			changed.ToolCalls = slices.Clone(r.ToolCalls)
			changed.ToolCalls[0].Arguments += " "
			if calls++; calls == 1 {
				assert.Contains(t, replay(changed), "the tool calls in it differ")
			}
		}
		if r.Reasoning != "" {
			thoughts, r.Reasoning = thoughts+1, r.Reasoning+"!"
			assert.Contains(t, replay(r), "the reasoning differs")
		}
	}
	assert.Positive(t, calls)
	assert.Positive(t, thoughts)
}

func TestACompletionWhoseClientLeftIsRecordedAsFarAsItGot(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	s := start(t, recording(t), func(o *Options) { o.Engine.Context = 100000 })
	reply, err := http.Post(s.url+"/v1/completions", "", strings.NewReader(`{"prompt": "a", "max_tokens": -1, "ignore_eos": true, "stream": true}`))
	require.NoError(t, err)
	_, err = bufio.NewReader(reply.Body).ReadString('\n')
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	s.await("the request has ended", func() bool { return s.held() == 0 })
	r, replay := s.recorded()[0], s.replayer()
	assert.Equal(t, record.FinishAborted, r.FinishReason)
	assert.Empty(t, replay(r))
	r.Tokens[len(r.Tokens)-1]++
	assert.Contains(t, replay(r), "was id")
}

func TestACallInTheTaughtFormatReplays(t *testing.T) {
	// The template has a format of its own, but refuses this conversation with tools.
	const template = `{% if tools and messages[-1].content == 'Now?' %}{{ raise_exception('no') }}{% endif %}{{ tools|tojson if tools }}` +
		`{% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}{% for c in m.tool_calls or [] %}[CALL]{{ c.function.name }}[ARGS]` +
		`{{ c.function.arguments|tojson }}{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant {% endif %}`
	const body = `{"messages": [{"role": "user", "content": "Now?"}], "tools": [{"function": {"name": "clock"}}]}`
	scripted := startScripted(t, testmodel.Script{Template: template}, body, `<tool_call>{"name": "clock", "arguments": {}}</tool_call>`)
	s := start(t, func(o *Options) { *o = scripted.options }, recording(t))
	s.send("POST", "/v1/chat/completions", body)
	r, replay := s.recorded()[0], s.replayer()
	require.True(t, r.Config.Tools.Taught)
	require.Len(t, r.ToolCalls, 1)
	assert.Empty(t, replay(r))
	r.Config.Tools.Taught = false
	assert.Contains(t, replay(r), "the tool calls in it differ")
}
