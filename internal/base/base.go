// Package base holds what the public packages share and do not export, such as the types that every back end embeds.
package base

import "github.com/lockstep/lockstep/tensor"

// Sealed is part of each interface of package kernels. Only this module can implement it, so those may gain methods.
type Sealed interface{ sealed() }

// Seal implements [Sealed].
type Seal struct{}

func (Seal) sealed() {}

// Shape is a kernels.Buffer that has no values.
type Shape struct {
	Seal
	rows, cols int
}

// NewShape returns the shape of a rows by cols array.
func NewShape(rows, cols int) Shape { return Shape{rows: rows, cols: cols} }

// Rows is the number of rows.
func (s Shape) Rows() int { return s.rows }

// Cols is the length of a row.
func (s Shape) Cols() int { return s.cols }

// Matrix is a kernels.Matrix that has no weights.
type Matrix struct {
	Shape
	name string
	typ  tensor.Type
}

// NewMatrix describes a tensor, and keeps none of its data.
func NewMatrix(t tensor.Tensor) Matrix { return Matrix{NewShape(t.Rows(), t.Cols()), t.Name, t.Type} }

// Name is the tensor's.
func (m Matrix) Name() string { return m.name }

// Type is that of the weights in the file.
func (m Matrix) Type() tensor.Type { return m.typ }

// DryRun is a back end that only counts memory. It reads no weights, so a file's head alone can be loaded on it.
type DryRun interface{ Allocated() (bytes int) }
