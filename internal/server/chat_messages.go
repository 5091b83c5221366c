package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/internal/tokenizer/chat"
)

// messages is a conversation, read from OpenAI's form of one.
type messages []chat.Message

// A message may have more fields than these, since clients send back whatever a response held.
type message struct {
	Role, Name       string
	Content          content
	Reasoning        string
	ReasoningContent string `json:"reasoning_content"`
	CallID           string `json:"tool_call_id"`
	Calls            []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
	FunctionCall any `json:"function_call"`
	Audio        any
}

func (list *messages) UnmarshalJSON(data []byte) error {
	var given []message
	if err := json.Unmarshal(data, &given); err != nil {
		return err
	}
	for i, m := range given {
		if m.FunctionCall != nil || m.Audio != nil {
			return fmt.Errorf("message %d has a function_call or audio, which are not supported", i)
		} else if m.Role == "developer" { // OpenAI's newer word, which few templates know
			m.Role = "system"
		}
		own := chat.Message{
			Role: m.Role, Content: string(m.Content), Name: m.Name, Reasoning: cmp.Or(m.ReasoningContent, m.Reasoning), CallID: m.CallID,
		}
		for _, c := range m.Calls {
			arguments := json.RawMessage(cmp.Or(c.Function.Arguments, "{}"))
			if !json.Valid(arguments) {
				return fmt.Errorf("message %d has a call whose arguments are not JSON", i)
			}
			own.Calls = append(own.Calls, chat.Call{ID: c.ID, Name: c.Function.Name, Arguments: arguments})
		}
		*list = append(*list, own)
	}
	return nil
}

// content is a text, or a list of parts that are all text.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(c)) == nil {
		return nil
	}
	var parts []struct{ Type, Text string }
	if json.Unmarshal(data, &parts) != nil {
		return errors.New("a message's content must be a string or a list of parts")
	}
	var texts []string
	for _, part := range parts {
		if part.Type != "text" {
			return fmt.Errorf("a message has a part of type %.40q, and only text is supported", part.Type)
		}
		texts = append(texts, part.Text)
	}
	*c = content(strings.Join(texts, "\n"))
	return nil
}
