package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/fileio/textfile"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/sampler"
)

type sampleCommand struct {
	sampling                     samplingFlags
	logits, file, history, allow string
	device                       string
	draws, show                  int
	json                         bool
}

func newSampleCommand() *cobra.Command {
	s := &sampleCommand{}
	cmd := &cobra.Command{
		Use:     "sample (--logits LIST | -f FILE) [flags]",
		Short:   "Run the sampler on logits of your own, stage by stage",
		Long:    "Show the probabilities after each stage of the sampler, and draw from them. No model is needed.",
		Example: "  generate sample --logits 2,1,0.5,-3 -t 1 -p 0.9 --draws 1000",
		RunE:    s.run,
	}
	set := cmd.Flags()
	set.StringVar(&s.logits, "logits", "", "the logits, as a `LIST` such as 2,1,0.1; ids count from 0")
	set.StringVarP(&s.file, "file", "f", "", "read one row of logits from `FILE`, as little-endian float32")
	s.sampling.register(set)
	breaker := set.Lookup("dry-sequence-breaker") // tokens have no text here
	breaker.Usage, breaker.DefValue = "DRY: no repeat spans these token `IDS`, as in 3 or 3,4 (repeatable)", ""
	set.StringVar(&s.history, "history", "", "`IDS` generated so far, for the penalties, as in 0,2,2")
	set.StringVar(&s.allow, "allow", "", "mask every token but these `IDS`")
	set.IntVar(&s.draws, "draws", 1, "draw `N` times, each after the same history")
	set.IntVar(&s.show, "show", 10, "list the `N` best tokens of each stage")
	set.StringVar(&s.device, "device", "auto", "draw on `NAME`: auto, cuda[:N], cpu, ref or emu")
	set.BoolVar(&s.json, "json", false, "print the kept tokens and the counts as JSON")
	return cmd
}

func (s *sampleCommand) run(cmd *cobra.Command, _ []string) error {
	defaults := sampler.Defaults()
	defaults.DRYSequenceBreakers = nil
	config, err := s.sampling.apply(defaults)
	if err != nil {
		return usageError{err}
	}
	logits, err := s.readLogits(cmd)
	if err != nil {
		return err
	}
	row, err := s.prepare(cmd, config, logits)
	if err != nil {
		return usageError{err}
	}
	explained, chances, err := row.explain(config)
	if err != nil {
		return err
	}

	limits := kernels.Limits{Rows: 1, Outputs: 1, Sequences: min(s.draws, sampleBatch), Context: len(row.Generated) + 1}
	be, err := device.Open(s.device, limits, device.Options{Options: model.Options{Warn: warner(cmd)}})
	if err != nil {
		return err
	}
	counts, err := row.draw(cmd.Context(), be, s.draws)
	if err := errors.Join(err, be.Close()); err != nil {
		return err
	}
	if s.json {
		return printJSON(cmd, newSampleRecord(explained.Ranked, chances, counts, config.Seed))
	}
	chart := sampleChart{show: s.show}
	chart.stages(row, config, explained)
	chart.draws(fmt.Sprintf("%d drawn on %s with seed %d", s.draws, be.Name(), config.Seed), explained.Ranked, counts)
	return printf(cmd, "%s", chart.String())
}

func (s *sampleCommand) readLogits(cmd *cobra.Command) ([]float32, error) {
	if (s.logits == "") == (s.file == "") {
		return nil, usagef("give the logits in one way: as in --logits 2,1,0.1, or with -f FILE")
	}
	if s.file == "" {
		logits, err := parseList("--logits", "a float32", s.logits, func(text string) (float32, error) {
			logit, err := strconv.ParseFloat(text, 32)
			return float32(logit), err
		})
		if err != nil {
			return nil, usageError{err}
		}
		return logits, nil
	}
	data, err := readInput(cmd, s.file, 4*kernels.MaxVocab, textfile.ReadAll)
	if err != nil {
		return nil, err
	}
	if len(data) == 0 || len(data)%4 != 0 {
		return nil, inFile(s.file, fmt.Errorf("there are %d bytes; give one row of 1 to %d logits, at 4 bytes each",
			len(data), kernels.MaxVocab))
	}
	logits := make([]float32, len(data)/4)
	_, err = binary.Decode(data, binary.LittleEndian, logits)
	return logits, err
}

// parseList reads a flag's values, which commas separate.
func parseList[T any](flag, kind, list string, parse func(string) (T, error)) (values []T, err error) {
	if strings.TrimSpace(list) == "" {
		return nil, nil
	}
	for item := range strings.SplitSeq(list, ",") {
		value, err := parse(strings.TrimSpace(item))
		if err != nil {
			return nil, fmt.Errorf("%s takes values with commas between them, and %q is not %s", flag, item, kind)
		}
		values = append(values, value)
	}
	return values, nil
}

func parseTokens(flag, list string, vocab int) ([]int32, error) {
	tokens, err := parseList(flag, "a token id", list, func(text string) (int32, error) {
		token, err := strconv.ParseInt(text, 10, 32)
		return int32(token), err
	})
	if err != nil {
		return nil, err
	}
	return tokens, base.CheckTokens(flag, vocab, tokens...)
}

// A sampleRow is all that the sampler is given.
type sampleRow struct {
	sampler.Input
	settings kernels.Sampling
}

// prepare checks the rest of the flags.
func (s *sampleCommand) prepare(cmd *cobra.Command, config sampler.Config, logits []float32) (*sampleRow, error) {
	if s.draws < 1 || s.draws > math.MaxInt32 {
		return nil, fmt.Errorf("--draws is %d; it must be from 1 to %d", s.draws, math.MaxInt32)
	}
	if s.show < 1 {
		return nil, fmt.Errorf("--show is %d; it must be 1 or more", s.show)
	}
	if err := device.Check(s.device); err != nil {
		return nil, err
	}
	history, err := parseTokens("--history", s.history, len(logits))
	if err != nil {
		return nil, err
	}
	settings, err := config.Compile(len(logits), len(history)+1)
	if err != nil {
		return nil, err
	}
	row := &sampleRow{sampler.Input{Logits: logits, Generated: history}, *settings}
	if cmd.Flags().Changed("allow") {
		allowed, err := parseTokens("--allow", s.allow, len(logits))
		if err != nil {
			return nil, err
		}
		row.Mask = make([]uint32, kernels.MaskWords(len(logits)))
		for _, token := range allowed {
			row.Mask[token/32] |= 1 << (token % 32)
		}
	}
	return row, nil
}

// explain returns the stages of a draw in which XTC cuts, if it is on, and each rank's chance in any draw.
func (r *sampleRow) explain(config sampler.Config) (e *sampler.Explanation, chances []float64, err error) {
	chances = make([]float64, len(r.Logits))
	for coin, share := range []float64{1 - config.XTCProbability, config.XTCProbability} {
		if share == 0 {
			continue
		}
		config.XTCProbability = float64(coin)
		if e, err = sampler.Explain(config, r.Input); err != nil {
			return nil, nil, err
		}
		for rank, p := range e.P {
			chances[rank] += share * p
		}
	}
	return e, chances, nil
}

// sampleBatch is the number of draws in one call to the device.
const sampleBatch = 64

// draw counts the tokens of n draws. Draw i is sample number i under the seed.
func (r *sampleRow) draw(ctx context.Context, be kernels.Backend, n int) (map[int32]int, error) {
	kernel, err := be.NewSampler(len(r.Logits))
	if err != nil {
		return nil, err
	}
	buffer, err := be.NewBuffer(1, len(r.Logits))
	if err != nil {
		return nil, err
	}
	if err := be.Write(buffer, r.Logits); err != nil {
		return nil, err
	}
	counts, settings := map[int32]int{}, r.settings
	for done := 0; done < n && ctx.Err() == nil; done += sampleBatch {
		draws := make([]kernels.Draw, min(sampleBatch, n-done))
		for slot := range draws {
			draws[slot], settings.Sample = kernels.Draw{Slot: slot, Mask: r.Mask}, uint32(done+slot)
			if err := kernel.Start(slot, &settings, nil, r.Generated); err != nil {
				return nil, err
			}
		}
		results := make([]kernels.Result, len(draws))
		if err := kernel.Sample(buffer, draws, results); err != nil {
			return nil, err
		}
		for _, result := range results {
			if err := sampler.FaultError(result.Fault); err != nil {
				return nil, err
			}
			counts[result.Token]++
		}
	}
	return counts, ctx.Err()
}

type sampleRecord struct {
	Kept   []keptToken   `json:"kept"`
	Counts map[int32]int `json:"counts"`
	Seed   uint64        `json:"seed"`
}

type keptToken struct {
	ID int32   `json:"id"`
	P  float64 `json:"p"`
}

func newSampleRecord(ranked []int32, chances []float64, counts map[int32]int, seed uint64) sampleRecord {
	record := sampleRecord{Counts: counts, Seed: seed}
	for rank, p := range chances {
		if p > 0 {
			record.Kept = append(record.Kept, keptToken{ranked[rank], p})
		}
	}
	return record
}
