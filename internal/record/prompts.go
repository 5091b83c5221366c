package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/fileio/textfile"
)

// A Line is a prompt with its settings. The prompt is the Tokens or the Messages if it has any, and otherwise the Text.
type Line struct {
	Number   int             // in its file, from 1; 0 if it is from none
	ID       json.RawMessage // any value, which its results repeat
	Text     string
	Tokens   []int32
	Messages []engine.Message
	Settings
}

// ParsePrompts reads JSON Lines, each with a "prompt" or "messages" and any of the [Settings], which replace those in base for that line.
// An error from use is given the line's number.
func ParsePrompts(text string, base Settings, use func(Line) error) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("there are no prompts in it")
	}
	return textfile.EachNumberedJSON(text, func(number int, value []byte) error {
		line, err := parseLine(value, base)
		if err != nil {
			return err
		}
		line.Number = number
		return use(line)
	})
}

func parseLine(value []byte, base Settings) (Line, error) {
	given := struct {
		ID       json.RawMessage  `json:"id"`
		Prompt   *json.RawMessage `json:"prompt"`
		Messages []message        `json:"messages"`
		Settings
	}{Settings: base}
	given.Constraint = Constraint{} // a line's own replaces the common one, of whatever kind
	if base.Think != nil {
		given.Think = new(*base.Think) // decoding writes through the pointer
	}
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.DisallowUnknownFields()
	err := decode(decoder, &given)
	if value[0] != '{' || err == nil && (given.Prompt == nil) == (given.Messages == nil) {
		return Line{}, errors.New(`each line must be an object with a "prompt" or else "messages", as in {"prompt": "Hello"}`)
	} else if err != nil {
		return Line{}, textfile.Reword(err)
	}
	l := Line{ID: orNone(given.ID), Settings: given.Settings}
	if l.JSONSchema = orNone(l.JSONSchema); l.count() == 0 {
		l.Constraint = base.Constraint
	}
	if given.Prompt != nil {
		err = l.readPrompt(*given.Prompt)
	} else {
		err = l.readMessages(given.Messages, base.System)
	}
	if err != nil {
		return l, err
	}
	return l, l.Validate()
}

// orNone makes null the same as no value, as it is for every other field.
func orNone(value json.RawMessage) json.RawMessage {
	if string(value) == "null" {
		return nil
	}
	return value
}

func (l *Line) readPrompt(prompt []byte) error {
	switch {
	case json.Unmarshal(prompt, &l.Text) == nil:
	case json.Unmarshal(prompt, &l.Tokens) != nil || len(l.Tokens) == 0 || bytes.Contains(prompt, []byte("null")):
		return errors.New(`"prompt" must be a string, or a list of one or more token ids`)
	case l.needsTemplate():
		return errors.New("token ids are the whole prompt, so " + chatFlags + " cannot go with them")
	}
	return nil
}

type message struct {
	Role    string  `json:"role"`
	Content *string `json:"content"`
}

// readMessages lets a conversation's own system message replace the one that is common to all lines.
func (l *Line) readMessages(messages []message, commonSystem string) error {
	for i, m := range messages {
		if m.Role == "developer" { // OpenAI's newer word, which few templates know
			m.Role = "system"
		}
		if !slices.Contains([]string{"system", "user", "assistant"}, m.Role) || m.Content == nil {
			return fmt.Errorf(`message %d needs a "role" of system, user or assistant, and a "content"`, i+1)
		}
		l.Messages = append(l.Messages, engine.Message{Role: m.Role, Content: *m.Content})
	}
	switch {
	case len(messages) == 0 || messages[len(messages)-1].Role != "user":
		return errors.New(`"messages" must end with one from the user`)
	case l.Raw:
		return errors.New(`"messages" need the chat template, which --raw turns off`)
	case l.Messages[0].Role != "system":
	case l.System != commonSystem && l.System != "":
		return errors.New(`give either "system" or a system message`)
	default:
		l.System = ""
	}
	return nil
}
