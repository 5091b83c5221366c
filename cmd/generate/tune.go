package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/model/tuner"
)

type tuneCommand struct {
	model         modelFlags
	budget        time.Duration
	verbose, json bool
}

func newTuneCommand() *cobra.Command {
	t := &tuneCommand{}
	cmd := &cobra.Command{
		Use:   "tune [flags]",
		Short: "Time all of a GPU's launch choices on a model, and keep the fastest for later runs",
		RunE:  t.run,
	}
	set := cmd.Flags()
	t.model.register(set)
	set.StringVar(&t.model.options.Device, "device", "cuda", "`NAME`: cuda[:N], or emu (the GPU emulator, with modelled times)")
	t.model.registerSteps(set)
	t.model.registerEngine(set)
	set.DurationVar(&t.budget, "budget", 0, "stop after `TIME`, such as 30s, with the choices that matter most (default: no limit)")
	set.BoolVarP(&t.verbose, "verbose", "v", false, "also list the choices that stay as they are")
	set.BoolVar(&t.json, "json", false, "print one JSON object")
	return cmd
}

type tuneResult struct {
	Device      string             `json:"device"`
	Modelled    bool               `json:"modelled"`
	Complete    bool               `json:"complete"`
	Choices     []tuner.Choice     `json:"choices"`
	Comparisons []tuner.Comparison `json:"comparisons"`
	Problems    []string           `json:"problems,omitempty"`
	Cache       string             `json:"cache"`
}

func (t *tuneCommand) run(cmd *cobra.Command, _ []string) error {
	o := &t.model.options
	switch {
	case o.Device == "cpu" || o.Device == "ref":
		return usagef("only a GPU, or its emulator, has launch choices to tune")
	case t.budget < 0:
		return usagef("--budget is %v; give a time such as 30s, or 0 for no limit", t.budget)
	case o.Device == "auto" || o.Device == "":
		o.Device = "cuda"
	}
	m, _, err := t.model.open(cmd)
	if err != nil {
		return err
	}
	defer m.File.Close()
	o.NoAutotune, o.Batch = true, cmp.Or(o.Batch, defaultBatch)
	in, err := m.Load(*o)
	if err != nil {
		return err
	}
	defer in.Backend.Close()
	if in.Tuner == nil {
		return fmt.Errorf("only a model that is whole on one GPU can be tuned, and here %s", in.Plan)
	}

	out := tuneResult{Device: device.Describe(in.Backend), Modelled: in.Tuner.Clock.Modelled}
	var failedWrite error
	say := func(format string, args ...any) {
		if !t.json {
			failedWrite = cmp.Or(failedWrite, printf(cmd, format+"\n", args...))
		}
	}
	say("%s", tuningHeader(out.Device, out.Modelled))
	result, err := in.Tuner.Search(cmd.Context(), t.budget, func(c tuner.Comparison) {
		out.Comparisons = append(out.Comparisons, c)
		if t.verbose || c.Chosen != c.Was {
			say("%s", comparisonLine(c))
		}
	})
	problems := tuningProblems(cmd, result)
	if err != nil {
		return err
	}
	say("%s", tuningSummary(result))
	out.Complete, out.Choices, out.Problems = result.Complete, tuner.Sorted(result.Choices), result.Problems
	if out.Cache, err = in.Tuner.Keep(); err != nil {
		return fmt.Errorf("keeping the result: %w", err)
	}
	say("Later runs take them from %s", out.Cache)
	if t.json {
		failedWrite = printJSON(cmd, out)
	}
	return cmp.Or(failedWrite, problems)
}

func tuningHeader(device string, modelled bool) string {
	unit, note := "µs", ""
	if modelled {
		unit, note = "modelled µs", modelledNote
	}
	return fmt.Sprintf("Tuning %s. A time is that of a few of the model's layers.\n%s%-32s %-23s %4s %11s  %s",
		device, note, "work", "choice", "was", unit, "other values, and their change in time; * is chosen")
}

func comparisonLine(c tuner.Comparison) string {
	var line strings.Builder
	fmt.Fprintf(&line, "%-32v %-23s %4d %11.1f", c.Class, c.Name, c.Was, c.Micros)
	for _, other := range c.Others {
		fmt.Fprintf(&line, "  %d: %+.1f%%", other.Value, 100*(other.Ratio-1))
		if other.Value == c.Chosen {
			line.WriteString("*")
		}
	}
	return line.String()
}

func tuningSummary(r tuner.Result) string {
	text := fmt.Sprintf("Values timed: %d. Choices that are not the default: %d.", r.Timed, len(r.Choices))
	if !r.Complete {
		text += " The budget ended the search."
	}
	return text
}

// tuningProblems warns of each, and returns an error if there were any.
func tuningProblems(cmd *cobra.Command, r tuner.Result) error {
	for _, problem := range r.Problems {
		warner(cmd)(problem)
	}
	if len(r.Problems) > 0 {
		return errors.New("some launch choices could not be tuned; the others are sound")
	}
	return nil
}
