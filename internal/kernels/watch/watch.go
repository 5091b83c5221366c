// Package watch turns the operations of a forward pass into values, which can be listed, described and run one at a time.
package watch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/tensor"
)

// The operations that callers tell apart, by their names in [kernels.Operations] and [kernels.Sampler].
const (
	Embed      = "Embed"
	Project    = "Project"
	ProjectAdd = "ProjectAdd"
	Gate       = "Gate"
	Attend     = "Attend"
	Adjust     = "Adjust"
	Consult    = "Consult"
	Convolve   = "Convolve"
	Recur      = "Recur"
	Logits     = "Logits"
	Sample     = "Sample"
)

// A Call is one operation with its arguments.
type Call struct {
	Operation, Types, Shape string

	In, Out   kernels.Buffer // Embed has no In
	Weights   []kernels.Matrix
	Attention *kernels.Attention
	Layout    kernels.KVLayout
	Function  kernels.Function
	Experts   *kernels.Experts
	State     kernels.Buffer // a row for each sequence

	Run func(kernels.Operations, *kernels.Batch)
}

// SampleCall describes the draw from a row of logits. It cannot be run.
func SampleCall(logits kernels.Buffer) Call {
	return Call{Operation: Sample, Types: tensor.F32.String(), Shape: fmt.Sprint(logits.Cols()), In: logits, Out: kernels.NewShape(1, 1)}
}

func (c Call) String() string { return c.Operation + " " + c.Types + " " + c.Shape }

// Bytes is the least that the call must read when so many sequences each add some rows, and end up with so many keys:
// its weights, its keys and values, its state, or else its input.
func (c Call) Bytes(sequences, each, keys int) (total int) {
	switch {
	case c.Operation == Embed:
		return sequences * each * c.Weights[0].Stored().Bytes(c.Weights[0].Cols())
	case c.Operation == Attend:
		keys -= c.Attention.FirstVisible(kernels.Row{Pos: int32(keys - each)})
		return sequences * keys * c.Layout.PageBytes() / kernels.PageLen
	case c.State != nil:
		return sequences * 4 * c.State.Cols()
	case c.Weights == nil:
		return sequences * each * 4 * c.In.Cols()
	}
	for _, w := range c.Weights {
		total += w.Rows() * w.Stored().Bytes(w.Cols())
	}
	if c.Experts != nil { // every row may choose the same ones
		return total / c.Experts.Count * c.Experts.Used
	}
	return total
}

// Func implements [kernels.Operations]. It is given each call in place of a device.
type Func func(*kernels.Batch, Call)

var _ kernels.Operations = Func(nil)

// product returns a call that multiplies by matrices of the same width.
func product(operation string, y, x kernels.Buffer, w []kernels.Matrix, run func(kernels.Operations, *kernels.Batch)) Call {
	var types, rows []string
	for _, m := range w {
		types, rows = append(types, m.Stored().String()), append(rows, fmt.Sprint(m.Rows()))
	}
	return Call{
		Operation: operation, Types: strings.Join(slices.Compact(types), "+"), Shape: fmt.Sprintf("%sx%d", strings.Join(rows, "+"), w[0].Cols()),
		In: x, Out: y, Weights: w, Run: run,
	}
}

// Embed implements [kernels.Operations].
func (see Func) Embed(b *kernels.Batch, x kernels.Buffer, table kernels.Matrix) {
	see(b, product(Embed, x, nil, []kernels.Matrix{table}, func(ops kernels.Operations, b *kernels.Batch) { ops.Embed(b, x, table) }))
}

// Project implements [kernels.Operations].
func (see Func) Project(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, w []kernels.Matrix) {
	see(b, product(Project, y, x, w, func(ops kernels.Operations, b *kernels.Batch) { ops.Project(b, y, x, norm, w) }))
}

// ProjectAdd implements [kernels.Operations].
func (see Func) ProjectAdd(b *kernels.Batch, y, x kernels.Buffer, w kernels.Matrix) {
	see(b, product(ProjectAdd, y, x, []kernels.Matrix{w}, func(ops kernels.Operations, b *kernels.Batch) { ops.ProjectAdd(b, y, x, w) }))
}

// Gate implements [kernels.Operations].
func (see Func) Gate(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, gate, up kernels.Matrix, f kernels.Function) {
	c := product(Gate, y, x, []kernels.Matrix{gate, up}, func(ops kernels.Operations, b *kernels.Batch) {
		ops.Gate(b, y, x, norm, gate, up, f)
	})
	c.Function = f
	see(b, c)
}

// Attend implements [kernels.Operations].
func (see Func) Attend(b *kernels.Batch, mix, qkv kernels.Buffer, kv kernels.KV, a *kernels.Attention) {
	l := kv.Layout()
	shape := fmt.Sprintf("%d/%dx%d", a.Heads, l.Heads, l.HeadDim)
	if a.Window > 0 {
		shape += fmt.Sprintf(",last%d", a.Window)
	}
	if a.Shared {
		shape += ",shared"
	}
	see(b, Call{
		Operation: Attend, Types: tensor.F16.String(), Shape: shape,
		In: qkv, Out: mix, Attention: a, Layout: l,
		Run: func(ops kernels.Operations, b *kernels.Batch) { ops.Attend(b, mix, qkv, kv, a) },
	})
}

// Adjust implements [kernels.Operations].
func (see Func) Adjust(b *kernels.Batch, a *kernels.Adjustment) {
	see(b, Call{
		Operation: Adjust, Types: tensor.F32.String(), Shape: fmt.Sprint(a.X.Count), In: kernels.NewShape(1, a.X.Count), Out: a.Y.Buffer,
		Run: func(ops kernels.Operations, b *kernels.Batch) {
			if a.Rows(b) > 0 {
				ops.Adjust(b, a)
			}
		},
	})
}

// Consult implements [kernels.Operations].
func (see Func) Consult(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, scores kernels.Buffer, e *kernels.Experts) {
	c := product(Consult, y, x, []kernels.Matrix{e.Gate, e.Up, e.Down}, func(ops kernels.Operations, b *kernels.Batch) {
		ops.Consult(b, y, x, norm, scores, e)
	})
	c.Experts, c.Shape = e, fmt.Sprintf("%d/%dx%dx%d", e.Used, e.Count, e.Down.Cols(), e.Up.Cols())
	see(b, c)
}

// Convolve implements [kernels.Operations].
func (see Func) Convolve(b *kernels.Batch, x, filter, history kernels.Buffer) {
	see(b, Call{
		Operation: Convolve, Types: tensor.F32.String(), Shape: fmt.Sprintf("%dx%d", filter.Rows(), filter.Cols()), In: x, Out: x, State: history,
		Run: func(ops kernels.Operations, b *kernels.Batch) { ops.Convolve(b, x, filter, history) },
	})
}

// Recur implements [kernels.Operations].
func (see Func) Recur(b *kernels.Batch, y, x, state kernels.Buffer, r *kernels.Recurrence) {
	see(b, Call{
		Operation: Recur, Types: tensor.F32.String(), Shape: fmt.Sprintf("%d/%dx%d", r.ValueHeads, r.KeyHeads, r.Dim), In: x, Out: y, State: state,
		Run: func(ops kernels.Operations, b *kernels.Batch) { ops.Recur(b, y, x, state, r) },
	})
}

// Logits implements [kernels.Operations].
func (see Func) Logits(b *kernels.Batch, logits, x kernels.Buffer, norm kernels.Norm, w kernels.Matrix) {
	see(b, product(Logits, logits, x, []kernels.Matrix{w}, func(ops kernels.Operations, b *kernels.Batch) {
		if len(b.Outputs) > 0 {
			ops.Logits(b, logits, x, norm, w)
		}
	}))
}
