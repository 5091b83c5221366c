package pipeline

import (
	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/kernels"
)

// A program has its stages for a batch with outputs, and for one without.
type program struct {
	base.Seal
	be            *Backend
	with, without []*stage
}

// A stage is consecutive operations on one device. On a GPU it is one graph.
type stage struct {
	device        int
	calls         []trace.Call // with the device's own arguments
	reads, writes []*buffer
	program       kernels.Program

	offloaded *offloaded // nil unless a GPU may do the stage in place of the CPU
}

// Compile implements [kernels.Backend].
func (be *Backend) Compile(forward func(*kernels.Batch)) kernels.Program {
	stages := func(outputs ...int32) []*stage {
		be.calls = nil
		forward(&kernels.Batch{Rows: make([]kernels.Row, 1), Outputs: outputs})
		return be.split(be.calls)
	}
	return &program{be: be, with: stages(0), without: stages()}
}

// split cuts calls into stages wherever the device changes, and around each that may be offloaded.
func (be *Backend) split(calls []trace.Call) (stages []*stage) {
	var candidates []*offloaded
	for len(calls) > 0 && be.err == nil {
		d, n := be.deviceOf(calls[0]), 1
		for n < len(calls) && be.deviceOf(calls[n]) == d && !mayOffload(calls[0]) && !mayOffload(calls[n]) {
			n++
		}
		s := be.newStage(d, calls[:n], nil)
		be.compile(s)
		if mayOffload(calls[0]) {
			s.offloaded = &offloaded{call: calls[0], kind: calls[0].String()}
			candidates = append(candidates, s.offloaded)
		}
		stages, calls = append(stages, s), calls[n:]
	}
	be.prepareOffload(candidates)
	return stages
}

// newStage allocates what the calls need on a device.
func (be *Backend) newStage(d int, calls []trace.Call, streamed map[*matrix]kernels.Matrix) *stage {
	s := &stage{device: d}
	bound := &binder{be: be, device: d, streamed: streamed}
	bound.next = trace.Observe(func(_ *kernels.Batch, c trace.Call) { s.calls = append(s.calls, c) })
	for _, c := range calls {
		c.Run(bound, &kernels.Batch{Rows: make([]kernels.Row, 1), Outputs: []int32{0}})
	}
	s.reads, s.writes = bound.reads, bound.writes
	return s
}

func (be *Backend) compile(s *stage) {
	if device := be.devices[s.device]; s.program == nil && be.err == nil {
		s.program = device.Compile(func(b *kernels.Batch) {
			for i := range s.calls {
				s.calls[i].Run(device, b)
			}
		})
	}
}

// Run implements [kernels.Program].
func (p *program) Run(b *kernels.Batch) {
	stages := p.with
	if len(b.Outputs) == 0 {
		stages = p.without
	}
	for _, s := range stages {
		if s.offloaded != nil && len(b.Rows) >= minOffloadRows {
			p.be.runFaster(s, b)
		} else {
			p.be.run(s, b)
		}
	}
}

func (be *Backend) run(s *stage, b *kernels.Batch) {
	for _, input := range s.reads {
		be.refresh(input, s.device, min(len(b.Rows), input.Rows()))
	}
	if be.err != nil {
		return
	}
	s.program.Run(b)
	for _, output := range s.writes {
		output.writtenOn(s.device)
	}
}
