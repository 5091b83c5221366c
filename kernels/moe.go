package kernels

// Bounds of a mixture of experts.
const (
	MaxExperts     = 1024
	MaxExpertsUsed = 32
	ExpertRowsStep = 32 // an expert's matrices have a multiple of this many rows
)

// Experts is a mixture of experts (MoE), each a GLU and then a matmul. Each matrix is all the experts' stacked.
//
// A token takes the Used experts with the best router logits, weighted by the softmax of those logits.
type Experts struct {
	Label string // in a trace

	Count, Used int
	Gate, Up    Matrix // [Count*hidden, width]
	Down        Matrix // [Count*width, hidden]
	Activation  Activation
	Scales      Buffer // [1, Count] multiplies each expert's weight

	// Clamped puts gpt-oss's SwiGLU in place of Activation: g * sigmoid(1.702 * g) * (u + 1), where g is the gate's
	// output but at most 7, and u is up's, kept from -7 to 7.
	Clamped bool
	// The biases are added to the products. There are all three, or none.
	GateBias, UpBias Buffer // [Count, hidden]
	DownBias         Buffer // [Count, width]

	// Scratch, with a row for each of a batch's choices.
	Hidden Buffer // [Limits.Rows*Used, hidden]
	Out    Buffer // [Limits.Rows*Used, width]
}
