package transformer

import (
	"github.com/lockstep/lockstep/internal/kernels"
)

// This file is how blocks read the residual stream, and how they add to it.

// adjust skips an adjustment that a model does without.
func adjust(ops kernels.Operations, b *kernels.Batch, a *kernels.Adjustment) {
	if a != nil {
		ops.Adjust(b, a)
	}
}

// An entry is the normalized stream. A product applies an RMS norm as it reads, but a LayerNorm takes a step of its own.
type entry struct {
	x         kernels.Buffer
	norm      kernels.Norm
	layerNorm *kernels.Adjustment
}

func (e *entry) read(ops kernels.Operations, b *kernels.Batch) (kernels.Buffer, kernels.Norm) {
	adjust(ops, b, e.layerNorm)
	return e.x, e.norm
}

// An exit multiplies a block's result by a last matrix, and adds that to the stream.
type exit struct {
	y      kernels.Buffer // the stream, or else what finish reads
	w      [1]kernels.Matrix
	finish *kernels.Adjustment
}

func (e *exit) add(ops kernels.Operations, b *kernels.Batch, result kernels.Buffer) {
	if e.finish == nil {
		ops.ProjectAdd(b, e.y, result, e.w[0])
		return
	}
	ops.Project(b, e.y, result, kernels.Norm{}, e.w[:])
	ops.Adjust(b, e.finish)
}

// stream is [rows, width].
func (l *loader) stream() kernels.Buffer { return l.scratch("stream", l.Width) }

func (l *loader) entry(norm string) entry {
	if !l.classic {
		return entry{x: l.stream(), norm: l.norm(norm, l.Width)}
	}
	x := l.scratch("normalized", l.Width)
	return entry{x: x, layerNorm: &kernels.Adjustment{
		Y: kernels.All(x), X: kernels.All(l.stream()), Norm: l.norm(norm, l.Width), Centre: true, Bias: l.vector(norm+".bias", l.Width),
	}}
}

// exit takes the names of a matrix, and of the norm that follows it in a sandwich.
func (l *loader) exit(matrix string, cols int, postNorm string) exit {
	e := exit{y: l.stream(), w: [1]kernels.Matrix{l.matrix(whole(matrix, cols, l.Width))}}
	if bias := l.bias(matrix, l.Width); bias != nil || l.sandwich {
		e.y = l.scratch("result", l.Width)
		e.finish = l.addition(e.y)
		if e.finish.Bias = bias; l.sandwich {
			e.finish.Norm = l.norm(postNorm, l.Width)
		}
	}
	return e
}

// addition adds a result to the stream.
func (l *loader) addition(result kernels.Buffer) *kernels.Adjustment {
	return &kernels.Adjustment{Y: kernels.All(l.stream()), X: kernels.All(result), Addend: kernels.All(l.stream())}
}

// inPlace makes an adjustment read and write the same columns.
func inPlace(c kernels.Columns, a kernels.Adjustment) *kernels.Adjustment {
	a.Y, a.X = c, c
	return &a
}

// A scaling multiplies the stream by a learned number.
type scaling struct{ *kernels.Adjustment }

func (s scaling) forward(ops kernels.Operations, b *kernels.Batch) { ops.Adjust(b, s.Adjustment) }

func (l *loader) scaling(name string) scaling {
	var factor float32
	if t, ok := l.find(name, 1); ok {
		if factor = t.Floats()[0]; factor == 0 {
			l.misshapen = append(l.misshapen, name+" is zero")
		}
	}
	return scaling{inPlace(kernels.All(l.stream()), kernels.Adjustment{Scale: factor})}
}
