package kernels

import "github.com/lockstep/lockstep/internal/kernels/exact"

// Function is an activation function.
type Function int32

// The functions, in the order of exact.cuh.
const (
	Identity Function = iota
	SiLU
	GELU
	Sigmoid
)

// Of applies the function.
func (f Function) Of(x float32) float32 {
	switch f {
	case SiLU:
		return x / (1 + exact.Exp(-x))
	case GELU:
		return exact.GELU(x)
	case Sigmoid:
		return 1 / (1 + exact.Exp(-x))
	}
	return x
}

// Columns is the same part of each row of a buffer.
type Columns struct {
	Buffer       Buffer
	First, Count int
}

// All returns every column of a buffer.
func All(b Buffer) Columns { return Columns{b, 0, b.Cols()} }

// An Adjustment takes X through the steps below, in their order, and puts the result in Y. A step whose fields are zero
// is skipped. Y may be the very columns that X, Gate or Addend are, or else shares none with them.
type Adjustment struct {
	Y, X    Columns
	Outputs bool // the rows are those of the batch's Outputs, as Logits leaves them

	Norm   Norm // its weights are as wide as X
	Group  int  // columns that are normalized together; 0 is all
	Centre bool // their mean is subtracted first, as in LayerNorm

	Bias       Buffer // added
	ByPosition bool   // from the row of Bias for the token's position, not from its first

	// Without a Gate, the values go through the Function. With one, they are multiplied by the Function of the gate.
	Function Function
	Gate     Columns // as wide as X, or one column for all

	Addend Columns
	Scale  float32
	Cap    float32 // x becomes Cap * tanh(x / Cap)
}

// Rows is the number of rows that the adjustment has in a batch.
func (a *Adjustment) Rows(b *Batch) int {
	if a.Outputs {
		return len(b.Outputs)
	}
	return len(b.Rows)
}

// GroupLen is the number of columns that are normalized together.
func (a *Adjustment) GroupLen() int {
	if a.Group == 0 {
		return a.X.Count
	}
	return a.Group
}
