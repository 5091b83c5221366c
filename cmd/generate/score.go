package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/record"
)

type scoreCommand struct {
	model modelFlags
	file  string
	json  bool
}

func newScoreCommand() *cobra.Command {
	s := &scoreCommand{}
	cmd := &cobra.Command{
		Use:   "score [flags] [TEXT]",
		Short: "Show the log-probability of each token of a text",
		Long:  "Show the log-probability, in nats, of each token of the argument, the file or standard input, given those before it.",
		Args:  cobra.MaximumNArgs(1),
		RunE:  s.run,
	}
	set := cmd.Flags()
	s.model.register(set)
	set.StringVarP(&s.file, "file", "f", "", "read the text from `FILE`")
	set.IntVarP(&s.model.options.Context, "ctx", "c", 0, "hold `N` tokens (default: the model's, as far as memory allows)")
	set.BoolVar(&s.model.options.Invariant, "invariant", false, "give the same bits on every thread count and device")
	s.model.registerDevice(set)
	set.BoolVar(&s.json, "json", false, "print one JSON object")
	return cmd
}

func (s *scoreCommand) run(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && s.file != "" {
		return usagef("give the text as the argument or with --file, not both")
	} else if len(args) == 0 {
		text, err := readPrompt(cmd, cmp.Or(s.file, standardInput), maxInput)
		if err != nil {
			return err
		}
		args = []string{text}
	}
	if args[0] == "" || !utf8.ValidString(args[0]) {
		return usagef("the text to score is empty, or is not UTF-8")
	}
	path, err := s.model.resolve(cmd)
	if err != nil {
		return err
	}
	o := s.model.engineOptions()
	o.Batch, o.NoSpeculation = 1, true
	e, err := engine.Open(path, o)
	if err != nil {
		return err
	}
	defer e.Close()

	tokens, scores, err := scoreText(cmd, e, args[0])
	if errors.Is(err, engine.ErrTooLong) {
		return fmt.Errorf("%w; raise --ctx, or use `generate perplexity`", err)
	} else if err != nil {
		return err
	}
	if s.json {
		logProbs := []*float32{nil}
		for _, score := range scores[1:] {
			logProbs = append(logProbs, new(max(score.LogProb, -math.MaxFloat32))) // JSON has no infinity
		}
		return printJSON(cmd, struct {
			Tokens   []int32    `json:"tokens"`
			LogProbs []*float32 `json:"logprobs"`
		}{tokens, logProbs})
	}
	var table strings.Builder
	total := 0.0
	fmt.Fprintf(&table, "%7d %10s %q\n", tokens[0], "", e.Tokenizer().Text(tokens[0]))
	for i := 1; i < len(tokens); i++ {
		total += float64(scores[i].LogProb)
		fmt.Fprintf(&table, "%7d %10.4f %q\n", tokens[i], scores[i].LogProb, e.Tokenizer().Text(tokens[i]))
	}
	return printf(cmd, "%s%7s %10.4f over %d tokens\n", table.String(), "total", total, len(tokens)-1)
}

func scoreText(cmd *cobra.Command, e *engine.Engine, text string) ([]int32, []engine.Score, error) {
	if err := record.CheckLength(e, len(text)); err != nil {
		return nil, nil, err
	}
	tokens, err := e.Encode(text)
	if err != nil {
		return nil, nil, err
	}
	result, err := e.Score(cmd.Context(), engine.ScoreRequest{Tokens: tokens})
	return tokens, result.Scores, err
}
