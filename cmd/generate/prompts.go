package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/lockstep/lockstep/internal/fileio/textfile"
	"github.com/lockstep/lockstep/internal/record"
)

// promptSources counts the ways in which the command line gives a prompt.
func (g *generateCommand) promptSources(args []string) int {
	n := len(args)
	for _, flag := range []string{"prompt", "file", "prompts"} {
		if g.cmd.Flags().Changed(flag) {
			n++
		}
	}
	return n
}

func (g *generateCommand) wantsChat(args []string) bool {
	return g.promptSources(args) == 0 && isTerminal(g.cmd.InOrStdin())
}

func (g *generateCommand) readsStandardInput(args []string) bool {
	return g.promptSources(args) == 0 || g.promptFile == standardInput || g.promptsFile == standardInput || g.constraint.readsStandardInput()
}

// readPrompts returns the prompt or the text of --prompts, and how many completions that asks for.
func (g *generateCommand) readPrompts(args []string) (text string, completions int, err error) {
	switch set := g.cmd.Flags(); {
	case len(args) > 0:
		text = args[0]
	case set.Changed("prompt") || g.wantsChat(args):
		text = g.prompt
	case set.Changed("prompts"):
		text, err = readText(g.cmd, g.promptsFile, textfile.NoLimit)
	case set.Changed("file"):
		text, err = g.readOnePrompt(g.promptFile)
	default:
		text, err = g.readOnePrompt(standardInput)
	}
	if err == nil {
		err = g.eachPrompt(text, g.settings.values, func(l record.Line) error {
			completions += g.samples
			_, err := g.grammars.Compile(l.Constraint) // so that a refusal comes before the weights load
			return err
		})
	}
	return text, completions, err
}

func (g *generateCommand) readOnePrompt(path string) (string, error) {
	text, err := readPrompt(g.cmd, path, maxInput)
	if err == nil && text == "" {
		notef(g.cmd, "warning: there is no prompt in %s, so the model starts from nothing", inputName(path))
	}
	return text, err
}

func (g *generateCommand) eachPrompt(text string, s record.Settings, use func(record.Line) error) error {
	if g.cmd.Flags().Changed("prompts") {
		return inFile(g.promptsFile, record.ParsePrompts(text, s, use))
	}
	return use(record.Line{Text: text, Settings: s})
}

// prepare checks every prompt before any runs. A line of --prompts that the model cannot take is reported, and fails alone.
func (g *generateCommand) prepare(text string, s record.Settings) (tasks []task, err error) {
	g.place = record.Place{InputSHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(text))), Samples: g.samples, Top: g.top, Vote: g.vote}
	err = g.eachPrompt(text, s, func(l record.Line) error {
		if l.Seed == s.Seed { // a random one that no line uses would only make equal jobs look different
			g.place.Seed = s.Seed
		}
		t := task{line: l.Number, id: l.ID}
		if t.Job, t.err = g.newJob(nil, l); t.err != nil && t.line == 0 {
			return t.err
		} else if t.err != nil {
			notef(g.cmd, "line %d failed: %v", t.line, t.err)
		}
		tasks = append(tasks, t)
		return g.cmd.Context().Err()
	})
	return tasks, err
}

// openStore opens the file of --out. A job that has begun keeps its seed and its context, unless a flag asks for another:
// by default the one is random, and the other depends on the memory that is free.
func (g *generateCommand) openStore() (err error) {
	if sameFile(g.outFile, g.promptsFile) {
		return usagef("--out would overwrite %s", g.promptsFile)
	} else if g.store, err = record.OpenStore(g.outFile); err != nil {
		return err
	}
	if first := g.store.First(); first != nil {
		g.settings.sampling.seed.given = cmp.Or(g.settings.sampling.seed.given, &first.Job.Seed)
		g.model.options.Context = cmp.Or(g.model.options.Context, first.Config.Context)
	}
	g.json = true // the file holds records
	return nil
}
