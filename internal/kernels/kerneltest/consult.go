package kerneltest

import (
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/tensor"
)

func consultCases() (cases []Case) {
	for _, t := range tensor.Supported {
		cases = append(cases, mixtureOf(t).asCase())
	}
	return append(cases,
		mixture{[3]tensor.Type{tensor.Q4_K, tensor.Q8_0, tensor.Q5_0}, 5, 2, 256, 96, []int{1, 4}}.asCase(),
		mixture{[3]tensor.Type{tensor.Q4_0, tensor.Q4_0, tensor.Q4_0}, 3, 2, 32, 32, []int{37, 1}}.asCase(),
		mixture{[3]tensor.Type{tensor.Q8_0, tensor.Q8_0, tensor.Q8_0}, 260, 9, 32, 32, []int{4}}.asCase(),
	)
}

// mixture runs Consult. In each batch the second row's scores are all equal, and the third has a NaN.
type mixture struct {
	types                      [3]tensor.Type // of gate, up and down
	count, used, width, hidden int
	batches                    []int
}

// mixtureOf returns the smallest mixture that shows a type's kernels.
func mixtureOf(t tensor.Type) mixture {
	return mixture{[3]tensor.Type{t, t, tensor.Q8_0}, 3, 2, max(t.BlockLen(), 32), 32, []int{1, 2}}
}

func (m mixture) asCase() Case {
	most := slices.Max(m.batches)
	name := fmt.Sprintf("%d of %d experts %v", m.used, m.count, m.types)
	return compare(name, kernels.Limits{Rows: most, Outputs: most, Sequences: 1, Context: most}, m.play)
}

func (m mixture) play(r *rig) {
	most, scoreCols := slices.Max(m.batches), m.count+1
	e := &kernels.Experts{
		Count: m.count, Used: m.used, Function: kernels.GELU, Factors: r.constant(m.count, r.normal(m.count, 1)),
		Gate: r.matrix(m.types[0], m.count*m.hidden, m.width), Up: r.matrix(m.types[1], m.count*m.hidden, m.width),
		Down:   r.matrix(m.types[2], m.count*m.width, m.hidden),
		Hidden: r.buffer(most*m.used, m.hidden), Out: r.buffer(most*m.used, m.width),
	}
	x, y, scores, norm := r.buffer(most, m.width), r.buffer(most, m.width), r.buffer(most, scoreCols), r.norm(m.width)
	run := r.compile(func(b *kernels.Batch) { r.ops.Consult(b, y, x, norm, scores, e) })
	for _, n := range m.batches {
		values := r.normal(max(n, 3)*scoreCols, 2)
		clear(values[scoreCols : 2*scoreCols])
		values[2*scoreCols+1] = float32(math.NaN())
		r.write(scores, values[:n*scoreCols])
		r.write(x, r.normal(n*m.width, 3))
		run(prompt(n))
		r.read(y, n)
	}
}
