package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockstep/lockstep/internal/convert"
)

// offerCompletions tells shells what may follow each flag of a command: a choice, a file's name or nothing that they can guess.
func offerCompletions(cmd *cobra.Command) {
	choices := map[string][]string{
		"device":     {"auto", "cuda", "cpu", "ref", "emu"},
		"quant":      {string(convert.F16), string(convert.Q80), string(convert.Q40), string(convert.Q4KM)},
		"kv-type":    {"f16", "q8_0"},
		"gpu-layers": {"auto", "all"},
		"speculate":  {"auto", "off"},
		"random":     convert.Sizes(),
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		offer := cobra.FixedCompletions(choices[flag.Name], cobra.ShellCompDirectiveNoFileComp)
		placeholder, _ := pflag.UnquoteUsage(flag)
		if flag.Name == "model" || flag.Name == "draft" {
			offer = cobra.FixedCompletions([]string{"gguf", "zst"}, cobra.ShellCompDirectiveFilterFileExt)
		} else if slices.Contains([]string{"FILE", "PATH", "DIR"}, placeholder) {
			return // files are the shell's default
		}
		if err := cmd.RegisterFlagCompletionFunc(flag.Name, offer); err != nil {
			panic(err)
		}
	})
}

// addCompletionCommand adds cobra's command, which left alone would answer an unknown shell with its help and success.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, err := root.Find([]string{"completion"})
	if err != nil {
		panic(err)
	}
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(*cobra.Command, []string) error { return usagef("name a shell: bash, zsh, fish or powershell") }
}
