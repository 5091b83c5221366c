package kerneltest

import (
	"math/rand/v2"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/tensor"
)

// A rig is a script's view of one back end. Every rig draws the same random inputs.
// After the first error it leaves the back end alone, so scripts need no error handling.
type rig struct {
	be       kernels.Backend
	rng      *rand.Rand
	readings []reading
	err      error
}

func newRig(be kernels.Backend) *rig { return &rig{be: be, rng: rand.New(rand.NewPCG(1, 2))} }

func (r *rig) normal(n int, deviation float32) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(r.rng.NormFloat64()) * deviation
	}
	return values
}

func (r *rig) matrix(t tensor.Type, rows, cols int) (m kernels.Matrix) {
	if r.err == nil {
		m, r.err = r.be.NewMatrix(tensor.Random(t, rows, cols, r.rng, 0.1))
	}
	return m
}

func (r *rig) buffer(rows, cols int) (b kernels.Buffer) {
	if r.err == nil {
		b, r.err = r.be.NewBuffer(rows, cols)
	}
	return b
}

func (r *rig) kv(layout kernels.KVLayout, pages int) (kv kernels.KV) {
	if r.err == nil {
		kv, r.err = r.be.NewKV(layout, pages)
	}
	return kv
}

// constant returns a buffer that holds the values.
func (r *rig) constant(cols int, values []float32) kernels.Buffer {
	b := r.buffer(len(values)/cols, cols)
	r.write(b, values)
	return b
}

func (r *rig) norm(cols int) kernels.Norm {
	return kernels.Norm{Weight: r.constant(cols, r.normal(cols, 1)), Epsilon: 1e-5}
}

func (r *rig) write(b kernels.Buffer, values []float32) {
	if r.err == nil {
		r.err = r.be.Write(b, values)
	}
}

// compile returns a function that runs forward on a batch.
func (r *rig) compile(forward func(*kernels.Batch)) func(*kernels.Batch) {
	var p kernels.Program
	if r.err == nil {
		p = r.be.Compile(forward)
	}
	return func(b *kernels.Batch) {
		if r.err == nil {
			p.Run(b)
		}
	}
}

// read records the first rows of a buffer for the comparison.
func (r *rig) read(b kernels.Buffer, rows int) {
	if r.err == nil {
		values := make([]float32, rows*b.Cols())
		r.err = r.be.Read(values, b, 0)
		r.readings = append(r.readings, reading{b.Cols(), values})
	}
}
