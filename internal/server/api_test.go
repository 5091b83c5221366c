package server

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/sampler"
)

func TestAChatIsWhatTheEngineGivesWholeOrStreamed(t *testing.T) {
	s, p := start(t), hello(7)
	p.N, p.TopP, p.FrequencyPenalty = openai.Int(3), openai.Float(0.95), openai.Float(0.5)
	prompt, err := s.engine.EncodeChat(engine.Chat{Messages: []engine.Message{{Role: "user", Content: "Hello 7"}}})
	require.NoError(t, err)
	extras := []option.RequestOption{option.WithJSONSet("top_k", 30), option.WithJSONSet("min_p", 0.15)}
	for _, reply := range []*openai.ChatCompletion{s.chat(p, extras...), s.streamChat(p, extras...)} {
		require.Len(t, reply.Choices, 3)
		generated := 0
		for i, c := range reply.Choices {
			want, err := s.engine.Generate(t.Context(), engine.Request{
				Prompt: prompt, Sample: uint32(i), MaxTokens: 24, SplitReasoning: true,
				Sampling: sampler.Config{Temperature: 1, TopP: 0.95, TopK: 30, MinP: 0.15, FrequencyPenalty: 0.5, Seed: 7},
			}, nil)
			require.NoError(t, err)
			assert.Equal(t, want.Text, c.Message.Content)
			assert.Equal(t, strings.Replace(string(want.Finish), "eos", "stop", 1), c.FinishReason)
			generated += len(want.Tokens)
		}
		assert.NotEqual(t, reply.Choices[0].Message.Content, reply.Choices[1].Message.Content)
		assert.EqualValues(t, []int64{int64(len(prompt)), int64(generated)}, []int64{reply.Usage.PromptTokens, reply.Usage.CompletionTokens})
	}
	assert.EqualValues(t, "default", s.chat(p).ServiceTier)
	file, err := os.ReadFile(s.options.Path)
	require.NoError(t, err)
	assert.Contains(t, s.chat(p).RawJSON(), fmt.Sprintf(`"system_fingerprint":"lockstep-%.8x-invariant-1"`, sha256.Sum256(file)))
	quantized := start(t, func(o *Options) { o.Engine.KVType = kernels.KVQ8_0 })
	assert.Contains(t, quantized.chat(p).RawJSON(), `-invariant-1-kv-q8_0"`)

	models, err := s.client.Models.List(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "tiny", models.Data[0].ID)
}

func TestAStreamOpensEveryChoiceInOrder(t *testing.T) {
	s, p := start(t), hello(7)
	p.N = openai.Int(12) // more than the batch, so that some start late
	stream := s.client.Chat.Completions.NewStreaming(t.Context(), p)
	defer stream.Close()
	for i := range p.N.Value {
		require.True(t, stream.Next(), stream.Err())
		c := stream.Current().Choices[0]
		assert.Equal(t, []any{i, "assistant", ""}, []any{c.Index, c.Delta.Role, c.Delta.Content})
	}
}

func TestStopTextsAndReasoningStayOutOfTheContent(t *testing.T) {
	s, p := start(t), hello(1)
	p.Stop.OfString = openai.String("z")
	script := force(piece("<think>"), char('h'), piece("</think>"), char('\n'), char('y'), char('z'), char('!'))
	whole, streamed := s.chat(p, script...).Choices[0], s.streamChat(p, script...).Choices[0]
	assert.Equal(t, []string{"y", "y", "stop"}, []string{whole.Message.Content, streamed.Message.Content, whole.FinishReason})
	assert.Contains(t, whole.Message.RawJSON(), `"reasoning_content":"h"`)
}

func TestLogprobsAreTheSoftmaxOfTheLogits(t *testing.T) {
	s, p := start(t), hello(3)
	p.Logprobs, p.TopLogprobs, p.MaxCompletionTokens = openai.Bool(true), openai.Int(2), openai.Int(1)
	prompt, err := s.engine.EncodeChat(engine.Chat{Messages: []engine.Message{{Role: "user", Content: "Hello 3"}}})
	require.NoError(t, err)
	var own, best float64
	_, err = s.engine.Generate(t.Context(), engine.Request{Prompt: prompt, MaxTokens: 1, Logits: true}, func(token engine.Token) error {
		sum := 0.0
		for _, logit := range token.Logits {
			sum += math.Exp(float64(logit))
		}
		own, best = float64(token.Logits[char('q')])-math.Log(sum), float64(slices.Max(token.Logits))-math.Log(sum)
		return nil
	})
	require.NoError(t, err)

	for _, reply := range []*openai.ChatCompletion{s.chat(p, force(char('q'))...), s.streamChat(p, force(char('q'))...)} {
		scores := reply.Choices[0].Logprobs.Content
		require.Len(t, scores, 1)
		require.Len(t, scores[0].TopLogprobs, 2)
		assert.Equal(t, []int64{'q'}, scores[0].Bytes)
		assert.InDeltaSlice(t, []float64{own, best}, []float64{scores[0].Logprob, scores[0].TopLogprobs[0].Logprob}, 1e-5)
	}
	text := openai.CompletionNewParams{Model: "any", MaxTokens: openai.Int(1), Logprobs: openai.Int(0)}
	reply, err := s.client.Completions.New(t.Context(), text, append(force(char('q')), option.WithJSONSet("prompt", prompt))...)
	require.NoError(t, err)
	assert.InDeltaSlice(t, []float64{own}, reply.Choices[0].Logprobs.TokenLogprobs, 1e-5)
}

func TestTextCompletions(t *testing.T) {
	s := start(t)
	p := openai.CompletionNewParams{Model: "any", N: openai.Int(2), Echo: openai.Bool(true)}
	p.Prompt.OfArrayOfStrings = []string{"one", "two"}
	script := force(char('x'), char('y'), testmodel.EOS)
	reply, err := s.client.Completions.New(t.Context(), p, script...)
	require.NoError(t, err)
	whole, streamed := make([]string, 4), make([]string, 4)
	for _, c := range reply.Choices {
		whole[c.Index] = c.Text
	}
	stream := s.client.Completions.NewStreaming(t.Context(), p, script...)
	for stream.Next() {
		c := stream.Current().Choices[0]
		streamed[c.Index] += c.Text
	}
	require.NoError(t, stream.Err())
	assert.Equal(t, []string{"onexy", "onexy", "twoxy", "twoxy"}, whole)
	assert.Equal(t, whole, streamed)
	assert.EqualValues(t, 2*5+4*3, reply.Usage.TotalTokens, "each prompt has BOS, a space and three bytes, and counts once")
	assert.Contains(t, s.send("POST", "/v1/completions", `{"prompt": "a", "ignore_eos": true}`).body, `"completion_tokens":16`)
}

func TestTextOffsetsCountTextThatIsHeldBack(t *testing.T) {
	s := start(t)
	p := openai.CompletionNewParams{Model: "any", Logprobs: openai.Int(0)}
	p.Prompt.OfString, p.Stop.OfString = openai.String("né"), openai.String("xyz")
	reply, err := s.client.Completions.New(t.Context(), p, force(char('x'), char('y'), char(0xc3), char(0xa9), char('!'), testmodel.EOS)...)
	require.NoError(t, err)
	assert.Equal(t, "xyé!", reply.Choices[0].Text)
	assert.Equal(t, []int64{2, 3, 4, 4, 5}, reply.Choices[0].Logprobs.TextOffset)
}

func TestFormsOfARequestThatMeanTheSame(t *testing.T) {
	s := start(t)
	answer := func(path, fields string) any {
		reply := s.send("POST", "/v1"+path, `{"seed": 1, "max_tokens": 8, `+fields+"}")
		require.Equal(t, 200, reply.StatusCode, reply.body)
		return decode[object](t, reply.body)["choices"]
	}
	assert.Equal(t, answer("/completions", `"prompt": ""`), answer("/completions", `"prompt": null`))
	assert.Equal(t, answer("/completions", `"prompt": [1, 70]`), answer("/completions", `"prompt": [ [1, 70] ]`))
	after := func(said string) any {
		return answer("/chat/completions", `"logprobs": true, "messages": [{"role": "assistant", `+said+`}, {"role": "user", "content": "Hi"}]`)
	}
	want := after(`"content": "No.", "tool_calls": null, "function_call": null, "audio": null, "annotations": []`)
	assert.Equal(t, want, after(`"content": null, "refusal": "No."`))
	assert.Equal(t, want, after(`"content": [{"type": "refusal", "refusal": "No."}]`))
	assert.NotEqual(t, want, after(`"content": null`))
}

const weather = `{"type": "object", "properties": {"city": {"type": "string", "maxLength": 5}, "days": {"type": "integer", "minimum": 1, "maximum": 7}},
	"required": ["city", "days"], "additionalProperties": false}`

func assertWeather(t *testing.T, text string) {
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("weather.json", decode[any](t, weather)))
	assert.NoError(t, compiler.MustCompile("weather.json").Validate(decode[any](t, text)))
}

func TestResponseFormats(t *testing.T) {
	s, p := start(t), hello(2)
	p.MaxCompletionTokens = openai.Int(300)
	p.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{
		Name: "weather", Strict: openai.Bool(true), Schema: decode[any](t, weather),
	}}
	assertWeather(t, s.chat(p).Choices[0].Message.Content)
	assertWeather(t, s.streamChat(p).Choices[0].Message.Content)

	p.ResponseFormat = openai.ChatCompletionNewParamsResponseFormatUnion{OfJSONObject: &openai.ResponseFormatJSONObjectParam{}}
	assert.Equal(t, "{}", s.chat(p, force(char('x'), char('{'), char('}'))...).Choices[0].Message.Content)
}

func withWeather(t *testing.T, seed int) openai.ChatCompletionNewParams {
	p := hello(seed)
	p.MaxCompletionTokens, p.ParallelToolCalls = openai.Int(300), openai.Bool(false)
	p.LogitBias = map[string]int64{fmt.Sprint(piece("<think>")): -100}
	p.Tools = []openai.ChatCompletionToolUnionParam{
		openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "weather", Parameters: decode[map[string]any](t, weather)}),
	}
	return p
}

func assertOneCall(t *testing.T, reply *openai.ChatCompletion) openai.ChatCompletionMessage {
	c := reply.Choices[0]
	require.Len(t, c.Message.ToolCalls, 1)
	assert.Equal(t, []string{"tool_calls", "weather"}, []string{c.FinishReason, c.Message.ToolCalls[0].Function.Name})
	assertWeather(t, c.Message.ToolCalls[0].Function.Arguments)
	return c.Message
}

func TestToolCallsKeepToTheirSchemaAndCanBeAnswered(t *testing.T) {
	s, p := start(t), withWeather(t, 4)
	assert.Equal(t, "x", s.chat(p, force(char('x'), testmodel.EOS)...).Choices[0].Message.Content, "it need not call")

	p.ToolChoice.OfAuto = openai.String("required")
	message := assertOneCall(t, s.chat(p))
	call, streamed := message.ToolCalls[0], assertOneCall(t, s.streamChat(p)).ToolCalls[0]
	assert.Equal(t, call.ID+call.Function.Arguments, streamed.ID+streamed.Function.Arguments)

	p.Messages = append(p.Messages, message.ToParam(), openai.ToolMessage("Sunny.", call.ID))
	p.ToolChoice = openai.ToolChoiceOptionFunctionToolChoice(openai.ChatCompletionNamedToolChoiceFunctionParam{Name: "weather"})
	assert.NotEqual(t, call.ID, assertOneCall(t, s.chat(p)).ToolCalls[0].ID)
}

func TestCallsThatAControlTokenLeads(t *testing.T) {
	s := start(t, func(o *Options) {
		o.Path = modelFile(t, `{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}`+
			`<|im_start|>{{ c.function.name }}:{{ c.function.arguments | tojson }}{% endfor %}</s>{% endfor %}`)
	})
	p, script := withWeather(t, 5), force(char('x'), testmodel.TurnStart)
	assert.Equal(t, "x", assertOneCall(t, s.streamChat(p, script...)).Content)
	for _, limit := range []int64{2, 5} {
		p.MaxCompletionTokens = openai.Int(limit)
		reply := s.chat(p, script...)
		assert.Equal(t, []any{"length", limit}, []any{reply.Choices[0].FinishReason, reply.Usage.CompletionTokens})
	}
}

func TestWhatCannotBeHonouredIsRefused(t *testing.T) {
	s := start(t)
	const tool = `"tools": [{"type": "function", "function": {"name": "f"`
	for _, c := range []struct{ path, fields, param, message string }{
		{"", `"audio": {}`, "audio", "not supported"},
		{"", `"audio": {}, "tfs_z": 0.5, "stream_options": {"x": 1}`, "audio", `"audio", "stream_options.x", "tfs_z" (only 1) are not`},
		{"", `"tools": [{"type": "custom"}]`, "tools", `"tools.custom" (only functions)`},
		{"", `"max_tokens": 3, "n_predict": 4`, "max_tokens", "differ"},
		{"", `"logit_bias": [["a", 1]]`, "logit_bias", "must have pairs"},
		{"", `"grammar": "root ::= <none>"`, "grammar", "not one of the model's tokens"},
		{"", `"chat_template_kwargs": {"tools": 1}`, "messages", "tools cannot be set"},
		{"", `"continue_final_message": true, "add_generation_prompt": true`, "continue_final_message", "cannot go with"},
		{"", `"temperature": "hot"`, "temperature", "cannot be a JSON string"},
		{"", `"top_p": 7`, "top_p", "top_p is 7; it must be from 0 to 1"},
		{"", `"n": 0`, "n", "from 1 to 128"},
		{"", `"n": 120`, "n", "takes 108 at once"},
		{"", `"max_tokens": 0`, "max_tokens", "1 or more"},
		{"", `"logit_bias": {"9999": 1}`, "logit_bias", "names token 9999"},
		{"", `"stop": [""]`, "stop", "stop text is empty"},
		{"", `"top_logprobs": 2`, "top_logprobs", "needs logprobs"},
		{"", `"chat_template_kwargs": {"enable_thinking": false}`, "messages", "no switch for thinking; leave out enable_thinking"},
		{"", `"response_format": {"type": "xml"}`, "response_format", "its type must be"},
		{"", `"stream": true, "json_schema": {"$dynamicRef": "#a"}`, "json_schema", "$dynamicRef"},
		{"", `"response_format": {"type": "json_schema", "json_schema": {"schema": {"$dynamicRef": "#a"}}}`, "response_format", "$dynamicRef"},
		{"", `"regex": "("`, "regex", "refused"},
		{"", `"regex": "a", "ignore_eos": true`, "ignore_eos", "no ignore_eos"},
		{"", `"stop": [1]`, "stop", "cannot be a JSON number"},
		{"", `"verbosity": "terse"`, "verbosity", `must be "low", "medium" or "high"`},
		{"", `"messages": [{"role": "user", "text": "x"}]`, "messages", "message 0 has no content"},
		{"", `"messages": [{"role": "user", "content": [{"type": "text", "content": "x"}]}]`, "messages", `"text": ...`},
		{"", `"messages": [{"role": "assistant", "tool_calls": [{"id": "a", "type": "custom", "custom": {}}]}]`, "messages", "needs a function"},
		{"", `"tool_choice": "required"`, "tool_choice", "not in tools"},
		{"", tool + `, "strict": true, "parameters": {"type": "string"}}}]`, "tools", `of type "object"`},
		{"", tool + `, "strict": true, "parameters": {"$ref": "#/none"}}}]`, "tools", "$ref"},
		{"", `"messages": [{"role": "user", "content": [{"type": "image_url"}]}]`, "messages", "only text"},
		{"", `"messages": [{"role": "king", "content": "x"}]`, "messages", "unknown role"},
		{"", `"messages": [{"role": "user", "content": "` + strings.Repeat("x", 2000) + `"}]`, "messages", "context of 1024"},
		{"", `"x"`, "", "not JSON"},
		{"/completions", `"prompt": {}`, "prompt", "must be a string"},
		{"/completions", `"prompt": [9999]`, "prompt", "names token 9999"},
		{"/completions", `"prompt": "a", "suffix": "b"`, "suffix", "only"},
		{"/completions", `"prompt": "a", "best_of": 3`, "best_of", "use n"},
		{"/completions", `"prompt": "a", "max_tokens": 0`, "max_tokens", "1 or more"},
	} {
		if c.path == "" {
			c.fields = `"messages": [{"role": "user", "content": "Hi"}], "seed": null, ` + c.fields
		}
		reply := s.send("POST", "/v1"+cmp.Or(c.path, "/chat/completions"), "{"+c.fields+"}")
		got := decode[struct {
			Error struct{ Message, Type, Param string }
		}](t, reply.body).Error
		assert.Equal(t, []any{400, "invalid_request_error", c.param}, []any{reply.StatusCode, got.Type, got.Param}, c.message)
		assert.Contains(t, got.Message, c.message)
	}
}
