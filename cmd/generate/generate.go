package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/record"
	"github.com/lockstep/lockstep/internal/thought"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/sampler"
)

const (
	defaultBatch = 8
	maxSamples   = 1 << 20
)

var errIncomplete = errors.New("the output is incomplete: --max-tokens, --ctx or --stop ended it before its constraint was met")

// generateCommand is the root command: its flags, and then what it learns as it runs.
type generateCommand struct {
	model      modelFlags
	settings   settingsFlags
	constraint constraintFlags

	prompt, promptFile, promptsFile, logitsFile, outFile string
	samples, top                                         int
	vote, json, trace                                    bool

	cmd        *cobra.Command
	engine     *engine.Engine
	grammars   record.Grammars
	store      *record.Store // of --out
	place      record.Place  // which all the records of --prompts share, but for its index
	failed     int           // completions of --prompts
	incomplete int           // completions that fell short of their constraint
	loadTime   time.Duration
}

func newGenerateCommand() *cobra.Command {
	g := &generateCommand{grammars: record.Grammars{}}
	g.cmd = &cobra.Command{
		Use:   "generate [flags] [PROMPT]",
		Short: "Run a GGUF language model on an NVIDIA GPU or on the CPU",
		Long: "Run a GGUF language model on an NVIDIA GPU or on the CPU.\n\n" +
			"The prompt is the argument, --prompt, --file or piped input. With none, a terminal gets a chat.",
		Example: `  generate "Once upon a time"
  generate -m hf:HuggingFaceTB/SmolLM2-135M-Instruct -t 0.7 -p 0.9 "What is the capital of France?"
  generate -m model.gguf --invariant --json -s 42 "Hello" > run.json && generate replay run.json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("got %d arguments, starting with %q; put the prompt in quotes", len(args), args[0])
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error { return g.run(args) },
	}
	set := g.cmd.Flags()
	g.model.register(set)
	set.StringVar(&g.prompt, "prompt", "", "the prompt's `TEXT`")
	set.StringVarP(&g.promptFile, "file", "f", "", "read the prompt from `FILE`")
	g.settings.register(set, record.NoLimit)
	registerTemplate(set)
	g.constraint.register(set)

	g.model.registerDevice(set)
	g.model.registerEngine(set)
	g.model.registerSpeculation(set)

	set.StringVar(&g.promptsFile, "prompts", "", "run each line of a JSON Lines `FILE`, such as {\"prompt\": \"Hi\", \"seed\": 1}")
	set.StringVar(&g.outFile, "out", "", "store each result of --prompts in `FILE` as it ends, and carry on from what that holds")
	set.IntVar(&g.samples, "samples", 1, "draw `N` completions of each prompt")
	set.BoolVar(&g.vote, "vote", false, "print only the commonest of the samples")

	set.IntVar(&g.top, "top", 0, "show the `N` likeliest candidates for each token")
	set.BoolVar(&g.trace, "trace", false, "list the kernels of one decoding step, with their shapes, bytes and times")
	set.StringVar(&g.logitsFile, "save-logits", "", "write each token's logits to `FILE`, as little-endian float32")
	set.BoolVar(&g.json, "json", false, "print each completion as a line of JSON, which replay can check")
	return g.cmd
}

func (g *generateCommand) run(args []string) (err error) {
	if err := g.checkFlags(args); err != nil {
		return err
	}
	text, completions, err := g.readPrompts(args)
	if err != nil {
		return err
	}
	if g.outFile != "" {
		if err := g.openStore(); err != nil {
			return err
		}
		defer func() { err = cmp.Or(g.store.Close(), err) }()
	}
	if err := g.open(completions); err != nil {
		return err
	}
	defer g.engine.Close()
	settings, err := g.settings.apply(g.engine.Defaults())
	if err != nil {
		return err
	}
	if g.wantsChat(args) {
		return g.chat(settings)
	}

	tasks, err := g.prepare(text, settings)
	if err != nil {
		return err
	}
	if !g.readsStandardInput(args) && isFed(g.cmd.InOrStdin()) { // asked this late so that the pipe's writer has had time
		notef(g.cmd, "warning: standard input is not read, since the prompt is given another way")
	}
	if first := slices.IndexFunc(tasks, func(t task) bool { return t.err == nil }); g.trace && first >= 0 {
		if err := g.printTrace(tasks[first].Job); err != nil {
			return err
		}
	}
	switch err := g.complete(tasks); {
	case err != nil || g.failed+g.incomplete == 0:
		return err
	case g.failed > 0 && g.incomplete > 0:
		return fmt.Errorf("%d of %d completions failed, and %d fell short of their constraints", g.failed, completions, g.incomplete)
	case g.failed > 0:
		return fmt.Errorf("%d of %d completions failed", g.failed, completions)
	case completions > 1:
		return fmt.Errorf("in %d of %d completions, %w", g.incomplete, completions, errIncomplete)
	}
	return errIncomplete
}

// checkFlags finds the mistakes that can be found before a model is fetched or loaded.
func (g *generateCommand) checkFlags(args []string) error {
	switch {
	case g.promptSources(args) > 1:
		return usagef("give the prompt in only one way: the argument, --prompt, --file or --prompts")
	case g.samples < 1 || g.samples > maxSamples:
		return usagef("samples is %d; it must be from 1 to %d", g.samples, maxSamples)
	case g.top < 0 || g.top > kernels.MaxTop:
		return usagef("top is %d; it must be from 0 to %d", g.top, kernels.MaxTop)
	case g.vote && g.samples < 2:
		return usagef("--vote needs --samples 2 or more")
	case g.logitsFile == "" && g.cmd.Flags().Changed("save-logits"):
		return usagef("--save-logits is empty; give the name of a file")
	case g.cmd.Flags().Changed("out") && (g.outFile == "" || g.outFile == standardInput):
		return usagef("--out needs the name of a file; --json prints the results")
	case g.outFile != "" && !g.cmd.Flags().Changed("prompts"):
		return usagef("--out needs --prompts; for one prompt, redirect the output")
	case g.outFile != "" && g.logitsFile != "":
		return usagef("--save-logits cannot carry on, so it does not go with --out; --invariant records the logits' hash")
	case g.wantsChat(args) && (g.samples > 1 || g.json || g.trace || g.logitsFile != ""):
		return usagef(`--samples, --json, --trace and --save-logits do not work in a chat; give a prompt, or "" for none`)
	}
	var err error
	if g.settings.values.Constraint, err = g.constraint.read(g.cmd, g.grammars); err != nil {
		return err
	}
	if g.model.options.ChatTemplate, err = readTemplate(g.cmd); err != nil {
		return err
	}
	_, err = g.settings.apply(sampler.Defaults())
	return err
}

// open loads the model, with no more room than n completions can use.
func (g *generateCommand) open(completions int) error {
	path, err := g.model.resolve(g.cmd)
	if err != nil {
		return err
	}
	for _, input := range []string{path, g.promptFile, g.promptsFile} {
		if sameFile(input, g.logitsFile) {
			return usagef("--save-logits would overwrite %s", input)
		}
	}
	g.model.options.Batch = min(cmp.Or(g.model.options.Batch, defaultBatch), completions)
	start := time.Now()
	if g.engine, err = engine.Open(path, g.model.engineOptions()); err != nil {
		return err
	}
	g.loadTime = time.Since(start)
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// newJob returns the job that answers a prompt, which follows the earlier turns of a chat, if the engine can run it.
func (g *generateCommand) newJob(earlier []engine.Message, l record.Line) (record.Job, error) {
	job := record.Job{Config: record.Config{Settings: l.Settings, Context: g.engine.Info().Context}, Top: g.top}
	job.Config.ChatTemplate = g.model.options.ChatTemplate
	job.Config.SplitReasoning = !l.Raw && l.Tokens == nil && thought.HasHeaders(g.engine.File().Metadata)
	job.Hash = g.json && g.model.options.Invariant
	var err error
	if job.Grammar, err = g.grammars.Compile(l.Constraint); err != nil {
		return job, err
	}
	if job.Prompt, err = l.Encode(g.engine, earlier); err == nil {
		err = g.engine.Check(job.Request())
	}
	if errors.Is(err, engine.ErrTooLong) {
		err = fmt.Errorf("%w; raise --ctx or shorten it", err)
	}
	return job, err
}
