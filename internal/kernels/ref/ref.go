// Package ref is the back end in plain Go loops. It is the specification: whatever bits it computes, every other back end
// computes too. It is also the place to start reading, and runs anywhere, slowly.
//
// Integer sums are exact, so other back ends may take them in any order. Each float operation is one IEEE float32
// operation, in the order written here, which depends only on the model's shape and a token's position.
// docs/determinism.md gives the reasons.
package ref

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/tensor"
)

// Backend implements [kernels.Backend].
type Backend struct {
	limits kernels.Limits
}

// New returns a back end. Unlike the others it allocates as it goes, to keep its loops plain.
func New(limits kernels.Limits) *Backend { return &Backend{limits: limits} }

// Name implements [kernels.Backend].
func (*Backend) Name() string { return "ref" }

// Close implements [kernels.Backend].
func (*Backend) Close() error { return nil }

// NewMatrix implements [kernels.Allocator]. The weights are used as the file stores them.
func (*Backend) NewMatrix(t tensor.Tensor) (kernels.Matrix, error) { return t, nil }

type buffer struct {
	kernels.Shape
	values []float32
}

// row returns row r of one of this back end's buffers.
func row(b kernels.Buffer, r int) []float32 {
	return b.(*buffer).values[r*b.Cols():][:b.Cols()]
}

// NewBuffer implements [kernels.Allocator].
func (*Backend) NewBuffer(rows, cols int) (kernels.Buffer, error) {
	return &buffer{kernels.NewShape(rows, cols), make([]float32, rows*cols)}, nil
}

// Write implements [kernels.Backend].
func (*Backend) Write(dst kernels.Buffer, src []float32) error {
	copy(dst.(*buffer).values[:len(src)], src)
	return nil
}

// Read implements [kernels.Backend].
func (*Backend) Read(dst []float32, src kernels.Buffer, first int) error {
	copy(dst, src.(*buffer).values[first*src.Cols():][:len(dst)])
	return nil
}

// CopyRow implements [kernels.Backend].
func (*Backend) CopyRow(b kernels.Buffer, to, from int) { copy(row(b, to), row(b, from)) }

// Compile implements [kernels.Backend].
func (*Backend) Compile(forward func(*kernels.Batch)) kernels.Program { return program(forward) }

type program func(*kernels.Batch)

func (p program) Run(b *kernels.Batch) { p(b) }
