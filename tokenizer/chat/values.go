package chat

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/jinja"
)

// An editor is given every text that a conversation holds, with the role that wrote it, and returns what the template sees.
type editor func(role, text string) string

func unchanged(_, text string) string { return text }

// reserved are the variables that a conversation and its model set.
var reserved = []string{"messages", "tools", "add_generation_prompt", "strftime_now", "bos_token", "eos_token", "unk_token", "pad_token"}

// values returns the variables of a conversation, in the shape that Hugging Face gives to templates.
func values(h habits, messages []Message, options Options, edit editor) (map[string]any, error) {
	b := builder{habits: h, edit: edit}
	variables := map[string]any{"messages": listOf(h.arrange(messages), b.message), "tools": nil, "documents": nil}
	b.role = "system"
	if len(options.Tools) > 0 {
		variables["tools"] = listOf(options.Tools, b.json)
	}
	if h&functionsText != 0 {
		functions, _ := json.MarshalIndent(append([]json.RawMessage{}, options.Tools...), "", "  ") // b.json has checked them
		variables["functions"], variables["datetime"] = b.text(string(functions)), options.Now.Format("Jan 02 2006")
	}
	for name, value := range options.Variables {
		if slices.Contains(reserved, name) {
			return nil, fmt.Errorf("the template's variable %s cannot be set", name)
		}
		variables[name] = b.json(value)
	}
	if effort, ok := variables["reasoning_effort"]; ok && options.Variables["reasoning_strength"] == nil {
		variables["reasoning_strength"] = effort // Muse's name for it
	}
	return variables, b.err
}

func listOf[T any](items []T, convert func(T) any) *jinja.List {
	converted := make([]any, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return jinja.NewList(converted...)
}

// A builder makes template values, and keeps an error if there is one.
type builder struct {
	habits habits
	edit   editor
	role   string
	err    error
}

func (b *builder) text(s string) string { return b.edit(b.role, s) }

func (b *builder) message(m Message) any {
	b.role = m.Role
	message := new(jinja.Dict)
	message.Set("role", m.Role)
	message.Set("content", b.text(m.Content))
	for _, field := range [][2]string{
		{"name", m.Name}, {"reasoning_content", m.Reasoning}, {"thinking", m.Reasoning}, {"tool_call_id", m.CallID},
	} {
		if field[1] != "" {
			message.Set(field[0], b.text(field[1]))
		}
	}
	if len(m.Calls) > 0 {
		message.Set("tool_calls", listOf(m.Calls, b.call))
		if m.Content == "" && b.habits&nullContent != 0 {
			message.Set("content", nil)
		}
	}
	return message
}

func (b *builder) call(c Call) any {
	call, function := new(jinja.Dict), new(jinja.Dict)
	function.Set("name", b.text(c.Name))
	function.Set("arguments", b.json(c.Arguments))
	if b.habits&textArguments != 0 {
		function.Set("arguments", b.text(string(c.Arguments)))
	}
	call.Set("id", b.text(c.ID))
	call.Set("type", "function")
	call.Set("function", function)
	return call
}

func (b *builder) json(source json.RawMessage) any {
	v, err := jinja.ParseJSON(string(source), b.text)
	if err != nil {
		b.err = fmt.Errorf("a tool, a variable or a call's arguments cannot be read: %w", err)
	}
	return v
}
