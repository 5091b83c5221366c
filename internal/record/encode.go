package record

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/tokenizer/chat"
)

// maxTokenBytes bounds a prompt's text, for each token of the context. English takes about 4.
const maxTokenBytes = 128

// CheckLength refuses a prompt that is far too long before any time is spent on its tokens.
func CheckLength(e *engine.Engine, bytes int) error {
	if context := e.Info().Context; bytes > context*maxTokenBytes {
		return fmt.Errorf("%w: it has %d bytes, and the context has %d tokens", engine.ErrTooLong, bytes, context)
	}
	return nil
}

// Encode returns the prompt for the user's text, which follows the earlier turns. It uses the model's chat template if there
// is one, unless the settings are raw or there is nothing to say.
func (s *Settings) Encode(e *engine.Engine, earlier []engine.Message, text string) ([]int32, error) {
	if s.needsTemplate() && !e.Info().Chat {
		return nil, errors.New(chatFlags + " need a chat template, and this model has none")
	}
	if err := CheckLength(e, len(s.System)+len(text)); err != nil {
		return nil, err
	}
	if !s.needsTemplate() && (s.Raw || !e.Info().Chat || text == "") {
		return e.Encode(text)
	}
	prompt, err := s.encodeChat(e, slices.Concat(earlier, []engine.Message{{Role: "user", Content: text}}))
	return prompt, advise(err)
}

func (s *Settings) encodeChat(e *engine.Engine, messages []engine.Message) ([]int32, error) {
	if s.System != "" {
		messages = slices.Concat([]engine.Message{{Role: "system", Content: s.System}}, messages)
	}
	return e.EncodeChat(engine.Chat{Messages: messages, Think: s.Think, ReasoningEffort: s.ReasoningEffort})
}

// Encode returns the line's prompt. A text follows the earlier turns.
func (l *Line) Encode(e *engine.Engine, earlier []engine.Message) ([]int32, error) {
	switch {
	case l.Tokens != nil:
		return l.Tokens, nil
	case l.Messages == nil:
		return l.Settings.Encode(e, earlier, l.Text)
	case !e.Info().Chat:
		return nil, errors.New(`"messages" need a chat template, and this model has none; give one with --chat-template-file`)
	}
	bytes := len(l.System)
	for _, m := range l.Messages {
		bytes += len(m.Content)
	}
	if err := CheckLength(e, bytes); err != nil {
		return nil, err
	}
	return l.encodeChat(e, l.Messages)
}

// advise adds the setting that avoids an error of the template.
func advise(err error) error {
	switch {
	case errors.Is(err, chat.ErrFailed):
		return fmt.Errorf("%w; use --raw to send the prompt without it", err)
	case errors.Is(err, chat.ErrDropsMessage):
		return fmt.Errorf("%w, or use --raw", err)
	case errors.Is(err, chat.ErrNoThinkSwitch):
		return fmt.Errorf("%w; leave out --think; --reasoning-effort none needs no switch", err)
	}
	return err
}
