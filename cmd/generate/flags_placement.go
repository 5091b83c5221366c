package main

import (
	"errors"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
)

// placementFlags are those that split a model over devices.
var placementFlags = []string{"gpu-layers", "cpu-moe", "n-cpu-moe", "gpu-memory", "no-op-offload"}

func (f *modelFlags) registerPlacement(set *pflag.FlagSet) {
	o := &f.options
	set.StringVar(&o.Device, "device", "auto", "`NAME`: auto, cuda[:N], cpu, ref (plain loops), emu (the GPU emulator), or GPUs as in cuda:0,cuda:1")
	set.Func("gpu-layers", "put the last `N` layers on GPUs and the rest on the CPU, or all, or auto: as many as fit (default auto)", f.setGPULayers)
	set.BoolVar(&f.cpuMoE, "cpu-moe", false, "keep all the experts on the CPU")
	set.IntVar(&o.CPUMoE, "n-cpu-moe", 0, "keep the experts of the first `N` layers on the CPU (default: as few as let the rest fit)")
	set.Func("gpu-memory", "take at most `SIZE` of each GPU, as in 6GiB (default: nearly all that is free)", func(text string) error {
		bytes, err := humanize.ParseBytes(text)
		if o.GPUMemory = int64(bytes); err != nil || o.GPUMemory < 1 {
			return errors.New("give a size such as 6GiB or 500MB")
		}
		return nil
	})
	set.BoolVar(&o.NoOpOffload, "no-op-offload", false, "never stream the CPU's weights through a GPU for a prompt")
}

func (f *modelFlags) setGPULayers(text string) error {
	n, err := strconv.Atoi(text)
	switch {
	case text == "auto" || n == -1: // as in llama.cpp
		n = 0
	case text == "all":
		n = math.MaxInt32
	case err != nil || n < 0:
		return errors.New("give a number from 0 up, all or auto")
	}
	f.options.GPULayers, f.noGPU = n, err == nil && text != "-1" && n == 0
	return nil
}

// settlePlacement turns the flags that have no option of their own into others.
func (f *modelFlags) settlePlacement() error {
	o := &f.options
	if f.cpuMoE && o.CPUMoE != 0 && o.CPUMoE != math.MaxInt32 {
		return errors.New("give --cpu-moe or --n-cpu-moe, not both")
	} else if f.cpuMoE {
		o.CPUMoE = math.MaxInt32
	}
	if f.noGPU && o.Device != "ref" {
		o.Device = "cpu"
	}
	return nil
}
