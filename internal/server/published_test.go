package server

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/internal/verify/tokenizertest"
	"github.com/lockstep/lockstep/tokenizer/chat"
)

const (
	editTool = `{"type": "function", "function": {"name": "edit_file", "description": "Edits", "parameters": {"type": "object", "properties": {
		"path": {"type": "string", "description": "Which"}, "text": {"type": "string", "description": "What"},
		"zip": {"anyOf": [{"type": "string"}, {"type": "null"}], "description": "Where"},
		"note": {"anyOf": [{"type": "string"}, {"type": "null"}], "description": "Why"},
		"count": {"type": "integer", "description": "How often"}, "force": {"type": "boolean", "description": "Whether"},
		"spans": {"type": "array", "description": "Parts", "items": {"type": "object", "required": ["to", "from"], "properties": {
			"to": {"type": "number"}, "from": {"type": "integer"}, "tags": {"type": "array", "items": {"type": "string"}}}}},
		"more": {"type": "object", "description": "Else"}}, "required": ["path", "text"]}}}`
	editArguments = `{"text": "  if a < b && c[\"k\"] > 'x' {\n\tprint(\"é\\n🙂\") }\n</tool_call>\n", "zip": "01234", "note": null, "count": -3,
		"force": true, "path": "42", "spans": [{"from": 1, "to": 2.5, "tags": ["a,b", "it's", "}"]}, {"to": 1e-07, "from": 0, "tags": []}],
		"more": {"a key": {"": null, "on": false}, "s": ""}}`
	listTool = `{"type": "function", "function": {"name": "edit", "description": "Lists", "parameters": {"type": "object", "properties": {}}}}`
)

// The templates whose own calls do not come back, and why. No unreadable one is of a family that runs here.
var (
	writeNoCalls = []string{
		"HuggingFaceTB-SmolLM3-3B", "LFM2-8B-A1B", "LFM2.5-Instruct", "Qwen3-ASR", "google-gemma-2-2b-it", "ibm-granite-granite-3.3-2B-Instruct",
		"llama-cpp-rwkv-world", "microsoft-Phi-3.5-mini-instruct",
	}
	notForChat = []string{
		"MiniMaxAI-MiniMax-Music3-tts", "Zyphra-ZONOS3-Mini-tts", "google-translategemma-4b-it", "hexgrad-Kokoro-82M-tts", "n4ze3m-tiny-voca-tts",
	}
	unreadable = []string{"CohereForAI-c4ai-command-r-plus-tool_use", "IFM-K2-Horizon", "Kimi-K3", "LFM2.5-8B-A1B", "LFM2.5-VL", "MiniMax-M3"}
)

var tagsInTemplate = regexp.MustCompile(`<\|[^<>\s]+>|<[^<>\s]+\|>|<｜[^<>｜]+｜>|\[/?[A-Z_]{3,}\]|</?(seed:|mm:)?think>|</?tool_call>|<(end|start)_of_turn>`)

// scriptFor gives a template special tokens as its model's vocabulary would, though more are control tokens, which is harder.
func scriptFor(source string) testmodel.Script {
	script := testmodel.Script{Template: source}
	for _, tag := range tagsInTemplate.FindAllString(source, -1) {
		if strings.HasSuffix(tag, "think>") || strings.HasSuffix(tag, "tool_call>") {
			script.User = append(script.User, tag)
		} else {
			script.Control = append(script.Control, tag)
		}
	}
	if strings.Contains(source, "<|return|>") {
		script.Control = append(script.Control, "<|constrain|>")
	}
	return script
}

func published(t *testing.T) map[string]string {
	folder := tokenizertest.Folder(t, "LOCKSTEP_LLAMA_MODELS", "llama.cpp's models")
	if testing.Short() {
		t.Skip("the published templates are too many for -short")
	}
	paths, _ := filepath.Glob(filepath.Join(folder, "templates", "*.jinja"))
	require.NotEmpty(t, paths)
	sources := map[string]string{}
	for _, path := range paths {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		sources[strings.TrimSuffix(filepath.Base(path), ".jinja")] = string(source)
	}
	return sources
}

var thoughtTags = regexp.MustCompile(`(?s)(<think>|<\|channel>thought\n|<\|START_THINKING\|>|Here are my reasoning steps:\n)?\s*` +
	`(</think>|<channel\|>|<\|END_THINKING\|>|</mm:think>)?\s*$`)

// asRendered returns what a template writes for some calls, from where its prompt ends, and after closing any thoughts that that opens.
func asRendered(t *testing.T, script testmodel.Script, calls []chat.Call) (reply string, err error) {
	metadata := script.Metadata()
	template, err := chat.New(metadata, tokenizertest.New(t, metadata))
	if err != nil {
		return "", err
	}
	after := func(word string, reply ...chat.Message) string {
		options := chat.Options{Tools: []json.RawMessage{[]byte(editTool), []byte(listTool)}, NoReply: reply != nil}
		text, failed := template.Render(append([]chat.Message{{Role: "user", Content: "Please edit."}}, reply...), options)
		if failed != nil {
			err = failed
		}
		return text[min(len(text), strings.LastIndex(text, word)+len(word)):]
	}
	opening, closing := after("Please edit."), after("Done.", chat.Message{Role: "assistant", Content: "Done."})
	whole := after("Please edit.", chat.Message{Role: "assistant", Calls: calls})
	reply, found := strings.CutPrefix(whole, opening)
	if tags := thoughtTags.FindStringSubmatch(opening); !found {
		reply = strings.TrimPrefix(whole, strings.TrimSuffix(opening, tags[0]))
		if tags[1] != "" && tags[2] == "" && !strings.Contains(reply, "</think>") {
			reply = map[string]string{"<think>": "</think>", "<|START_THINKING|>": "<|END_THINKING|>"}[tags[1]] + reply
		}
		if strings.HasPrefix(tags[1], "Here") {
			reply = "[BEGIN FINAL RESPONSE]" + reply
		}
	}
	return strings.TrimSuffix(strings.TrimSpace(reply), strings.TrimSpace(closing)), err
}

// editCalls returns two calls, or one if the template takes no more, and the reply that makes them.
func editCalls(t *testing.T, script testmodel.Script) (calls []chat.Call, reply string, err error) {
	calls = []chat.Call{{ID: "abc123XYZ", Name: "edit_file", Arguments: []byte(editArguments)}, {ID: "def456XYZ", Name: "edit", Arguments: []byte("{}")}}
	if reply, err = asRendered(t, script, calls); err != nil || strings.Count(reply, "edit") < 2 {
		calls = calls[:1]
		reply, err = asRendered(t, script, calls)
	}
	return calls, reply, err
}

func requireCalls(t *testing.T, script testmodel.Script, reply string, calls []chat.Call) {
	const body = `{"messages": [{"role": "user", "content": "Please edit."}], "tools": [` + editTool + ", " + listTool + "]}"
	s := startScripted(t, script, body, reply)
	want := outcome{Finish: "tool_calls"}
	for _, c := range calls {
		want.Calls = append(want.Calls, call{c.Name, decode[any](t, string(c.Arguments))})
	}
	require.Empty(t, s.logged())
	whole, streamed := s.ask(body)
	whole.Reasoning, streamed.Reasoning = strings.TrimSpace(whole.Reasoning), strings.TrimSpace(streamed.Reasoning)
	require.Equal(t, want, whole, reply)
	require.Equal(t, want, streamed, reply)
}

// A model writes calls just as its template does, and a client must get them back.
func TestEveryPublishedTemplatesCallsComeBack(t *testing.T) {
	sources, came := published(t), 0
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			script := scriptFor(source)
			calls, reply, err := editCalls(t, script)
			switch {
			case slices.Contains(notForChat, name):
				require.Error(t, err)
				return
			case slices.Contains(unreadable, name):
				require.Contains(t, strings.Join(startScripted(t, script).logged(), ""), "its format for calls is not one that can be read")
				return
			case slices.Contains(writeNoCalls, name):
				require.NoError(t, err)
				require.NotContains(t, reply, "edit_file")
				return
			}
			require.NoError(t, err)
			requireCalls(t, script, reply, calls)
			came++
		})
	}
	t.Logf("the calls of %d of %d templates come back; %d write none, %d are not for chat, and %d cannot be read",
		came, len(sources), len(writeNoCalls), len(notForChat), len(unreadable))
}

// A real vocabulary's tokens straddle the parts of a call, and its own kinds say which tags are control tokens and which end the text.
func TestCallsComeBackInRealVocabularies(t *testing.T) {
	sources := published(t)
	for name, vocabulary := range map[string]string{
		"google-gemma-4-31B-it": "gemma-4", "Qwen3.5-4B": "qwen35", "meta-llama-Llama-3.3-70B-Instruct": "llama-bpe",
		"mistralai-Mistral-Nemo-Instruct-2407": "llama-spm", // Mistral 7B writes such calls, with the spaces that SentencePiece adds
	} {
		t.Run(name, func(t *testing.T) {
			file, err := gguf.Open(filepath.Join(os.Getenv("LOCKSTEP_LLAMA_MODELS"), "ggml-vocab-"+vocabulary+".gguf"))
			require.NoError(t, err)
			defer file.Close()
			script := scriptFor(sources[name]) // it adds only the tags that the file lacks
			script.Vocabulary = file.Metadata
			calls, reply, err := editCalls(t, script)
			require.NoError(t, err)
			requireCalls(t, script, reply, calls)
		})
	}
}

// agentsChat has what other servers take, and many templates do not.
const agentsChat = `{"messages": [{"role": "system", "content": "Text0"}, {"role": "developer", "content": "Text1"},
	{"role": "assistant", "content": "Text2"}, {"role": "user", "content": "Text3"}, {"role": "user", "content": "Text4"},
	{"role": "assistant", "content": "Looking.", "reasoning_content": "Hm.", "tool_calls": [
		{"id": "toolu_01A09q90qw90lq917835lq9", "type": "function", "function": {"name": "bare", "arguments": ""}},
		{"id": "call_2", "type": "function", "function": {"name": "typed", "arguments": "{\"a\": \"Text5\", \"b\": [1, "}}]},
	{"role": "tool", "tool_call_id": "toolu_01A09q90qw90lq917835lq9", "content": "Text6"}, {"role": "tool", "tool_call_id": "call_2", "content": "Text7"},
	{"role": "system", "content": "Text8"}, {"role": "user", "content": "Text9"}],
	"tools": [{"type": "function", "function": {"name": "bare"}}, {"type": "function", "function": {"name": "typed", "parameters": {
		"$defs": {"B": {"type": "object", "properties": {"n": {"type": ["integer", "null"]}}}}, "type": "object", "properties": {
		"a": {"type": "string"}, "b": {"type": "array", "items": {"$ref": "#/$defs/B"}}, "c": {"anyOf": [{"$ref": "#/$defs/B"}, {"type": "null"}]},
		"d": {"type": ["string", "null"]}, "e": {}, "f": {"enum": [1, 2]}}}}}]}`

func TestEveryPublishedTemplateTakesAnAgentsChat(t *testing.T) {
	for name, source := range published(t) {
		if slices.Contains(notForChat, name) || slices.Contains(unreadable, name) || slices.Contains(writeNoCalls, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			script := scriptFor(source)
			script.Context = 1024
			model, err := script.Build()
			require.NoError(t, err)
			var logged []string
			s := start(t, func(o *Options) {
				o.Path, o.Engine.Warn = model.File(t), func(line string) { logged = append(logged, line) }
			})
			prompt := show(s.tokenizer, s.promptOf(agentsChat))
			for i := range 10 {
				assert.Contains(t, prompt, fmt.Sprint("Text", i))
			}
			// These fail on a tool that lacks a description or a type, so they get all tools as text.
			assert.Equal(t, regexp.MustCompile("Hermes|Cohere|Seed|glimmer").MatchString(name), logged != nil, logged)
		})
	}
}

// The replies follow the makers' descriptions of their formats.
func TestRepliesWithHeadersUnderTheirOwnTemplates(t *testing.T) {
	type format struct{ template, effort, thought, answer, preamble, call string }
	sources := published(t)
	harmony := format{
		sources["openai-gpt-oss-120b"], "Reasoning: low", "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant", "<|channel|>final<|message|>",
		"<|channel|>commentary<|message|>I will.<|end|><|start|>assistant",
		`<|channel|>commentary to=functions.edit_file <|constrain|>json<|message|>{"path":"a","text":"b"}<|call|>`,
	}
	supplied, err := os.ReadFile("../ollama/harmony.jinja")
	require.NoError(t, err)
	ollama := harmony
	ollama.template = string(supplied)
	for name, f := range map[string]format{"gpt-oss": harmony, "Ollama's": ollama, "Muse Glimmer": {
		sources["muse-glimmer"], "Reasoning strength: low", " to=self<|message|>Hm.<|eom|><|start|>assistant", " to=user<|message|>",
		" to=user<|message|>I will.<|eom|><|start|>assistant",
		" to=edit_file<|message|><atem:function_calls>\n<atem:invoke name=\"edit_file\">\n<atem:parameter name=\"path\">a</atem:parameter>\n" +
			"<atem:parameter name=\"text\">b</atem:parameter>\n</atem:invoke>\n</atem:function_calls><|eot|>",
	}} {
		t.Run(name, func(t *testing.T) {
			body := chatBody(`"reasoning_effort": "low"`, cityFormat)
			s := startScripted(t, scriptFor(f.template), body, f.thought+f.answer+oslo)
			assert.Contains(t, s.prompts[0], f.effort)
			s.expect(body, outcome{Reasoning: "Hm.", Content: oslo, Finish: "stop"})

			body = chatBody(`"tools": [` + editTool + "]")
			startScripted(t, scriptFor(f.template), body, f.thought+f.preamble+f.call).expect(body,
				outcome{Reasoning: "Hm.", Content: "I will.", Calls: []call{{"edit_file", object{"path": "a", "text": "b"}}}, Finish: "tool_calls"})
		})
	}
}
