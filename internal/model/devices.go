package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/kernels"
)

// open returns a plan, and an empty back end for each of its shares.
func (r *request) open(settings device.Options) (*Plan, []kernels.Backend, error) {
	if err := r.check(); err != nil {
		return nil, nil, err
	}
	names, err := device.List(cmp.Or(r.Device, "auto"))
	if err != nil {
		return nil, nil, err
	}
	least, _ := r.contexts()
	onHost := r.grow(least, func(s Sizes) bool { return r.hostHolds(s, r.Config.WeightBytes(), r.Config.Layers) })

	forGPU := settings
	if device.IsGPU(names[0]) {
		forGPU.Threads = 0 // the CPU may yet get a share
	}
	var devices []kernels.Backend
	for _, name := range names {
		be, err := device.Open(name, onHost.Limits, forGPU)
		if err != nil {
			_ = closeAll(devices) // a device that has failed can only repeat its error
			return nil, nil, err
		}
		devices = append(devices, be)
	}
	if _, ok := devices[0].(device.GPU); !ok {
		if names[0] == "auto" && (r.GPULayers > 0 || r.GPUMemory > 0) {
			r.Warnf("there is no GPU to use, so the whole model runs on the CPU")
		}
		return r.hostPlan(onHost, devices[0]), devices, nil
	}

	p, devices, err := r.fitGPUs(devices, names[0] == "auto", settings)
	if refused, ok := errors.AsType[*FitError](err); ok && names[0] == "auto" && r.GPULayers == 0 {
		r.Warnf("using the CPU, because not even one layer fits the GPU: %s", refused.numbers())
		cpu, err := device.Open("cpu", onHost.Limits, settings)
		if err = errors.Join(err, closeAll(devices)); err != nil {
			return nil, nil, err
		}
		return r.hostPlan(onHost, cpu), []kernels.Backend{cpu}, nil
	} else if err == nil {
		devices, err = r.settle(p, devices, settings)
	}
	if err != nil {
		_ = closeAll(devices) // a device that has failed can only repeat its error
		return nil, nil, err
	}
	return p, devices, nil
}

func (r *request) hostPlan(s Sizes, be kernels.Backend) *Plan {
	bytes := r.Config.WeightBytes() + r.kvBytes(s) + r.Config.StateBytes()*(s.Limits.Sequences+s.Snapshots+s.Checkpoints)
	return &Plan{Sizes: s, Shares: []Share{{Device: be.Name(), Layers: r.Config.Layers, Bytes: bytes}}}
}

// fitGPUs may open the machine's other GPUs, one by one, for as long as the model overflows those that are open.
func (r *request) fitGPUs(devices []kernels.Backend, mayAdd bool, settings device.Options) (*Plan, []kernels.Backend, error) {
	least, _ := r.contexts()
	count := 0
	if mayAdd {
		count = device.Count(devices[0].(device.GPU))
	}
	settings.Threads = 0
	for next := 1; ; next++ {
		var gpus []device.GPU
		for _, be := range devices {
			gpus = append(gpus, be.(device.GPU))
		}
		f, err := r.newFitter(gpus)
		if err != nil {
			return nil, devices, err
		}
		if next >= count || f.spread(r.sizes(least, r.KVTokens), f.splits()[0]).fits() {
			p, err := f.fit()
			return p, devices, err
		}
		if another, err := device.Open(fmt.Sprint("cuda:", next), devices[0].Limits(), settings); err != nil {
			r.Warnf("GPU %d cannot be used: %v", next, err)
		} else {
			devices = r.byFreeMemory(slices.Insert(devices, 0, another))
		}
	}
}

// leastFree is the memory that makes one GPU among several worth a crossing.
const leastFree = 1 << 30

// freeMemory is 0 for a GPU that has failed, whose next call will say so.
func freeMemory(gpu kernels.Backend) int {
	free, _ := gpu.(device.GPU).FreeMemory()
	return int(free)
}

// byFreeMemory puts the roomiest GPU last, where it gets the LM head, and closes the first if it is nearly full.
func (r *request) byFreeMemory(gpus []kernels.Backend) []kernels.Backend {
	slices.SortStableFunc(gpus, func(a, b kernels.Backend) int { return cmp.Compare(freeMemory(a), freeMemory(b)) })
	if free := freeMemory(gpus[0]); free < leastFree {
		r.Warnf("%s is left out, since it has only %s free", gpus[0].Name(), size(free))
		_ = gpus[0].Close() // it holds nothing
		return gpus[1:]
	}
	return gpus
}

// settle gives the GPUs their plan's limits, and opens the CPU if it has a share.
func (r *request) settle(p *Plan, gpus []kernels.Backend, settings device.Options) ([]kernels.Backend, error) {
	for _, gpu := range gpus {
		if err := gpu.(device.GPU).SetLimits(p.Limits); err != nil {
			return gpus, err
		}
	}
	if r.CPUMoE > 0 && !r.hasExperts() {
		r.Warnf("the model has no experts to keep on the CPU")
	}
	if len(p.Shares) == len(gpus) {
		if r.Threads > 1 && device.IsGPU(r.Device) {
			r.Warnf("the number of threads applies only to the cpu device")
		}
		return gpus, nil
	}
	settings.Tuning = nil
	cpu, err := device.Open("cpu", p.Limits, settings)
	if err != nil {
		return gpus, err
	}
	return slices.Insert(gpus, 0, cpu), nil
}

func closeAll(devices []kernels.Backend) (err error) {
	for _, be := range devices {
		err = errors.Join(err, be.Close())
	}
	return err
}
