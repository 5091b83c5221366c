package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

const chatPrompt = "> "

// newEditor returns a function that asks for the user's next message, and gives io.EOF when there is none.
// On a terminal it has line editing and history.
func newEditor(ctx context.Context, in io.Reader, out io.Writer) func() (string, error) {
	keyboard, isFile := in.(*os.File)
	if !isFile || !isTerminal(out) {
		lines := bufio.NewReader(in)
		return func() (string, error) {
			fmt.Fprint(out, chatPrompt)
			line, err := interruptibly(ctx, func() (string, error) { return lines.ReadString('\n') })
			if line != "" && errors.Is(err, io.EOF) {
				err = nil
			}
			return line, err
		}
	}

	fd := int(keyboard.Fd())
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{in, out}, chatPrompt)
	return func() (message string, err error) {
		usual, err := term.MakeRaw(fd) // only for now, so that Ctrl-C is a signal while the model answers
		if err != nil {
			return "", err
		}
		if width, height, err := term.GetSize(fd); err == nil && width > 0 {
			_ = terminal.SetSize(width, height) // reading reports a terminal that cannot be written to
		}
		terminal.SetBracketedPasteMode(true)
		message, err = interruptibly(ctx, func() (string, error) { return readMessage(terminal) })
		terminal.SetBracketedPasteMode(false)
		return message, cmp.Or(err, term.Restore(fd, usual))
	}
}

// readMessage reads up to a line that the user ends, so that the lines of a pasted text stay together.
func readMessage(terminal *term.Terminal) (string, error) {
	var lines []string
	for {
		line, err := terminal.ReadLine()
		if lines = append(lines, line); !errors.Is(err, term.ErrPasteIndicator) {
			return strings.Join(lines, "\n"), err
		}
	}
}
