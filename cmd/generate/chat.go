package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/record"
)

// chat answers each line that the user types. Every turn sends the whole conversation, and the prefix cache makes that cheap.
func (g *generateCommand) chat(settings record.Settings) error {
	remembers := g.engine.Info().Chat && !settings.Raw
	if remembers {
		notef(g.cmd, "Type a message. /clear starts again, and Ctrl-D ends the chat.")
	} else {
		notef(g.cmd, "Type the start of a text, and the model continues it. Ctrl-D ends.")
	}
	input := bufio.NewReader(g.cmd.InOrStdin())
	var earlier []engine.Message
	for turn := uint32(0); ; turn++ {
		fmt.Fprint(g.cmd.ErrOrStderr(), "> ")
		line, err := interruptibly(g.cmd.Context(), func() (string, error) { return input.ReadString('\n') })
		if errors.Is(err, io.EOF) && line == "" {
			notef(g.cmd, "")
			return nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		switch line = strings.TrimSpace(line); line {
		case "":
			continue
		case "/clear":
			earlier = nil
			continue
		}

		job, err := g.newJob(earlier, line, settings)
		if errors.Is(err, engine.ErrTooLong) {
			notef(g.cmd, "%v, or /clear the chat", err)
			continue
		} else if err != nil {
			return err
		}
		job.Config.Sample = turn // or every answer would use the same random numbers
		answer, err := g.stream(job)
		if err != nil {
			return err
		}
		if answer.Incomplete {
			notef(g.cmd, "warning: %v", errIncomplete)
		}
		if remembers {
			earlier = append(earlier, engine.Message{Role: "user", Content: line}, engine.Message{Role: "assistant", Content: answer.Text})
		}
	}
}
