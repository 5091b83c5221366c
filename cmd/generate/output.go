package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
)

// show writes text that may come from a model or a file. A terminal would obey control characters in it, so there they
// are spelled out as JSON spells them. Pipes and files get every byte.
func show(w io.Writer, text string) error {
	if isTerminal(w) {
		text = defuse(text)
	}
	_, err := io.WriteString(w, text)
	return err
}

func defuse(text string) string {
	var safe strings.Builder
	for _, r := range text { // a byte of invalid UTF-8 becomes U+FFFD
		switch {
		case r == '\r': // nearly always half of a line end
		case unicode.IsControl(r) && r != '\n' && r != '\t':
			fmt.Fprintf(&safe, `\u%04x`, r)
		default:
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// notef tells the user something on standard error.
func notef(cmd *cobra.Command, format string, args ...any) {
	_ = show(cmd.ErrOrStderr(), fmt.Sprintf(format+"\n", args...)) // there is nowhere else to say it
}

// printJSON writes a value to standard output as one line.
func printJSON(cmd *cobra.Command, value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return show(cmd.OutOrStdout(), line.String())
}

// printf writes to standard output.
func printf(cmd *cobra.Command, format string, args ...any) error {
	return show(cmd.OutOrStdout(), fmt.Sprintf(format, args...))
}
