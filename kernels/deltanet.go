package kernels

// Bounds of a recurrent layer.
const (
	MaxStateDim = 128
	MaxTaps     = 8
	// StateStripe is the number of a state's columns that a back end may keep together.
	StateStripe = 32
)

// Conv is the short convolution that comes before a [DeltaNet].
type Conv struct {
	Label  string // in a trace
	Filter Buffer // [taps, columns], oldest first
}

// DeltaNet is a layer of Gated DeltaNet (Yang et al., 2024). Each value head has a Dim by Dim state S, from keys to values:
//
//	S = g*S;  S += beta * k * (v - S'k)';  out = S'q
//
// where beta = sigmoid(b) and the decay g = exp(A * softplus(dt + DtBias)).
//
// A row holds its queries, keys and values, and from the column Gates on each value head's b and then each one's dt.
// Value head h has the query and key of head h % KeyHeads, unless the heads are Grouped.
type DeltaNet struct {
	Label string // in a trace

	KeyHeads, ValueHeads, Dim int
	Gates                     int
	DtBias, A                 Buffer // [1, ValueHeads]; A is negative

	// Grouped gives each key head to n = ValueHeads/KeyHeads neighbours: value head h has key head h / n.
	Grouped bool
}

// StateLen is the size of one sequence's state, which a back end lays out as it likes.
func (d *DeltaNet) StateLen() int {
	return d.ValueHeads * d.Dim * ((d.Dim + StateStripe - 1) / StateStripe * StateStripe)
}

// Head returns the columns of a value head: where its query, key and value start, and its b and dt.
func (d *DeltaNet) Head(h int) (q, k, v, b, dt int) {
	key := h % d.KeyHeads
	if d.Grouped {
		key = h / (d.ValueHeads / d.KeyHeads)
	}
	return key * d.Dim, (d.KeyHeads + key) * d.Dim, (2*d.KeyHeads + h) * d.Dim, d.Gates + h, d.Gates + d.ValueHeads + h
}
