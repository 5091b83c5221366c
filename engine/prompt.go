package engine

import (
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/tokenizer"
	"github.com/lockstep/lockstep/tokenizer/chat"
)

// Encode returns the prompt that makes the model continue text. It adds the BOS token if the model expects one, and
// reads the names of control tokens, such as <|im_end|>, as those tokens. Empty text starts the model from nothing.
func (e *Engine) Encode(text string) ([]int32, error) {
	t := e.model.Tokenizer
	e.warnIfUnspellable(text)
	if prompt := t.Encode(text, tokenizer.Options{AddSpecial: true, ParseControl: true}); len(prompt) > 0 {
		return prompt, nil
	}
	if bos, ok := t.BOS(); ok {
		return []int32{bos}, nil
	}
	if eos, ok := t.EOS(); ok { // to such a model, the end of one text is the start of the next
		return []int32{eos}, nil
	}
	return nil, errors.New("this model has no token with which to start from nothing; give it a prompt")
}

// Decode returns the text of tokens, as [tokenizer.Tokenizer.Decode] does. That takes them for the start of a text, so to
// keep the space before a completion's first word, decode it together with its prompt.
func (e *Engine) Decode(tokens []int32) (string, error) { return e.model.Tokenizer.Decode(tokens) }

// Message is one turn of a conversation.
type Message struct {
	Role    string // "system", "user" or "assistant"
	Content string
}

// Chat is a conversation that the model is to answer.
type Chat struct {
	Messages []Message
	// Think turns a reasoning model's thinking on or off. Nil leaves it to the template.
	Think *bool
	// ReasoningEffort, such as "low", "medium" or "high", is for a template that takes one, as gpt-oss's does. With "none",
	// any reasoning model answers without thinking. Empty leaves it to the template.
	ReasoningEffort string
}

// EncodeChat returns the prompt that the model's chat template makes of a conversation.
// A message that spells a control token stays text.
func (e *Engine) EncodeChat(c Chat) ([]int32, error) {
	template, err := e.template()
	if err != nil {
		return nil, err
	}
	messages := make([]chat.Message, len(c.Messages))
	for i, m := range c.Messages {
		e.warnIfUnspellable(m.Content)
		messages[i] = chat.Message{Role: m.Role, Content: m.Content}
	}
	if c.ReasoningEffort != "" {
		return e.encodeWithEffort(template, messages, c)
	}
	return template.Encode(messages, chat.Options{Think: c.Think})
}

func (e *Engine) warnIfUnspellable(text string) {
	if lost := e.model.Tokenizer.Unspellable(text); len(lost) > 0 {
		e.warn(fmt.Sprintf("the model has no token for %d bytes of the prompt, such as %#02x, and will not see them",
			len(lost), lost[0]))
	}
}
