package cuda

import (
	"errors"
	"maps"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

var errDryRun = errors.New("this back end only plans")

// A dryRun is a back end that takes no memory, runs nothing and gives no results. It notes the memory that it would take, and
// the modules that it would load.
type dryRun struct {
	*backend
	needed map[string]bool // nil if only the memory matters
}

// DryRun returns a [base.DryRun] with this back end's GPU and options.
func (be *backend) DryRun(limits kernels.Limits) kernels.Backend { return be.newDryRun(limits, nil) }

func (be *backend) newDryRun(limits kernels.Limits, needed map[string]bool) dryRun {
	idle := &device{card: be.card, err: errDryRun} // a device that has failed makes no calls
	d := dryRun{&backend{device: idle, limits: limits, options: be.options}, needed}
	d.count(4*maxBatchWords(limits), 4*limits.Sequences)
	return d
}

// count adds allocations as the driver makes them: it gives a large one whole pages, and packs the small ones.
func (d *device) count(allocations ...int) {
	const page, alignment = 2 << 20, 512
	for _, bytes := range allocations {
		step := alignment
		if bytes > page/2 {
			step = page
		}
		d.counted += ceilDiv(bytes, step) * step
	}
}

// Allocated implements [base.DryRun].
func (d dryRun) Allocated() int { return d.counted }

func (d dryRun) needs(module string) {
	if d.needed != nil {
		d.needed[module] = true
	}
}

func (d dryRun) NewMatrix(t tensor.Tensor) (kernels.Matrix, error) {
	m := newMatrix(t)
	d.needs(m.module("repack"))
	d.count(m.bytes())
	d.reserve(&d.fileRows, m.stageBytes())
	return m, nil
}

func (d dryRun) NewStreamed(groups [][]tensor.Tensor) ([][]kernels.Matrix, func(int) error, error) {
	matrices, bytes := overlay(groups)
	d.reserve(&d.streamed, bytes)
	for _, group := range matrices {
		for _, m := range group {
			d.reserve(&d.fileRows, m.(*matrix).stageBytes())
		}
	}
	return matrices, nil, nil
}

func (d dryRun) NewBuffer(rows, cols int) (kernels.Buffer, error) {
	d.count(4 * rows * cols)
	return &buffer{Shape: base.NewShape(rows, cols)}, nil
}

func (d dryRun) NewKV(layout kernels.KVLayout, pages int) (kernels.KV, error) {
	d.count(pages * layout.PageBytes())
	return newCache(layout, 0), nil
}

func (d dryRun) CopyRow(kernels.Buffer, int, int) { d.needs("copy") }

func (d dryRun) Compile(forward func(*kernels.Batch)) kernels.Program {
	if d.needed != nil {
		maps.Copy(d.needed, d.modulesOf(forward))
	} else {
		d.newPlan(d.fullBucket(d.limits.Rows), forward) // the largest reserves the scratch for all
	}
	return idleProgram{}
}

type idleProgram struct{ base.Seal }

func (idleProgram) Run(*kernels.Batch) {}

func (dryRun) Write(kernels.Buffer, []float32) error     { return nil }
func (dryRun) Read([]float32, kernels.Buffer, int) error { return nil }
func (dryRun) Close() error                              { return nil }
