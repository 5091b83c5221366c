package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/gpu/timing"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/model/pipeline"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/sampler"
)

// Kernel is one operation of a step.
type Kernel struct {
	// Label is its place in the model, such as "blk.0.qk_norm".
	Label string
	// Operation is its kind: "Embed", "Project" (a matmul), "ProjectAdd" (one that adds to the residual stream), "Gate" (a GLU),
	// "Attend", "Adjust" (a row-wise step), "Consult" (MoE), "Convolve", "Recur" (the gated delta rule), "Logits" or "Sample".
	Operation string
	Device    string // that runs it, which differs from kernel to kernel in a split model
	Types     string // of its weights or its cache
	Shape     string // rows x columns, or query heads / key heads x head size
	Bytes     int    // the least that it must read

	// Time includes starting the kernel and waiting for it, which an ordinary step on a GPU does not pay for each.
	Time time.Duration
	// Counters and Modelled take the place of Time on the emulator. An operation that a GPU fuses into a neighbour has
	// no launch, and no time, of its own.
	Counters *Counters
	Modelled *Modelled
}

// Modelled is the time that an operation would add to a step on an H100, under three sets of assumptions. It comes from a
// model that has not been calibrated, and is no measurement.
type Modelled struct {
	Fast, Nominal, Slow time.Duration
}

// Counters is what the emulator counted while an operation ran.
type Counters struct {
	Launches                 uint64
	Instructions             uint64 // each counted once for a warp
	BytesLoaded, BytesStored uint64 // of global memory
	BankConflicts            uint64
	MMA                      uint64 // the instructions that run on tensor cores
}

// Trace decodes one token after a prompt, a kernel at a time, and says what each did. Other requests wait during that step.
func (e *Engine) Trace(ctx context.Context, prompt []int32, c sampler.Config) ([]Kernel, error) {
	// The first token comes out of the prompt's step, so it is the second that is decoded alone.
	// Asking for logits keeps a GPU from running ahead into that step.
	seq, err := e.newSequence(Request{Prompt: prompt, Sampling: c, MaxTokens: 2, IgnoreEOS: true, Logits: true})
	if err != nil {
		return nil, err
	} else if seq.maxLen < len(prompt)+2 {
		return nil, fmt.Errorf("%w: a trace needs room for two more tokens in the context of %d", ErrTooLong, e.info.Context)
	}
	seq.trace = new([]Kernel)
	if err := e.scheduler.submit(seq); err != nil {
		return nil, err
	}
	defer e.scheduler.cancel(seq)
	if err := seq.out.receive(ctx, func(Token) error { return nil }); err != nil {
		return nil, err
	}
	return *seq.trace, nil
}

// traceStep takes a step for one sequence alone, records it, and ends the sequence.
func (s *scheduler) traceStep(seq *sequence) error {
	be, b := s.model.Backend, &s.batch
	b.Rows = append(b.Rows[:0], kernels.Row{Token: seq.pending()[0], Pos: int32(seq.computed), Seq: int32(seq.slot)})
	b.Outputs = append(b.Outputs[:0], 0)
	slide(s.pool, &seq.table, seq.computed, seq.computed+1)
	setTables(b, seq.slot, &seq.table)
	if err := s.model.Prepare(seq.computed + 1); err != nil {
		return err
	}

	calls := trace.Calls(s.model.Walk)
	var runs []func() error
	for _, start := range split(be, b, calls) {
		runs = append(runs, func() error { start(); return be.Read(nil, s.model.Logits, 0) })
	}
	calls, runs = append(calls, trace.SampleCall(s.model.Logits)), append(runs, func() error {
		return s.sampler.Sample(s.model.Logits, []kernels.Draw{{Slot: seq.slot}}, s.results[:1])
	})
	for _, c := range calls {
		name := be.Name()
		if split, ok := be.(*pipeline.Backend); ok {
			name = split.NameOf(c)
		}
		*seq.trace = append(*seq.trace, Kernel{
			Label: c.Label, Operation: c.Operation, Device: name, Types: c.Types, Shape: c.Shape, Bytes: c.Bytes(1, 1, len(seq.tokens)),
		})
	}
	var err error
	if emulator := device.Emulator(be); emulator != nil {
		err = countEach(emulator, *seq.trace, runs)
	} else {
		err = timeEach(*seq.trace, runs)
	}
	if err == nil {
		s.retire(seq, nil)
	}
	return err
}

// split returns a function for each call that starts it on the batch.
func split(be kernels.Backend, b *kernels.Batch, calls []trace.Call) (starts []func()) {
	var operations []func(*kernels.Batch)
	for _, c := range calls {
		operations = append(operations, func(b *kernels.Batch) { c.Run(be, b) })
	}
	if gpu, ok := be.(device.GPU); ok {
		return gpu.Split(b, operations)
	}
	for _, operation := range operations {
		program := be.Compile(operation)
		starts = append(starts, func() { program.Run(b) })
	}
	return starts
}

func timeEach(rows []Kernel, runs []func() error) error {
	for pass := range 4 { // the first pays for what a device does only once, and any may be interrupted
		for i, run := range runs {
			start := time.Now()
			if err := run(); err != nil {
				return err
			}
			if took := time.Since(start); pass == 0 || took < rows[i].Time {
				rows[i].Time = took
			}
		}
	}
	return nil
}

// countEach runs the operations one by one, and models them as the one graph that they usually are.
func countEach(emulator *emu.Driver, rows []Kernel, runs []func() error) error {
	var step []*timing.Launch
	for i, run := range runs {
		emulator.ResetCounters()
		launches, err := emulator.Record(run)
		if err != nil {
			return err
		}
		c := emulator.Total()
		rows[i].Counters, step = &Counters{c.Launches, c.Instructions, c.BytesLoaded, c.BytesStored, c.BankConflicts, c.MMA}, append(step, launches...)
	}
	timing.AsOneGraph(step[:len(step)-1]) // the sampler follows the graph
	times := timing.Model(nil, step)
	for i := range rows {
		n := rows[i].Counters.Launches
		sum := timing.Sum(times[:n])
		duration := func(micros float64) time.Duration { return time.Duration(micros * float64(time.Microsecond)) }
		rows[i].Modelled, times = &Modelled{duration(sum.Fast), duration(sum.Nominal), duration(sum.Slow)}, times[n:]
	}
	return nil
}
