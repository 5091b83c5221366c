package transformer

import (
	"cmp"

	"github.com/lockstep/lockstep/kernels"
)

// This file is how the parts of a layer read the residual stream, and how they add to it.

// A preNorm normalizes the stream for a matmul.
type preNorm struct {
	rms       kernels.Norm
	layerNorm *kernels.RowOp
}

// apply returns the matmul's input, and the RMSNorm that it applies as it reads. A LayerNorm takes a step of its own.
func (n *preNorm) apply(ops kernels.Operations, b *kernels.Batch, x kernels.Buffer) (kernels.Buffer, kernels.Norm) {
	if n.layerNorm == nil {
		return x, n.rms
	}
	ops.RowWise(b, n.layerNorm)
	return n.layerNorm.Y.Buffer, kernels.Norm{}
}

// A residual is the output matrix of attention or of a feed-forward network.
type residual struct {
	w      [1]kernels.Matrix
	finish *kernels.RowOp // adds the matmul's result to the stream, after a bias or a post-norm; nil if there is neither
}

// add sets x += w * in.
func (r *residual) add(ops kernels.Operations, b *kernels.Batch, x, in kernels.Buffer) {
	if r.finish == nil {
		ops.MatMulAdd(b, x, in, r.w[0])
		return
	}
	ops.MatMul(b, r.finish.X.Buffer, in, kernels.Norm{}, r.w[:])
	ops.RowWise(b, r.finish)
}

// stream is [rows, width].
func (l *loader) stream() kernels.Buffer { return l.scratch("stream", l.Width) }

func (l *loader) preNorm(name string) preNorm {
	if !l.layerNorm {
		return preNorm{rms: l.norm(name, l.Width)}
	}
	y, x := kernels.All(l.scratch("normalized", l.Width)), kernels.All(l.stream())
	return preNorm{layerNorm: kernels.LayerNorm(name, y, x, l.norm(name, l.Width), l.vector(name+".bias", l.Width))}
}

// residual takes the names of a matrix, and of the norm that follows it in a family that has post-norms.
func (l *loader) residual(matrix string, cols int, postNorm string) residual {
	r := residual{w: [1]kernels.Matrix{l.matrix(whole(matrix, cols, l.Width))}}
	if bias := l.bias(matrix, l.Width); bias != nil || l.postNorms {
		r.finish = kernels.Add(matrix+"_bias", kernels.All(l.stream()), kernels.All(l.scratch("result", l.Width)))
		r.finish.Bias = bias
	}
	if l.postNorms {
		r.finish.Label, r.finish.Norm = postNorm, l.norm(postNorm, l.Width)
		r.finish.Norm.Epsilon = cmp.Or(l.postNormEpsilon, l.epsilon)
	}
	return r
}

// outputScale multiplies the stream by a learned number.
func (l *loader) outputScale(name string) *kernels.RowOp {
	var factor float32
	if t, ok := l.find(name+".weight", 1); ok && t.Data != nil { // or only the file's head has been read
		factor = t.Floats()[0]
		if factor == 0 {
			l.misshapen = append(l.misshapen, t.Name+" is zero")
		}
	}
	return kernels.Scale(name, kernels.All(l.stream()), factor)
}
