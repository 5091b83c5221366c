package main

import (
	"cmp"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/model/options"
	"github.com/lockstep/lockstep/internal/model/tuner"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cuda"
)

// modelFlags are the flags of every command that reads a model, and of those that run one.
type modelFlags struct {
	name    string
	options model.Options

	vocabularyOnly bool // so the model need not be one that runs
	cpuMoE, noGPU  bool // --cpu-moe, and --gpu-layers 0
}

func (f *modelFlags) register(set *pflag.FlagSet) {
	set.StringVarP(&f.name, "model", "m", "", "GGUF `FILE`, hf:OWNER/REPO[:QUANT] or ollama:NAME[:TAG] (default: a tiny built-in model)")
}

// registerDevice adds the flags that say where the model runs. Only --kv-type changes an invariant result.
func (f *modelFlags) registerDevice(set *pflag.FlagSet) {
	o := &f.options
	f.registerPlacement(set)
	set.IntVar(&o.Threads, "threads", 0, "use `N` CPU threads (default: one for each processor)")
	f.registerSteps(set)
	set.BoolVar(&o.NoAutotune, "no-autotune", false, "do not spend up to 3 s tuning a GPU that meets the model for the first time")
	registerTuning(set, &o.Tuning)
}

// registerSteps adds those of them that say how a step runs.
func (f *modelFlags) registerSteps(set *pflag.FlagSet) {
	o := &f.options
	set.IntVar(&o.Chunk, "chunk", options.DefaultChunk, "read `N` prompt tokens in each step")
	f.registerKVType(set)
	set.BoolVar(&o.NoGraphs, "no-graphs", false, "launch GPU kernels one by one, not as a CUDA graph")
	set.BoolVar(&o.NoDependentLaunch, "no-dependent-launch", false, "never start a GPU kernel before the previous one has ended")
}

func (f *modelFlags) registerKVType(set *pflag.FlagSet) {
	set.TextVar(&f.options.KVType, "kv-type", kernels.KVF16, "store the KV cache as `TYPE`: f16, or q8_0 in about half the memory")
}

// registerEngine adds the flags of the commands that run many requests.
func (f *modelFlags) registerEngine(set *pflag.FlagSet) {
	f.registerSizes(set, defaultBatch)
	set.BoolVar(&f.options.Invariant, "invariant", false, "give the same bits on every batch, thread count and device")
}

// registerSizes adds those of them that take memory.
func (f *modelFlags) registerSizes(set *pflag.FlagSet, batch int) {
	o := &f.options
	set.IntVarP(&o.Context, "ctx", "c", 0, "hold `N` tokens of prompt and answer (default: the model's, as far as memory allows)")
	set.IntVar(&o.Batch, "batch", batch, "run up to `N` completions at once")
	set.IntVar(&o.KVTokens, "kv-tokens", 0, "share a KV cache of `N` tokens (default: batch times ctx, if that fits)")
}

// check checks the flags, and fills in their defaults.
func (f *modelFlags) check(cmd *cobra.Command) error {
	if err := cmp.Or(device.CheckList(cmp.Or(f.options.Device, "auto")), f.settlePlacement(), f.options.Check(), cuda.CheckTuning(f.options.Tuning)); err != nil {
		return usageError{err}
	}
	if cmd.Flags().Changed("draft") && f.options.Draft == "" {
		return usagef("--draft is empty; give a GGUF file or hf:OWNER/REPO")
	}
	f.options.Warn, f.options.Note = warner(cmd), func(plan string) { notef(cmd, "Plan: %s", plan) }
	if f.name == "" {
		if cmd.Flags().Changed("model") {
			return usagef("--model is empty; give a GGUF file or hf:OWNER/REPO")
		}
		notef(cmd, "Using the tiny built-in model. For a real one, add -m hf:HuggingFaceTB/SmolLM2-135M-Instruct or -m FILE.gguf")
		f.name = model.Demo
	}
	return nil
}

// resolve checks the flags, and returns the model's path, which may take a download.
func (f *modelFlags) resolve(cmd *cobra.Command) (string, error) {
	if err := f.check(cmd); err != nil {
		return "", err
	}
	path, err := resolveModel(cmd, f.name, f.vocabularyOnly)
	if err == nil && f.options.Draft != "" {
		f.options.Draft, err = resolveModel(cmd, f.options.Draft, false)
	}
	f.options.Progress = loadingBar(cmd.ErrOrStderr())
	return path, err
}

// open returns the model, checked but not on a device. The caller closes its File.
func (f *modelFlags) open(cmd *cobra.Command) (m *model.Model, path string, err error) {
	if path, err = f.resolve(cmd); err == nil {
		m, err = model.Open(path)
	}
	return m, path, err
}

// engineOptions is valid after resolve.
func (f *modelFlags) engineOptions() engine.Options { return engine.Options(f.options) }

func warner(cmd *cobra.Command) func(string) {
	return func(message string) {
		if message == tuner.Notice {
			notef(cmd, "%s; --no-autotune skips this, and `generate tune` searches further", message)
		} else {
			notef(cmd, "warning: %s", message)
		}
	}
}
