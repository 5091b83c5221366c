package server

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/record"
	"github.com/lockstep/lockstep/internal/thought"
	"github.com/lockstep/lockstep/internal/toolcall"
	"github.com/lockstep/lockstep/tokenizer"
	"github.com/lockstep/lockstep/tokenizer/chat"
)

// A chatModel is what the chat template says of the model.
type chatModel struct {
	err         error // why there is no template; then nothing else is set
	template    *chat.Template
	markers     *thought.Markers
	thinks      bool
	own, taught *toolcall.Format
}

func (s *Server) learnChat() *chatModel {
	metadata := s.engine.File().Metadata
	template, err := chat.New(metadata, s.tokenizer)
	if errors.Is(err, chat.ErrNoTemplate) {
		return &chatModel{err: refusef("messages", "%v, so use /v1/completions, or give the server a --chat-template-file", err)}
	} else if err != nil {
		s.log.Printf("only /v1/completions will work: %v", err)
		return &chatModel{err: refuseMessages(err)}
	}
	markers := thought.Of(s.tokenizer, metadata)
	m := &chatModel{template: template, markers: markers, thinks: markers.Thinks(), taught: toolcall.Taught(s.tokenizer)}
	if m.own, err = toolcall.FormatOf(template, s.tokenizer, markers); err != nil {
		s.log.Printf("%v, so the model will be asked to call tools as JSON in <tool_call> tags", err)
	}
	return m
}

// A prompt is a conversation as the template has taken it.
type prompt struct {
	tokens   []int32
	messages []chat.Message
	options  chat.Options
	tools    []toolcall.Tool
	cue      toolcall.Cue
	format   *toolcall.Format
}

func (s *Server) chatPrompt(r *chatRequest) (*prompt, error) {
	if s.chats.err != nil {
		return nil, s.chats.err
	} else if err := record.CheckLength(s.engine, r.messages.bytes()); err != nil {
		return nil, refuse("messages", err)
	}
	tools, notes, err := toolcall.Parse(r.tools)
	if err != nil {
		return nil, refuse("tools", err)
	}
	if r.budget > 0 && s.chats.thinks {
		notes = append(notes, "thinking.budget_tokens is not enforced: only max_tokens bounds the thoughts")
	}
	for _, line := range notes {
		s.note(line)
	}
	p := &prompt{options: chat.Options{Think: cmp.Or(r.think, r.mayThink), Variables: r.variables}}
	messages, err := r.lastTurn(&p.options)
	if err != nil {
		return nil, err
	}
	if r.toolChoice != "none" {
		p.tools = tools
	}
	if r.verbosity != "" && len(messages) > 0 {
		messages = toolcall.Instruct(messages, r.verbosity)
	}
	// A model that has not been told of the format would start on prose, and of what the mask leaves it would take a call.
	if len(p.tools) > 0 && r.toolChoice == "auto" && r.constraint.JSONSchema != nil {
		messages = toolcall.Instruct(messages, "Unless you call a function, answer with nothing but JSON that is valid under this schema:\n"+
			compact(r.constraint.JSONSchema))
		p.cue = toolcall.JSONCue
	} else if r.toolChoice == "required" {
		p.cue = toolcall.CallCue
	}
	if err = s.encode(p, messages); errors.Is(err, chat.ErrNoThinkSwitch) && s.canDoWithoutSwitch(r) {
		wanted := *p.options.Think
		p.options.Think = nil
		if err = s.encode(p, messages); err == nil && !wanted && !p.options.Continue && !p.options.NoReply {
			p.tokens = append(p.tokens, s.chats.markers.Skip(p.tokens)...)
		}
	}
	return p, refuseMessages(err)
}

// lastTurn decides whether the last message is continued. An assistant's is, unless the request says otherwise.
func (r *chatRequest) lastTurn(o *chat.Options) ([]chat.Message, error) {
	if len(r.messages) == 0 {
		return nil, nil
	}
	last := r.messages[len(r.messages)-1]
	opensTurn := r.opensTurn != nil && *r.opensTurn
	o.Continue = *cmp.Or(r.continues, new(last.Role == "assistant" && last.Calls == nil && !opensTurn))
	o.NoReply = r.opensTurn != nil && !opensTurn
	switch {
	case o.Continue && (opensTurn || last.Calls != nil):
		return nil, refusef("continue_final_message", "continue_final_message cannot go with add_generation_prompt, or with a last message that has calls")
	case o.Continue && r.continues == nil && last.Content+last.Reasoning == "" && len(r.messages) > 1: // it only stands for the answer
		o.Continue, o.NoReply = false, false
		return r.messages[:len(r.messages)-1], nil
	}
	return r.messages, nil
}

// canDoWithoutSwitch reports whether a request can go on with a template that has no switch for thinking. Only enable_thinking asks
// for the switch itself. A wish for no thoughts is met by closing them in the prompt.
func (s *Server) canDoWithoutSwitch(r *chatRequest) bool {
	if r.think == nil || *r.think == s.chats.thinks || !*r.think && r.mayThink != nil && !*r.mayThink {
		return true
	} else if s.options.Lenient {
		s.note(chat.ErrNoThinkSwitch.Error() + ", so enable_thinking can at most close the thoughts in the prompt")
	}
	return s.options.Lenient
}

// encode gives the template a conversation as it is. If the template refuses that, it tries each of the repairs in turn, and then all
// again with the tools and calls as plain text.
func (s *Server) encode(p *prompt, messages []chat.Message) (first error) {
	formats := []*toolcall.Format{s.chats.own}
	if len(p.tools) > 0 || slices.ContainsFunc(messages, func(m chat.Message) bool { return m.Calls != nil || m.Role == "tool" }) {
		formats = append(formats, s.chats.taught)
	}
	for _, p.format = range formats {
		p.messages, p.options.Tools = p.format.Show(messages, p.tools, p.cue)
		for step := range len(repairs) + 1 {
			if step > 0 {
				repaired := repairs[step-1](slices.Clone(p.messages))
				if reflect.DeepEqual(repaired, p.messages) {
					continue
				}
				p.messages = repaired
			}
			var err error
			if p.tokens, err = s.chats.template.Encode(p.messages, p.options); err == nil && p.format != s.chats.own {
				s.note("the chat template cannot show some tools or calls, so they are given to the model as text")
			}
			if !errors.Is(err, chat.ErrFailed) && !errors.Is(err, chat.ErrDropsMessage) || strings.Contains(err.Error(), "the limit") {
				return err
			}
			first = cmp.Or(first, err)
		}
	}
	return first
}

// resume makes the message that is continued count towards the request's schema, if it is the start of a valid value.
func (s *Server) resume(r engine.Request, p *prompt) engine.Request {
	messages, resumed := slices.Clone(p.messages), r
	begun := messages[len(messages)-1].Content
	messages[len(messages)-1].Content = ""
	resumed.Prompt, _ = s.chats.template.Encode(messages, p.options) // without one, the check fails

	// The line end keeps SentencePiece's space away from the text.
	tokens, length := s.tokenizer.Encode("\n"+begun, tokenizer.Options{}), 0
	for at := len(tokens); at > 0 && length < len(begun); at-- {
		resumed.Generated, length = tokens[at-1:], length+len(s.tokenizer.Piece(tokens[at-1]))
	}
	if r.MaxTokens > 0 {
		resumed.MaxTokens += len(resumed.Generated)
	}
	if length != len(begun) || s.engine.Check(resumed) != nil {
		return r
	}
	return resumed
}

// refuseMessages adds what a client can do about an error of the template.
func refuseMessages(err error) error {
	switch {
	case errors.Is(err, chat.ErrFailed):
		return refusef("messages", "%v; use /v1/completions to send the prompt without it", err)
	case errors.Is(err, chat.ErrDropsMessage):
		return refusef("messages", "%v, or use /v1/completions", err)
	case errors.Is(err, chat.ErrNoThinkSwitch):
		return refusef("messages", "%v; leave out enable_thinking; a reasoning_effort of none needs no switch", err)
	}
	return refuse("messages", err)
}
