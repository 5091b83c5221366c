package model

import (
	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/ref"
	"github.com/lockstep/lockstep/tensor"
)

// dryRun fills in a plan's bytes, by loading the model on back ends that only count them.
func (r *request) dryRun(p *Plan, gpus []device.GPU) error {
	var devices []kernels.Backend
	if len(gpus) < len(p.Shares) {
		devices = append(devices, newDryHost(p.Limits))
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

// A dryHost is the CPU in a dry run: ref, with no memory behind what it allocates.
type dryHost struct {
	kernels.Backend
	bytes int
}

func newDryHost(limits kernels.Limits) *dryHost { return &dryHost{Backend: ref.New(limits)} }

func (h *dryHost) Allocated() int { return h.bytes }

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
	return h.Backend.NewKV(layout, 0)
}

func (*dryHost) Write(kernels.Buffer, []float32) error { return nil }
