package pipeline

import (
	"math/bits"
	"slices"
	"time"

	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// Offload is llama.cpp's op offload. A prompt does so much arithmetic for each weight that it can pay to send the CPU's weights
// to a GPU, one matmul at a time. Whether it does depends on the bus, the cores and the rows, so both ways are timed as they run.
//
// With it the first device is the CPU, and the second is that GPU.
type Offload struct {
	// Streams reports whether a tensor may be kept, to be read again, and gives the same bits on both devices.
	Streams func(tensor.Tensor) bool
	// Guard runs each such reading, and says if the file failed it.
	Guard func(read func() error) error
}

const (
	host, streamer = 0, 1 // devices

	minOffloadRows = 32 // more than a draft has
	trials         = 2  // of each way; the first pays for what is done only once
	patience       = 30 // the slower way is tried again once the faster has run for so many times as long
)

// A streamingGPU has room for one group of matrices at a time.
type streamingGPU interface {
	NewStreamed(groups [][]tensor.Tensor) (matrices [][]kernels.Matrix, upload func(group int) error, err error)
}

// offloaded is one of the CPU's matmuls on the GPU.
type offloaded struct {
	call   trace.Call
	kind   string // equal for those that cost the same
	upload func() error
	warm   bool // it has run, so its graph is made and its weights are mapped
	*stage      // it is compiled when it is first used
}

func mayOffload(c trace.Call) bool {
	return c.Operation != trace.Embed && c.Operation != trace.Logits && len(c.Weights) > 0 &&
		!slices.ContainsFunc(c.Weights, func(w kernels.Matrix) bool { return w.(*matrix).source == nil })
}

// prepareOffload takes all the memory that the operations will need on the GPU.
func (be *Backend) prepareOffload(all []*offloaded) {
	if len(all) == 0 || be.err != nil {
		return
	}
	groups := make([][]tensor.Tensor, len(all))
	for i, o := range all {
		for _, w := range o.call.Weights {
			groups[i] = append(groups[i], *w.(*matrix).source)
		}
	}
	matrices, upload, err := be.devices[streamer].(streamingGPU).NewStreamed(groups)
	compiled := map[string]bool{}
	for i := 0; i < len(all) && be.check(streamer, err); i++ {
		o, streamed := all[i], map[*matrix]kernels.Matrix{}
		for j, w := range o.call.Weights {
			streamed[w.(*matrix)] = matrices[i][j]
		}
		o.stage, o.upload = be.newStage(streamer, []trace.Call{o.call}, streamed), func() error { return upload(i) }
		if !compiled[o.kind] { // which loads the modules and reserves the scratch for all of its kind
			compiled[o.kind] = true
			be.compile(o.stage)
		}
	}
}

type costKey struct {
	kind string
	rows int // as a power of two
}

// A cost is the seconds that each way has lately taken: the CPU for a row, and the GPU, which waits for the weights, for any number.
type cost struct {
	cpu, gpu timer
}

type timer struct {
	runs    int
	seconds float64
	idle    float64 // the seconds that the other way has run since this one last did
}

func (t *timer) add(seconds float64) {
	if t.runs++; t.runs <= trials || t.idle > 0 {
		t.seconds = seconds
	} else {
		t.seconds += (seconds - t.seconds) / 4
	}
	t.idle = 0
}

func (c *cost) record(onGPU bool, rows int, seconds float64) {
	if onGPU {
		c.gpu.add(seconds)
		c.cpu.idle += seconds
	} else {
		c.cpu.add(seconds / float64(rows))
		c.gpu.idle += seconds
	}
}

// favoursGPU gives the GPU its second chances only where it is warm, since its trials could not be.
func (c *cost) favoursGPU(rows int, warm bool) bool {
	cpu := c.cpu.seconds * float64(rows)
	switch {
	case c.cpu.runs < trials || c.gpu.runs < trials:
		return c.gpu.runs <= c.cpu.runs
	case c.gpu.seconds < cpu:
		return c.cpu.idle < patience*cpu
	}
	return warm && c.gpu.idle > patience*c.gpu.seconds
}

// runFaster runs a stage of the CPU's, or else the same on the GPU.
func (be *Backend) runFaster(s *stage, b *kernels.Batch) {
	o, rows := s.offloaded, len(b.Rows)
	key := costKey{o.kind, bits.Len(uint(rows - 1))}
	if be.costs[key] == nil {
		be.costs[key] = &cost{}
	}
	c, start := be.costs[key], time.Now()
	onGPU := c.favoursGPU(rows, o.warm)
	if !onGPU {
		be.run(s, b)
	} else if be.compile(o.stage); be.err == nil && be.check(streamer, be.offload.Guard(o.upload)) {
		be.run(o.stage, b)
		be.wait(streamer)
		o.warm = true
	}
	c.record(onGPU, rows, time.Since(start).Seconds())
}
