package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

// addHelpCommand adds cobra's command, which left alone would answer an unknown topic with the main help and success.
func addHelpCommand(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	cmd, _, err := root.Find([]string{"help"})
	if err != nil {
		panic(err)
	}
	cmd.Args = func(_ *cobra.Command, topic []string) error {
		found, rest, err := root.Find(topic)
		if len(rest) > 0 {
			return fmt.Errorf("there is no command %q; see `%s --help`", rest[0], found.CommandPath())
		}
		return err
	}
}

// execute runs the command line. Cobra alone would not report that its help could not be written.
func execute(ctx context.Context, root *cobra.Command) (helpErr error) {
	stdout, render := root.OutOrStdout(), root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		var help bytes.Buffer
		cmd.SetOut(&help)
		render(cmd, args)
		_, helpErr = help.WriteTo(stdout)
	})
	if err := root.ExecuteContext(ctx); err != nil {
		return err
	}
	return helpErr
}
