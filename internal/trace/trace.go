// Package trace turns the operations of a forward pass into values, which can be listed, described and run one at a time.
package trace

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// The values of [Call.Operation]. Traces and reports were released with these, so they stay.
const (
	Embed          = "Embed"
	MatMul         = "Project"
	MatMulAdd      = "ProjectAdd"
	GLU            = "Gate"
	Attend         = "Attend"
	RowWise        = "Adjust"
	MoE            = "Consult"
	Conv1D         = "Convolve"
	GatedDeltaRule = "Recur"
	Logits         = "Logits"
	Sample         = "Sample"
)

// A Call is one operation with its arguments.
type Call struct {
	Label                   string // its place in the model, such as "blk.0.qk_norm"
	Operation, Types, Shape string

	In, Out    kernels.Buffer // Embed has no In
	Weights    []kernels.Matrix
	Norm       kernels.Norm // of In, before the Weights
	Attention  *kernels.Attention
	KV         kernels.KV
	Layout     kernels.KVLayout
	Rope       kernels.Buffer
	Activation kernels.Activation
	RowOp      *kernels.RowOp
	Experts    *kernels.Experts
	Conv       *kernels.Conv
	DeltaNet   *kernels.DeltaNet
	State      kernels.Buffer // a row for each sequence

	Run func(kernels.Operations, *kernels.Batch)
}

// SampleCall describes the draw from a row of logits. It cannot be run.
func SampleCall(logits kernels.Buffer) Call {
	return Call{Label: "sample", Operation: Sample, Types: tensor.F32.String(), Shape: fmt.Sprint(logits.Cols()), In: logits, Out: base.NewShape(1, 1)}
}

func (c Call) String() string { return c.Operation + " " + c.Types + " " + c.Shape }

// Bytes is the least that the call must read when each of the sequences adds some rows, and ends up with the given keys:
// its weights, its keys and values, its state, or else its input.
func (c Call) Bytes(sequences, each, keys int) (total int) {
	switch {
	case c.Operation == Embed:
		return sequences * each * c.Weights[0].Type().Bytes(c.Weights[0].Cols())
	case c.Operation == Attend:
		keys -= c.Attention.FirstVisible(kernels.Row{Pos: int32(keys - each)})
		return sequences * keys * c.Layout.PageBytes() / kernels.PageLen
	case c.State != nil:
		return sequences * 4 * c.State.Cols()
	case c.Weights == nil:
		return sequences * each * 4 * c.In.Cols()
	}
	for _, w := range c.Weights {
		total += w.Rows() * w.Type().Bytes(w.Cols())
	}
	if c.Experts != nil { // every row may choose the same ones
		return total / c.Experts.Count * c.Experts.Used
	}
	return total
}

// Calls lists the operations that walk calls, without running them.
func Calls(walk func(kernels.Operations)) (calls []Call) {
	walk(Observe(func(_ *kernels.Batch, c Call) { calls = append(calls, c) }))
	return calls
}

// Observe returns operations that give each call to see, in place of a device.
func Observe(see func(*kernels.Batch, Call)) kernels.Operations { return observer{see: see} }

type observer struct {
	base.Seal
	see func(*kernels.Batch, Call)
}

// matmul returns a call that multiplies by matrices of the same width.
func matmul(operation string, y, x kernels.Buffer, norm kernels.Norm, w []kernels.Matrix, run func(kernels.Operations, *kernels.Batch)) Call {
	var types, rows []string
	for _, m := range w {
		types, rows = append(types, m.Type().String()), append(rows, fmt.Sprint(m.Rows()))
	}
	return Call{
		Label: w[0].Name(), Operation: operation, Types: strings.Join(slices.Compact(types), "+"), Shape: fmt.Sprintf("%sx%d", strings.Join(rows, "+"), w[0].Cols()),
		In: x, Out: y, Weights: w, Norm: norm, Run: run,
	}
}

// Embed implements [kernels.Operations].
func (o observer) Embed(b *kernels.Batch, x kernels.Buffer, table kernels.Matrix) {
	o.see(b, matmul(Embed, x, nil, kernels.Norm{}, []kernels.Matrix{table}, func(ops kernels.Operations, b *kernels.Batch) { ops.Embed(b, x, table) }))
}

// MatMul implements [kernels.Operations].
func (o observer) MatMul(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, w []kernels.Matrix) {
	o.see(b, matmul(MatMul, y, x, norm, w, func(ops kernels.Operations, b *kernels.Batch) { ops.MatMul(b, y, x, norm, w) }))
}

// MatMulAdd implements [kernels.Operations].
func (o observer) MatMulAdd(b *kernels.Batch, y, x kernels.Buffer, w kernels.Matrix) {
	o.see(b, matmul(MatMulAdd, y, x, kernels.Norm{}, []kernels.Matrix{w}, func(ops kernels.Operations, b *kernels.Batch) { ops.MatMulAdd(b, y, x, w) }))
}

// GLU implements [kernels.Operations].
func (o observer) GLU(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, gate, up kernels.Matrix, f kernels.Activation) {
	c := matmul(GLU, y, x, norm, []kernels.Matrix{gate, up}, func(ops kernels.Operations, b *kernels.Batch) {
		ops.GLU(b, y, x, norm, gate, up, f)
	})
	c.Activation = f
	o.see(b, c)
}

// Attend implements [kernels.Operations].
func (o observer) Attend(b *kernels.Batch, attnOut, qkv, rope kernels.Buffer, kv kernels.KV, a *kernels.Attention) {
	l := kv.Layout()
	shape := fmt.Sprintf("%d/%dx%d", a.Heads, l.Heads, l.HeadDim)
	if a.Window > 0 {
		shape += fmt.Sprintf(",last%d", a.Window)
	}
	if a.Shared {
		shape += ",shared"
	}
	o.see(b, Call{
		Label: a.Label, Operation: Attend, Types: strings.ToUpper(l.Type.String()), Shape: shape,
		In: qkv, Out: attnOut, Attention: a, KV: kv, Layout: l, Rope: rope,
		Run: func(ops kernels.Operations, b *kernels.Batch) { ops.Attend(b, attnOut, qkv, rope, kv, a) },
	})
}

// RowWise implements [kernels.Operations].
func (o observer) RowWise(b *kernels.Batch, a *kernels.RowOp) {
	o.see(b, Call{
		Label: a.Label, Operation: RowWise, Types: tensor.F32.String(), Shape: fmt.Sprint(a.X.Count), In: base.NewShape(1, a.X.Count), Out: a.Y.Buffer, RowOp: a,
		Run: func(ops kernels.Operations, b *kernels.Batch) {
			if a.Rows(b) > 0 {
				ops.RowWise(b, a)
			}
		},
	})
}

// MoE implements [kernels.Operations].
func (o observer) MoE(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, routerLogits kernels.Buffer, e *kernels.Experts) {
	c := matmul(MoE, y, x, norm, []kernels.Matrix{e.Gate, e.Up, e.Down}, func(ops kernels.Operations, b *kernels.Batch) {
		ops.MoE(b, y, x, norm, routerLogits, e)
	})
	c.Activation = e.Activation
	c.Label, c.Experts, c.Shape = e.Label, e, fmt.Sprintf("%d/%dx%dx%d", e.Used, e.Count, e.Down.Cols(), e.Up.Cols())
	o.see(b, c)
}

// Conv1D implements [kernels.Operations].
func (o observer) Conv1D(b *kernels.Batch, x, state kernels.Buffer, c *kernels.Conv) {
	o.see(b, Call{
		Label: c.Label, Operation: Conv1D, Types: tensor.F32.String(), Shape: fmt.Sprintf("%dx%d", c.Filter.Rows(), c.Filter.Cols()), In: x, Out: x, State: state, Conv: c,
		Run: func(ops kernels.Operations, b *kernels.Batch) { ops.Conv1D(b, x, state, c) },
	})
}

// GatedDeltaRule implements [kernels.Operations].
func (o observer) GatedDeltaRule(b *kernels.Batch, y, x, state kernels.Buffer, r *kernels.DeltaNet) {
	o.see(b, Call{
		Label: r.Label, Operation: GatedDeltaRule, Types: tensor.F32.String(), Shape: fmt.Sprintf("%d/%dx%d", r.ValueHeads, r.KeyHeads, r.Dim), In: x, Out: y, State: state, DeltaNet: r,
		Run: func(ops kernels.Operations, b *kernels.Batch) { ops.GatedDeltaRule(b, y, x, state, r) },
	})
}

// Logits implements [kernels.Operations].
func (o observer) Logits(b *kernels.Batch, logits, x kernels.Buffer, norm kernels.Norm, w kernels.Matrix) {
	c := matmul(Logits, logits, x, norm, []kernels.Matrix{w}, func(ops kernels.Operations, b *kernels.Batch) {
		if len(b.Outputs) > 0 {
			ops.Logits(b, logits, x, norm, w)
		}
	})
	c.Label = "output" // even if the matrix is that of the embeddings
	o.see(b, c)
}
