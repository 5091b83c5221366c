package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/internal/bench/measure"
	"github.com/lockstep/lockstep/internal/model/options"
	"github.com/lockstep/lockstep/kernels/cuda"
)

type benchCommand struct {
	model                               modelFlags
	prompts, generates, depths, batches intList
	compare                             []string
	repeats                             int
	peer                                string
	json                                bool

	// Each of these takes the place of the speeds.
	tunables, constants, sampler bool
	kernels                      kernelFlags
	modelled                     bool // goes with those

	work measure.Workload // the first of the lists'
}

func newBenchCommand() *cobra.Command {
	b := &benchCommand{prompts: intList{512}, generates: intList{128}, depths: intList{0}, batches: intList{1}}
	cmd := &cobra.Command{
		Use:   "bench [flags]",
		Short: "Measure tokens per second, with llama-bench's tests",
		Long: "Measure tokens per second, with llama-bench's tests.\n\n" +
			"--pp, --tg, --depth and --batch take lists, as in --depth 0,4096. The model is loaded once for all of them.",
		RunE: b.run,
	}
	set := cmd.Flags()
	b.model.register(set)
	set.Var(&b.prompts, "pp", "read a prompt of `N` tokens; 0 leaves that test out")
	set.Var(&b.generates, "tg", "decode `N` tokens; 0 leaves that test out")
	set.Var(&b.depths, "depth", "start both tests with `N` tokens in the context")
	set.Var(&b.batches, "batch", "run `N` sequences at once, and count the tokens of all")
	set.IntVarP(&b.repeats, "repeats", "r", 5, "time each test `N` times")
	set.StringVar(&b.peer, "llama-bench", "", "run the llama-bench at `PATH` in turns with this program, and print ratios")
	set.StringSliceVar(&b.compare, "compare", nil, "on a GPU, run the tests again in each of these `MODES`: "+strings.Join(measure.Modes, ", "))
	b.kernels.register(set)
	set.BoolVar(&b.modelled, "modelled", false, "with --kernels, set the timing model's estimate for an H100 beside each time")
	set.BoolVar(&b.sampler, "sampler", false, "only time the sampler, on many kinds of row")
	set.BoolVar(&b.constants, "constants", false, "only measure the constants of the timing model on a GPU")
	b.model.options.NoSpeculation = true
	b.model.registerSpeculation(set)
	set.Lookup("speculate").Usage = "`MODE`: auto times answers of up to --tg tokens to real prompts, in turns with plain decoding"
	b.model.registerDevice(set)
	set.BoolVar(&b.model.options.Invariant, "invariant", false, "use only the arithmetic that gives the same bits everywhere")
	set.BoolVar(&b.tunables, "tunables", false, "only list the launch choices that --tune can set")
	set.BoolVar(&b.json, "json", false, "print a JSON object for each result")
	return cmd
}

// An intList is a flag of numbers between commas. As with any other number, giving the flag again replaces it.
type intList []int

func (l *intList) Type() string { return "list" }

func (l *intList) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]int(*l)), "[]"), " ", ",")
}

func (l *intList) Set(text string) error {
	*l = nil
	for word := range strings.SplitSeq(text, ",") {
		n, err := strconv.ParseInt(word, 0, strconv.IntSize)
		if err != nil {
			return errors.New("give a whole number, or several between commas")
		}
		*l = append(*l, int(n))
	}
	return nil
}

// tests pairs the lengths of prompts with those of answers, at each depth and for each batch.
func (b *benchCommand) tests() (tests []measure.Test) {
	n := max(len(b.prompts), len(b.generates))
	prompts, generates := slices.Concat(b.prompts, make(intList, n)), slices.Concat(b.generates, make(intList, n))
	for _, batch := range b.batches {
		for _, depth := range b.depths {
			for i := range n {
				if w := (measure.Workload{Prompt: prompts[i], Generate: generates[i], Depth: depth}); w.Prompt+w.Generate > 0 {
					tests = append(tests, measure.Test{Workload: w, Batch: max(batch, 1)})
				}
			}
		}
	}
	return tests
}

func (b *benchCommand) check() error {
	lengths, most := slices.Concat(b.prompts, b.generates, b.depths), slices.Max(b.batches)
	unknown := slices.IndexFunc(b.compare, func(mode string) bool { return !slices.Contains(measure.Modes, mode) })
	switch {
	case slices.Min(lengths) < 0 || slices.Max(lengths) > options.MaxContext/2:
		return usagef("--pp, --tg and --depth must each be from 0 to %d", options.MaxContext/2)
	case slices.Min(b.batches) < 0 || most > options.MaxBatch:
		return usagef("--batch must be from 1 to %d", options.MaxBatch)
	case len(b.tests()) == 0 || b.repeats < 1:
		return usagef("there is nothing to measure: --repeats, and --pp or --tg, must be 1 or more")
	case b.peer != "" && slices.Min(b.batches) > 1:
		return usagef("llama-bench runs one sequence, so it cannot be compared with --batch %d", most)
	case b.peer != "" && b.model.name == "":
		return usagef("llama-bench needs a file: give -m FILE")
	case unknown >= 0:
		return usagef("--compare has no mode %q; choose from %s", b.compare[unknown], strings.Join(measure.Modes, ", "))
	case b.kernels.on && (len(b.tests()) > 1 || b.compare != nil):
		return usagef("--kernels takes no lists, and no --compare")
	case b.modelled && (!b.kernels.on || b.kernels.ggml != ""):
		return usagef("--modelled needs --kernels, and no --ggml")
	}
	if err := b.checkKernels(); err != nil {
		return err
	}
	if err := cuda.CheckTuning(b.model.options.Tuning); err != nil {
		return usageError{err}
	}
	return nil
}

func (b *benchCommand) run(cmd *cobra.Command, _ []string) error {
	if err := b.check(); err != nil {
		return err
	}
	first := b.tests()[0]
	b.work, b.model.options.Batch = first.Workload, first.Batch
	if o := &b.model.options; !cmd.Flags().Changed("speculate") && (o.Draft != "" || o.DraftMax != 0 || o.DraftFixed != 0) {
		o.NoSpeculation = false
	}
	if at := slices.IndexFunc(placementFlags, cmd.Flags().Changed); at >= 0 && (b.constants || b.sampler || b.tunables || b.kernels.on) {
		return usagef("--%s splits a whole model, and this runs on one device", placementFlags[at])
	}
	switch {
	case !b.model.options.NoSpeculation:
		return b.runSpeculation(cmd)
	case b.constants:
		return b.runConstants(cmd)
	case b.sampler:
		return b.runSampler(cmd)
	case b.tunables:
		return printTunables(cmd, b.json)
	case b.kernels.on:
		return b.runKernels(cmd)
	}
	return b.runSpeeds(cmd)
}
