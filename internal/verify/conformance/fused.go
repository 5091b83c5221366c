package conformance

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// A back end may fuse an operation with its neighbour. These cases have the pairs that models have, and some that only look like them.

func fusedCases() (cases []Case) {
	for _, types := range [][]tensor.Type{{tensor.Q8_0}, {tensor.F32, tensor.Q4_0}, {tensor.Q4_K, tensor.Q6_K}} {
		cases = append(cases, epilogueCase(types, 1, 3, 9, 33))
	}
	for _, dim := range []int{8, 72, 128, 264, kernels.MaxHeadDim} {
		cases = append(cases, qkNormCase(kernels.KVLayout{HeadDim: dim}))
	}
	return cases
}

// epilogueCase follows a matmul with each row-wise step that needs no norm.
func epilogueCase(types []tensor.Type, batches ...int) Case {
	const each, cols = 12, 256
	most, outputs := slices.Max(batches), each*len(types)
	limits := kernels.Limits{Rows: most, Outputs: most, Sequences: 1, Context: most}
	return compare(fmt.Sprintf("row-wise steps after matmuls %v", types), limits, func(r *rig) {
		var w []kernels.Matrix
		for _, t := range types {
			w = append(w, r.matrix(t, each, cols))
		}
		x, other, logits := r.buffer(most, cols), r.buffer(most, outputs), r.buffer(most, each)
		bias, gate := r.constant(outputs, r.normal(outputs, 1)), kernels.Columns{Buffer: r.constant(2, r.normal(2*most, 1)), First: 1, Count: 1}
		var ys []kernels.Buffer
		var ops []*kernels.RowOp
		for _, op := range []kernels.RowOp{
			{Bias: bias, Activation: kernels.GELU},
			{Y: kernels.All(other), Addend: kernels.All(other), Gate: gate, Activation: kernels.Sigmoid, Scale: 0.5},
			{Y: kernels.Columns{Buffer: x, Count: outputs}, Bias: bias}, // which the matmul's other threads still read
		} {
			ys = append(ys, r.buffer(most, outputs))
			op.X = kernels.All(ys[len(ys)-1])
			if op.Y.Buffer == nil {
				op.Y = op.X
			}
			ops = append(ops, &op)
		}
		run := r.compile(func(b *kernels.Batch) {
			for i, op := range ops {
				r.ops.MatMul(b, ys[i], x, kernels.Norm{}, w)
				r.ops.RowWise(b, op)
			}
			r.ops.Logits(b, logits, x, kernels.Norm{}, w[0])
			r.ops.RowWise(b, kernels.Softcap("", logits, 2))
		})
		for _, n := range batches {
			b := prompt(n)
			r.write(x, r.normal(n*cols, 1))
			r.write(other, r.normal(n*outputs, 1))
			run(b)
			for _, y := range append(ys, other, x) {
				r.read(y, n)
			}
			r.read(logits, len(b.Outputs))
		}
	})
}

// qkNormCase normalizes the queries and keys before attention, then the values too, and then groups that are not heads.
// It takes one head of the layout.
func qkNormCase(layout kernels.KVLayout) Case {
	layout.Heads = 1
	a, dim := attention{3, layout, 2, [][]int{{1}, {2}, {1}}}, layout.HeadDim
	return compare("QK-norm on heads "+sized(layout), a.limits(), func(r *rig) {
		rows, width := a.limits().Rows, (a.heads+2)*dim
		qkv, out := r.buffer(rows, width), r.buffer(rows, a.heads*dim)
		for _, size := range [][2]int{{width - dim, dim}, {width, dim}, {width, dim / 2}} {
			c, norm := a.newCache(r), kernels.RMSNorm("", kernels.Columns{Buffer: qkv, Count: size[0]}, r.norm(size[0]), size[1])
			run := r.compile(func(b *kernels.Batch) {
				r.ops.RowWise(b, norm)
				r.ops.Attend(b, out, qkv, c.rope, c.kv, c.settings)
			})
			for _, counts := range a.steps {
				b := c.batch(counts)
				r.write(qkv, r.normal(len(b.Rows)*width, a.deviation))
				run(b)
				r.read(out, len(b.Rows))
			}
		}
	})
}
