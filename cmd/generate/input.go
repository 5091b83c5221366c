package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lockstep/lockstep/internal/textfile"
)

// standardInput stands for it in place of a file's name.
const standardInput = "-"

// readBytes returns the contents of a file or of standard input, unless the user interrupts first.
func readBytes(cmd *cobra.Command, path string) ([]byte, error) {
	return interruptibly(cmd.Context(), func() ([]byte, error) {
		if path == standardInput {
			return io.ReadAll(cmd.InOrStdin())
		}
		return os.ReadFile(path)
	})
}

// readText is readBytes for text, however it was saved.
func readText(cmd *cobra.Command, path string) (string, error) {
	data, err := readBytes(cmd, path)
	if err != nil {
		return "", err
	}
	text, err := textfile.Decode(data)
	return text, inFile(path, err)
}

// readPrompt is readText without the newline that editors and echo put at the end.
func readPrompt(cmd *cobra.Command, path string) (string, error) {
	text, err := readText(cmd, path)
	return strings.TrimSuffix(text, "\n"), err
}

// inFile names the file that an error, if there is one, is about.
func inFile(path string, err error) error {
	if err == nil {
		return nil
	} else if path == standardInput {
		path = "standard input"
	}
	return fmt.Errorf("%s: %w", path, err)
}

// interruptibly waits for a read that may block for ever. If ctx ends first, it leaves the read behind.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (zero T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// isTerminal reports whether a stream is a terminal. It is a variable so that tests can pretend.
var isTerminal = func(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
