package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ardanlabs/jinja"
)

// An editor is given every text that a conversation holds, with the role that wrote it, and returns what the template sees.
type editor func(role, text string) string

func unchanged(_, text string) string { return text }

// values returns a conversation in the shape that Hugging Face gives to templates.
func values(messages []Message, tools []json.RawMessage, edit editor) (list, toolList jinja.Value, err error) {
	b := builder{edit: edit}
	list, toolList = jinja.NewList(nil), jinja.None()
	for _, m := range messages {
		list.AsList().Append(b.message(m))
	}
	if b.role = "system"; len(tools) > 0 {
		toolList = jinja.NewList(nil)
		for _, tool := range tools {
			toolList.AsList().Append(b.json(tool))
		}
	}
	return list, toolList, b.err
}

// A builder makes template values, and keeps an error if there is one.
type builder struct {
	edit editor
	role string
	err  error
}

func (b *builder) text(s string) jinja.Value { return jinja.NewString(b.edit(b.role, s)) }

func (b *builder) message(m Message) jinja.Value {
	b.role = m.Role
	message := jinja.NewDict()
	set := message.AsDict().Set
	set("role", jinja.NewString(m.Role))
	set("content", b.text(m.Content))
	for _, field := range [][2]string{{"name", m.Name}, {"reasoning_content", m.Reasoning}, {"tool_call_id", m.CallID}} {
		if field[1] != "" {
			set(field[0], b.text(field[1]))
		}
	}
	var calls []jinja.Value
	for _, c := range m.Calls {
		call, function := jinja.NewDict(), jinja.NewDict()
		function.AsDict().Set("name", b.text(c.Name))
		function.AsDict().Set("arguments", b.json(c.Arguments))
		call.AsDict().Set("id", b.text(c.ID))
		call.AsDict().Set("type", jinja.NewString("function"))
		call.AsDict().Set("function", function)
		calls = append(calls, call)
	}
	if calls != nil {
		set("tool_calls", jinja.NewList(calls))
	}
	return message
}

// json keeps the order of each object's keys, which the prompt shows.
func (b *builder) json(source json.RawMessage) jinja.Value {
	decoder := json.NewDecoder(bytes.NewReader(source))
	decoder.UseNumber()
	v, err := b.decode(decoder, 0)
	if err != nil {
		b.err = fmt.Errorf("a tool or a call's arguments cannot be read: %w", err)
	}
	return v
}

func (b *builder) decode(d *json.Decoder, depth int) (jinja.Value, error) {
	token, err := d.Token()
	switch token := token.(type) {
	case nil:
		return jinja.None(), err
	case bool:
		return jinja.NewBool(token), nil
	case string:
		return b.text(token), nil
	case json.Number:
		if n, err := token.Int64(); err == nil {
			return jinja.NewInt(n), nil
		}
		f, err := token.Float64()
		return jinja.NewFloat(f), err
	}
	if depth >= maxJSONDepth {
		return jinja.None(), errors.New("it nests too deeply")
	}
	var items []jinja.Value // an object's keys and values take turns
	for d.More() {
		item, err := b.decode(d, depth+1)
		if err != nil {
			return item, err
		}
		items = append(items, item)
	}
	if _, err := d.Token(); err != nil || token == json.Delim('[') {
		return jinja.NewList(items), err
	}
	object := jinja.NewDict()
	for i := 0; i < len(items); i += 2 {
		object.AsDict().Set(items[i].AsString(), items[i+1])
	}
	return object, nil
}
