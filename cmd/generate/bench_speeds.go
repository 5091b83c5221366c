package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/internal/bench/measure"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/model/tuner"
	"github.com/lockstep/lockstep/kernels"
)

// A benchResult is the mean speeds over the repeats, in tokens per second, with their standard deviations.
type benchResult struct {
	Prompt         float64      `json:"pp"`
	PromptSpread   float64      `json:"pp_stddev"`
	Generate       float64      `json:"tg"`
	GenerateSpread float64      `json:"tg_stddev"`
	Device         string       `json:"device,omitempty"`
	Peer           *benchResult `json:"llama_bench,omitempty"`

	// The test, partly in llama-bench's words.
	PromptTokens   int    `json:"n_prompt,omitempty"`
	GenerateTokens int    `json:"n_gen,omitempty"`
	Depth          int    `json:"n_depth,omitempty"`
	Batch          int    `json:"batch,omitempty"`
	Mode           string `json:"mode,omitempty"`

	KVType kernels.KVType `json:"kv_type,omitzero"`
}

// runSpeeds prints each result as soon as it has it.
func (b *benchCommand) runSpeeds(cmd *cobra.Command) error {
	m, path, err := b.model.open(cmd)
	if err != nil {
		return err
	}
	defer m.File.Close()
	tests := b.tests()
	bench, err := measure.NewBench(m, b.model.options, tests...)
	if err != nil {
		return err
	}
	defer bench.Backend.Close()
	if len(b.compare) > 0 && bench.Tuner == nil {
		return fmt.Errorf("--compare needs a GPU, or its emulator, that has the whole model, and the device is %s", bench.Backend.Name())
	}
	warnIfEmulated(cmd, bench.Backend.Name())

	var problems error
	plain := make([]benchResult, len(tests))
	for _, mode := range append([]string{""}, b.compare...) {
		if mode == measure.Tuned {
			notef(cmd, "%s", tuningHeader(device.Describe(bench.Backend), bench.Tuner.Clock.Modelled))
			found, err := bench.Tune(cmd.Context(), func(c tuner.Comparison) { notef(cmd, "%s", comparisonLine(c)) })
			if problems = tuningProblems(cmd, found); err != nil {
				return err
			}
			notef(cmd, "%s", tuningSummary(found))
		}
		if err := bench.Switch(mode); err != nil {
			return err
		}
		for i, test := range tests {
			result, err := b.measure(cmd.Context(), bench, path, test, mode)
			if err != nil {
				return err
			} else if mode == "" {
				plain[i] = result
			}
			if b.json {
				err = printJSON(cmd, result)
			} else {
				err = printf(cmd, "%s", speedLines(result, plain[i], len(tests) > 1))
			}
			if err != nil {
				return err
			}
		}
	}
	return problems
}

func (b *benchCommand) measure(ctx context.Context, bench *measure.Bench, path string, test measure.Test, mode string) (r benchResult, err error) {
	if err := bench.Prepare(ctx, test); err != nil {
		return r, err
	}
	name := bench.Backend.Name()
	runners := []func(context.Context) (measure.Speeds, error){bench.Run}
	if b.peer != "" && mode == "" && test.Batch == 1 {
		threads := device.Threads(b.model.options.Threads)
		peer := measure.Peer{Path: b.peer, Model: path, Threads: threads, KVType: b.model.options.KVType, Work: test.Workload}
		if strings.Contains(name, "cuda") {
			peer.Plan = bench.Plan
		}
		runners = append(runners, peer.Run)
	}
	// Taking turns lets both programs meet the same noise.
	times := make([][]measure.Speeds, len(runners))
	for range b.repeats {
		for i, run := range runners {
			speeds, err := run(ctx)
			if err != nil {
				return r, err
			}
			times[i] = append(times[i], speeds)
		}
	}
	r = average(times[0])
	r.Device, r.Mode, r.Batch, r.KVType = name, mode, test.Batch, b.model.options.KVType
	r.PromptTokens, r.GenerateTokens, r.Depth = test.Prompt, test.Generate, test.Depth
	if len(times) > 1 {
		r.Peer = new(average(times[1]))
	}
	return r, nil
}

func warnIfEmulated(cmd *cobra.Command, device string) {
	if strings.Contains(device, "emu") {
		notef(cmd, "warning: this is the emulator's speed, which says nothing of a GPU's")
	}
}

func average(runs []measure.Speeds) (r benchResult) {
	n := float64(len(runs))
	for _, s := range runs {
		r.Prompt, r.Generate = r.Prompt+s.Prompt/n, r.Generate+s.Generate/n
	}
	for _, s := range runs {
		r.PromptSpread = math.Hypot(r.PromptSpread, (s.Prompt-r.Prompt)/math.Sqrt(max(1, n-1)))
		r.GenerateSpread = math.Hypot(r.GenerateSpread, (s.Generate-r.Generate)/math.Sqrt(max(1, n-1)))
	}
	return r
}

// speedLines says which test it was if there are several, and sets another mode against the plain one.
func speedLines(r, plain benchResult, several bool) string {
	peer := cmp.Or(r.Peer, &benchResult{})
	row := func(test string, tokens int, speed, spread, plainSpeed, peerSpeed, peerSpread float64) string {
		if tokens == 0 {
			return ""
		}
		line := fmt.Sprintf("%s%-5d %s %9.1f ± %.1f tokens/s", test, tokens, r.Device, speed, spread)
		if r.Peer != nil {
			line = fmt.Sprintf("%-42s llama-bench %9.1f ± %-6.1f ratio %.2f", line, peerSpeed, peerSpread, speed/peerSpeed)
		}
		if several {
			line = fmt.Sprintf("%-42s depth %-6d batch %-3d", line, r.Depth, r.Batch)
		}
		if r.Mode != "" {
			line = fmt.Sprintf("%-42s %s: %.3f times as fast", line, r.Mode, speed/plainSpeed)
		}
		return strings.TrimRight(line, " ") + "\n"
	}
	return row("pp", r.PromptTokens, r.Prompt, r.PromptSpread, plain.Prompt, peer.Prompt, peer.PromptSpread) +
		row("tg", r.GenerateTokens, r.Generate, r.GenerateSpread, plain.Generate, peer.Generate, peer.GenerateSpread)
}
