package kernels

import "github.com/lockstep/lockstep/internal/kernels/exact"

// Bounds of a recurrent layer.
const (
	MaxStateDim = 128
	MaxTaps     = 8
	// StateStripe is the number of a state's columns that a back end may keep together.
	StateStripe = 32
)

// Recurrence is a layer of Gated DeltaNet. Each value head remembers a Dim by Dim matrix from keys to values.
//
// A row holds its queries, keys and values, and at the column Controls each value head's strength and then its step.
// Value head h has the query and key of head h % KeyHeads.
type Recurrence struct {
	KeyHeads, ValueHeads, Dim int
	Controls                  int
	StepBias, Rate            Buffer // [1, ValueHeads]; a rate is negative
}

// StateLen is the size of one sequence's state, which a back end lays out as it likes.
func (r *Recurrence) StateLen() int {
	return r.ValueHeads * r.Dim * ((r.Dim + StateStripe - 1) / StateStripe * StateStripe)
}

// Head returns the columns where a value head's query, key and value start.
func (r *Recurrence) Head(h int) (q, k, v int) {
	return h % r.KeyHeads * r.Dim, (r.KeyHeads + h%r.KeyHeads) * r.Dim, (2*r.KeyHeads + h) * r.Dim
}

// Gates returns how strongly a head writes, and how much of its memory it keeps, given its row and its constants.
func (r *Recurrence) Gates(row []float32, h int, stepBias, rate float32) (strength, decay float32) {
	controls := row[r.Controls+h:]
	return Sigmoid.Of(controls[0]), exact.Exp(float32(rate * exact.Softplus(controls[r.ValueHeads]+stepBias)))
}
