package model

import (
	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// dryRun fills in a plan's bytes, by loading the model on back ends that only count them.
func (r *request) dryRun(p *Plan, gpus []device.GPU) error {
	var devices []kernels.Backend
	if len(gpus) < len(p.Shares) {
		devices = append(devices, &dryHost{limits: p.Limits})
	}
	for _, gpu := range gpus {
		devices = append(devices, gpu.DryRun(p.Limits))
	}
	last := devices[len(devices)-1]
	all := struct {
		kernels.Backend
		base.DryRun
	}{r.join(p, devices), last.(base.DryRun)}
	if _, err := r.loadOn(all, p.Sizes, nil); err != nil {
		return err
	}
	_, _ = last.NewSampler(r.Config.Vocab) // it is only counted
	for i, d := range devices {
		p.Shares[i].Bytes = d.(base.DryRun).Allocated()
	}
	return nil
}

// A dryHost is the CPU in a dry run.
type dryHost struct {
	kernels.Backend // nil: loading calls nothing else
	limits          kernels.Limits
	bytes           int
}

func (h *dryHost) Allocated() int         { return h.bytes }
func (h *dryHost) Limits() kernels.Limits { return h.limits }

func (h *dryHost) NewMatrix(t tensor.Tensor) (kernels.Matrix, error) {
	h.bytes += t.Bytes()
	return base.NewMatrix(t), nil
}

func (h *dryHost) NewBuffer(rows, cols int) (kernels.Buffer, error) {
	h.bytes += 4 * rows * cols
	return base.NewShape(rows, cols), nil
}

func (h *dryHost) NewKV(layout kernels.KVLayout, pages int) (kernels.KV, error) {
	h.bytes += pages * layout.PageBytes()
	return dryKV{layout: layout}, nil
}

type dryKV struct {
	base.Seal
	layout kernels.KVLayout
}

func (kv dryKV) Layout() kernels.KVLayout { return kv.layout }

func (*dryHost) Write(kernels.Buffer, []float32) error        { return nil }
func (*dryHost) Compile(func(*kernels.Batch)) kernels.Program { return idleProgram{} }

type idleProgram struct{ kernels.Program }
