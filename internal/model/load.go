package model

import (
	"errors"
	"math/bits"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/model/options"
	"github.com/lockstep/lockstep/internal/model/pipeline"
	"github.com/lockstep/lockstep/internal/model/tuner"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/transformer"
)

// Options say where a model runs and how much it may be asked at once.
type Options = options.Options

// Instance is a model on its devices.
type Instance struct {
	*transformer.Model
	Backend kernels.Backend // the caller closes it
	*Plan
	// KVOnDemand says that the KV cache takes memory only as it is used, as the CPU's does, and that the user has not sized it.
	KVOnDemand bool

	Tuner *tuner.Tuner // nil unless one GPU has the whole model
}

// Recurrent reports whether a sequence has state besides its keys and values. It is [transformer.Config.Recurrent], in one comparison.
func (in *Instance) Recurrent() bool { return in.Snapshots > 0 }

// ScoredRows is the most prompt tokens that a step scores: a power of two, whose logits take 64 MiB at most.
func (m *Model) ScoredRows() int { return 1 << bits.Len(uint(64<<20/(4*m.Config.Vocab))) / 2 }

// DeviceOptions returns what a device needs to know to run this model.
func (m *Model) DeviceOptions(o Options) device.Options {
	return device.Options{Options: o, Needs: conformance.NeedsOf(trace.Calls(m.with(o).Config.Walk))}
}

// Load opens the devices, copies the weights to them, and tunes a GPU. A step gives logits for one row of each sequence.
func (m *Model) Load(o Options) (*Instance, error) { return m.LoadWithOutputs(o, max(o.Batch, 1)) }

// LoadWithOutputs is Load for steps that give logits for up to n rows, as scoring a text needs.
func (m *Model) LoadWithOutputs(o Options, n int) (*Instance, error) {
	return (&request{Model: m.with(o), Options: o, outputs: n}).load()
}

// Plan returns what [Model.LoadForSpeculation] would do. It needs only the file's head.
func (m *Model) Plan(o Options) (*Plan, error) {
	r, settings := m.speculative(o), m.DeviceOptions(o)
	settings.NoSelfCheck = true
	p, devices, err := r.open(settings)
	return p, errors.Join(err, closeAll(devices))
}

// largeModelBytes is where a collection takes little time beside loading.
const largeModelBytes = 256 << 20

func (r *request) load() (_ *Instance, err error) {
	p, devices, err := r.open(r.DeviceOptions(r.Options))
	if err != nil {
		return nil, err
	}
	if _, most := r.contexts(); r.Note != nil && (p.usesGPU() || p.Limits.Context < most) {
		r.Note(p.String())
	}
	in := &Instance{Backend: r.join(p, devices), Plan: p, KVOnDemand: r.KVTokens == 0 && p.GPULayers() < r.Config.Layers}
	in.Model, err = r.loadOn(in.Backend, p.Sizes, r.Progress)
	if gpu, ok := in.Backend.(device.GPU); ok && err == nil {
		in.Tuner = tuner.New(gpu, in.Walk, in.Pages)
		in.Tuner.WindowPages, in.Tuner.Prepare = in.WindowPages, in.Prepare
		err = in.Tuner.Start(r.Options)
	} else if len(devices) > 1 && err == nil {
		err = in.Backend.Read(nil, in.Logits, 0) // a pipeline allocates as it compiles
	}
	if err != nil {
		_ = in.Backend.Close() // a device that has failed can only repeat its error
		return nil, err
	}
	if r.Config.WeightBytes() >= largeModelBytes {
		debug.FreeOSMemory() // decoding makes no garbage, so that of loading would otherwise stay for good
	}
	return in, nil
}

// join makes one back end of a plan's devices.
func (r *request) join(p *Plan, devices []kernels.Backend) kernels.Backend {
	if len(devices) == 1 {
		return devices[0]
	}
	_, untied := r.File.Tensor("output.weight")
	placement := pipeline.Placement{Experts: p.CPUExperts, Tied: !untied}
	for _, s := range p.Shares {
		placement.Layers = append(placement.Layers, s.Layers)
	}
	if !p.opOffload {
		return pipeline.New(devices, placement, nil)
	}
	return pipeline.New(devices, placement, &pipeline.Offload{Streams: streams, Guard: r.File.Guard})
}

// streams leaves out floats, whose sums a GPU may order otherwise, and experts that the loader has had to copy out of the file,
// which would stay in memory twice.
func streams(t tensor.Tensor) bool {
	return t.Type.Quantized() && !strings.HasSuffix(t.Name, "ffn_gate_up_exps")
}

func (m *Model) hasExperts() bool {
	return slices.ContainsFunc(m.File.Tensors, func(t tensor.Tensor) bool { return strings.HasSuffix(t.Name, "ffn_down_exps.weight") })
}
