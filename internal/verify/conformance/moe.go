package conformance

import (
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

func moeCases() (cases []Case) {
	for _, t := range tensor.SupportedTypes() {
		cases = append(cases, moeOf(t).asCase())
	}
	return append(cases,
		moe{[3]tensor.Type{tensor.Q4_K, tensor.Q8_0, tensor.Q5_0}, 5, 2, 256, 96, []int{1, 4, 9}}.asCase(),
		moe{[3]tensor.Type{tensor.Q4_0, tensor.Q4_0, tensor.Q4_0}, 3, 2, 32, 32, []int{37, 1}}.asCase(),
		moe{[3]tensor.Type{tensor.Q8_0, tensor.Q8_0, tensor.Q8_0}, 260, 9, 32, 32, []int{1, 1, 1, 1, 4}}.asCase(),
		moe{[3]tensor.Type{tensor.Q4_0, tensor.Q4_0, tensor.Q4_0}, kernels.MaxExperts, kernels.MaxExpertsUsed, 32, 32, []int{2, 1, 1, 1}}.asCase(),
		moe{[3]tensor.Type{tensor.F16, tensor.F16, tensor.F16}, 3, 3, 32, 288, []int{1}}.asCase(),
		moe{[3]tensor.Type{tensor.MXFP4, tensor.MXFP4, tensor.MXFP4}, 3, 2, 320, 320, []int{1, 2, 9}}.biased(true), // a run and a quarter
		moe{[3]tensor.Type{tensor.Q4_0, tensor.Q8_0, tensor.Q8_0}, 3, 2, 32, 64, []int{1, 3, 9}}.biased(true),
		moe{[3]tensor.Type{tensor.Q8_0, tensor.Q8_0, tensor.Q8_0}, 3, 2, 64, 32, []int{1, 3, 9}}.biased(false),
	)
}

// moe runs MoE. The second row's router logits are zeros of either sign, the third has a NaN, and the fourth has
// many ties. Batches of one row take those in turn.
type moe struct {
	types                      [3]tensor.Type // of gate, up and down
	count, used, width, hidden int
	batches                    []int
}

// moeOf returns the smallest mixture that shows a type's kernels. A GPU has those for one row, a few and many.
func moeOf(t tensor.Type) moe {
	return moe{[3]tensor.Type{t, t, tensor.Q8_0}, 3, 2, max(t.BlockLen(), 32), 32, []int{1, 2, 17}}
}

func (m moe) limits() kernels.Limits {
	most := slices.Max(m.batches)
	return kernels.Limits{Rows: most, Outputs: most, Sequences: 1, Context: most}
}

func (m moe) asCase() Case {
	return compare(m.name(), m.limits(), m.play)
}

func (m moe) name() string {
	return fmt.Sprintf("%d of %d experts %v on %v rows", m.used, m.count, m.types, m.batches)
}

// biased returns a case whose biases take many of the products past the clamp, on either side.
func (m moe) biased(clamped bool) Case {
	return compare(fmt.Sprintf("%s, biased, clamped: %t", m.name(), clamped), m.limits(), func(r *rig) {
		bias := func(n int) kernels.Buffer { return r.constant(n, r.normal(m.count*n, 6)) }
		e := m.experts(r)
		e.Clamped, e.GateBias, e.UpBias, e.DownBias = clamped, bias(m.hidden), bias(m.hidden), bias(m.width)
		m.run(r, e)
	})
}

func (m moe) play(r *rig) { m.run(r, m.experts(r)) }

func (m moe) experts(r *rig) *kernels.Experts {
	most := slices.Max(m.batches)
	return &kernels.Experts{
		Count: m.count, Used: m.used, Activation: kernels.GELU, Scales: r.constant(m.count, r.normal(m.count, 1)),
		Gate: r.matrix(m.types[0], m.count*m.hidden, m.width), Up: r.matrix(m.types[1], m.count*m.hidden, m.width),
		Down:   r.matrix(m.types[2], m.count*m.width, m.hidden),
		Hidden: r.buffer(most*m.used, m.hidden), Out: r.buffer(most*m.used, m.width),
	}
}

func (m moe) run(r *rig, e *kernels.Experts) {
	most, scoreCols := slices.Max(m.batches), m.count+1
	x, y, scores, norm := r.buffer(most, m.width), r.buffer(most, m.width), r.buffer(most, scoreCols), r.norm(m.width)
	run := r.compile(func(b *kernels.Batch) {
		r.ops.MoE(b, y, x, norm, scores, e)
		r.ops.RowWise(b, kernels.Add("", kernels.All(x), kernels.All(y)))
	})
	for step, n := range m.batches {
		values := r.normal((4+n)*scoreCols, 2)
		for i := range scoreCols {
			values[scoreCols+i] = float32(math.Copysign(0, float64(values[i])))
			values[3*scoreCols+i] = float32(math.Round(float64(values[i])))
		}
		values[2*scoreCols+1] = float32(math.NaN())
		first := 0
		if n == 1 {
			first = step % 4
		}
		r.write(scores, values[first*scoreCols:][:n*scoreCols])
		r.write(x, r.normal(n*m.width, 3))
		run(prompt(n))
		r.read(y, n)
		r.read(x, n)
	}
}
