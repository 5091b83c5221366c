package conformance

import (
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// ApproximateCases returns the suite for a back end that may round to 16 bits the activations of 16-bit matrices, and
// attention's queries and weights, and add in any order. An exact back end passes it too.
func ApproximateCases() []Case {
	kv := func(heads, dim int) kernels.KVLayout { return kernels.KVLayout{Heads: heads, HeadDim: dim} }
	cases := approximateQuantizedKVCases()
	for _, t := range halfTypes {
		cases = append(cases,
			integerMatMuls{t, 1, 1, []int{5}}.asCase(),
			integerMatMuls{t, 129, 129, []int{65, 33}}.asCase(),
			integerMatMuls{t, 17, 1300, []int{17, 1, 16}}.asCase(),
			moe{[3]tensor.Type{t, t, t}, 3, 2, 32, 32, []int{110, 9}}.onIntegers(),
		)
	}
	return append(cases,
		// Prompts start and end on both sides of a page's edge, and share steps with each other and with decoded rows.
		attention{1, kv(1, 8), 1, [][]int{{63, 2}, {66, 1}, {1, 1}, {0, 127}}}.asBoundedCase(),
		attention{6, kv(2, 48), 1, [][]int{{22, 1, 1}, {1, 43, 0}, {1, 21, 1}}}.asBoundedCase(),
		attention{4, kv(1, 128), 1, [][]int{{17}, {48}}}.asBoundedCase(),
		attention{9, kv(1, 72), 1, [][]int{slices.Repeat([]int{1}, 17), {2, 0, 15}}}.asBoundedCase(),
		attention{1, kv(1, 16), 1, [][]int{slices.Repeat([]int{1}, 67)}}.asBoundedCase(),
		attention{2, kv(1, 64), 4, [][]int{{130}}}.asBoundedCase(), // scores so far apart that most weights are zero
		attention{2, kv(2, 256), 1, [][]int{{17}}}.asBoundedCase(),
		attention{2, kv(1, 136), 1, [][]int{{66, 17}}}.asBoundedCase(),
		attention{3, kv(1, 392), 1, [][]int{{35}}}.asBoundedCase(),
		attention{1, kv(1, kernels.MaxHeadDim), 1, [][]int{{30}, {37}}}.asBoundedCase(),
		attention{1, kv(1, 8), 1, [][]int{{17, 17, 17, 17, 1, 18}}}.asBoundedCase(),

		// A window hides the first keys that a block reads from its later rows.
		windowed{attention{1, kv(1, 8), 1, [][]int{{60, 1}, {140, 20}}}, 5}.asBoundedCase(),
		windowed{attention{4, kv(2, 48), 1, [][]int{{50}, {100}}}, 70}.asBoundedCase(),
		windowed{attention{1, kv(1, 264), 1, [][]int{{70}}}, 20}.asBoundedCase(),

		sunk{attention{6, kv(2, 64), 1, [][]int{{20}, {50, 1}}}, 0}.asBoundedCase(),
		sunk{attention{3, kv(1, 136), 1, [][]int{{18}}}, 4}.asBoundedCase(),
	)
}

// halfTypes are those whose matmuls may be approximate.
var halfTypes = []tensor.Type{tensor.F16, tensor.BF16}

// bound is how far an output may lie from ref's. Rounding the softmax weights to F16 moves it by up to 2^-11 of the
// largest value, which is about four deviations. Rounding the queries moves each score by about 2^-11 of the scores'
// deviation, which is the square of ours, and each weight by that share of itself. Rounding a Q8_0 cache's keys and
// values to F16 does both again.
func (a attention) bound() float64 {
	deviation := float64(a.deviation)
	bound := 0x1p-11 * 4 * deviation * (1 + deviation*deviation)
	if a.layout.Type == kernels.KVQ8_0 {
		bound *= 2
	}
	return bound
}

func (a attention) asBoundedCase() Case {
	name := fmt.Sprintf("approximate attention of %d heads on %d %s", a.heads, a.layout.Heads, sized(a.layout))
	return a.bounded(name, a.play)
}

func (w windowed) asBoundedCase() Case { return w.bounded("approximate "+w.asCase().Name, w.play) }

func (a attention) bounded(name string, script func(*rig)) Case {
	return Case{name, func(open Open) error {
		want, err := play(refOracle.open, a.limits(), script)
		if err != nil {
			return fmt.Errorf("%s, on ref: %w", name, err)
		}
		got, err := play(open, a.limits(), script)
		for i := 0; i < len(want) && err == nil; i++ {
			err = want[i].within(got[i], a.bound())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	}}
}

// within allows each value to differ by the bound, but NaN must meet NaN.
func (want reading) within(got reading, bound float64) error {
	for i := range want.values {
		g, w := float64(got.values[i]), float64(want.values[i])
		if math.IsNaN(g) != math.IsNaN(w) || math.Abs(g-w) > bound {
			return fmt.Errorf("%s: row %d, column %d is %g, but ref has %g, and the bound is %.2g",
				want.source, i/want.cols, i%want.cols, g, w, bound)
		}
	}
	return nil
}

// integerMatMuls runs the matmuls of 16-bit matrices on small integers. Nothing then rounds, in their type or in any order of
// summation, so the results must have ref's bits.
type integerMatMuls struct {
	typ        tensor.Type
	rows, cols int
	batches    []int // the number of rows in each step
}

func (p integerMatMuls) asCase() Case {
	most := slices.Max(p.batches)
	limits := kernels.Limits{Rows: most, Outputs: most, Sequences: 2, Context: most}
	return compare(fmt.Sprintf("matmuls %s %dx%d on small integers", p.typ, p.rows, p.cols), limits, p.play)
}

// twoSequences returns a batch of n rows that is no draft. A GPU keeps those exact.
func twoSequences(n int) *kernels.Batch {
	b := &kernels.Batch{Rows: make([]kernels.Row, n), Pages: [][]int32{{0}, {0}}}
	b.Rows[n-1].Seq = 1
	return b
}

// draw returns n values, each one of the choices.
func (r *rig) draw(n int, choices ...float32) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = choices[r.rng.IntN(len(choices))]
	}
	return values
}

func (r *rig) encoded(typ tensor.Type, cols int, values []float32) kernels.Matrix {
	t := tensor.Tensor{Type: typ, Shape: []int{cols, len(values) / cols}, Data: make([]byte, typ.Bytes(len(values)))}
	typ.Encode(t.Data, values)
	return r.weights(t)
}

func (p integerMatMuls) play(r *rig) {
	integers := func(n int) []float32 { return r.draw(n, -7, -4, -2, -1, 0, 1, 2, 3, 5, 8) }
	matrix := func() kernels.Matrix { return r.encoded(p.typ, p.cols, integers(p.rows*p.cols)) }
	most, first, second := slices.Max(p.batches), matrix(), matrix()
	norm := kernels.Norm{Weight: r.constant(p.cols, integers(p.cols))} // of signs, with no epsilon: the scale is 1
	signs, x := r.buffer(most, p.cols), r.buffer(most, p.cols)
	stacked, added, gated := r.buffer(most, 2*p.rows), r.buffer(most, p.rows), r.buffer(most, p.rows)
	run := r.compile(func(b *kernels.Batch) {
		r.ops.MatMul(b, stacked, signs, norm, []kernels.Matrix{first, second})
		r.ops.MatMulAdd(b, added, x, first)
		r.ops.GLU(b, gated, signs, norm, first, second, kernels.SiLU)
	})
	for _, n := range p.batches {
		b := twoSequences(n)
		input := integers(n * p.cols)
		for row, factor := range []float32{0x1p40, 0x1p-40, 0, float32(math.NaN())}[:min(n-1, 4)] {
			scaleBy(factor)(input[row*p.cols:][:p.cols]) // F16 itself cannot hold the first two
		}
		r.write(x, input)
		r.write(signs, r.draw(n*p.cols, -1, 1))
		r.write(added, r.draw(n*p.rows, 0, 0, 3))
		run(b)
		for _, y := range []kernels.Buffer{stacked, added, gated} {
			r.read(y, n)
		}
	}
}

// onIntegers does the same for experts. With no activation and mostly zeros, even the hidden values stay small integers.
func (m moe) onIntegers() Case {
	limits := m.limits()
	limits.Sequences = 2
	return compare(m.asCase().Name+" on small integers", limits, func(r *rig) {
		most := m.limits().Rows
		matrix := func(i, rows, cols int) kernels.Matrix {
			return r.encoded(m.types[i], cols, r.draw(m.count*rows*cols, -1, 0, 0, 0, 1))
		}
		e := &kernels.Experts{
			Count: m.count, Used: m.used, Activation: kernels.Identity, Scales: r.constant(m.count, r.normal(m.count, 1)),
			Gate: matrix(0, m.hidden, m.width), Up: matrix(1, m.hidden, m.width), Down: matrix(2, m.width, m.hidden),
			Hidden: r.buffer(most*m.used, m.hidden), Out: r.buffer(most*m.used, m.width),
		}
		x, y, scores := r.buffer(most, m.width), r.buffer(most, m.width), r.buffer(most, m.count)
		norm := kernels.Norm{Weight: r.constant(m.width, r.draw(m.width, -1, 1))}
		run := r.compile(func(b *kernels.Batch) { r.ops.MoE(b, y, x, norm, scores, e) })
		for _, n := range m.batches {
			r.write(scores, r.normal(n*m.count, 2))
			r.write(x, r.draw(n*m.width, -1, 1))
			run(twoSequences(n))
			r.read(y, n)
		}
	})
}
