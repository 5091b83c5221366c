// Package kernels is the boundary between the transformer and the devices that run it: a few coarse, already fused
// operations, and no tensor graph.
//
// Its subpackages implement [Backend]. Package ref does so in plain loops, and defines every bit of every result;
// cpu and cuda are fast and give the same bits; kerneltest holds them to that. An operation has the same file name
// in each.
package kernels

import "github.com/lockstep/lockstep/internal/tensor"

// Arithmetic numbers the definition in package ref. Changing any bit that it produces raises the number.
const Arithmetic = 1

// Backend is one device with one model on it. It is not safe for concurrent use, but any goroutine may call it.
type Backend interface {
	// Name says what does the work: "ref", "cpu", "emu" or "cuda:0".
	Name() string

	Allocator
	Operations

	// Compile prepares to run forward, a function that only calls Operations, and passes them its batch. Which calls it
	// makes may depend on whether the batch has Outputs and on nothing else, so that a GPU can record them once for
	// each size of batch and replay them.
	Compile(forward func(*Batch)) Program

	// NewSampler returns a sampler for rows of vocab logits, with Limits.Sequences slots.
	NewSampler(vocab int) (Sampler, error)

	// Write copies whole rows to the start of a buffer.
	Write(dst Buffer, src []float32) error
	// Read waits for earlier work, and fills dst with whole rows of a buffer, starting at row first.
	Read(dst []float32, src Buffer, first int) error
	// CopyRow copies one row of a buffer over another, after earlier work. It does not wait.
	CopyRow(b Buffer, to, from int)

	// Close frees everything that the back end allocated.
	Close() error
}

// Limits bound every batch that a back end will see. It is opened with them.
type Limits struct {
	Rows      int // in a batch
	Outputs   int // rows of a batch that need logits; at most Rows
	Sequences int // [Row.Seq] lies below this
	Context   int // [Row.Pos] lies below this
}

// Allocator puts a model on the device. Everything is allocated before the first Compile, and lives until Close.
type Allocator interface {
	// NewMatrix takes weights of a supported type, repacked as the device likes, with no value changed.
	// The back end may keep reading t.Data.
	NewMatrix(t tensor.Tensor) (Matrix, error)
	// NewBuffer returns room for float32 rows. Its contents are undefined until they are written.
	NewBuffer(rows, cols int) (Buffer, error)
	// NewKV returns one layer's pool of pages. Its contents are undefined until Attend stores them.
	NewKV(layout KVLayout, pages int) (KV, error)
}

// Operations are the steps of the forward pass. They are called only from a function given to Compile, and work on the
// first len(b.Rows) rows of their buffers; what they leave in later rows is undefined. They never allocate or wait.
// A device's errors surface at the next Read or Sample. Unless it says otherwise, an operation's input and
// output are different buffers.
type Operations interface {
	// Embed sets each row of x to the row of table that its token names.
	Embed(b *Batch, x Buffer, table Matrix)
	// Project sets y = W * norm(x), where W is the matrices stacked. They may differ in type.
	Project(b *Batch, y, x Buffer, norm Norm, w []Matrix)
	// ProjectAdd sets y += w * x.
	ProjectAdd(b *Batch, y, x Buffer, w Matrix)
	// Gate sets y = f(gate * norm(x)) * (up * norm(x)), element by element. The two matrices may differ in type.
	Gate(b *Batch, y, x Buffer, norm Norm, gate, up Matrix, f Function)
	// Attend takes rows of queries, keys and values side by side. It rotates the queries and keys, stores the keys and
	// values of all rows, and sets each row of mix to its queries' attention over its sequence, up to its own position.
	// It may overwrite the queries, keys and values, but leaves any later columns of qkv alone.
	Attend(b *Batch, mix, qkv Buffer, kv KV, a *Attention)
	// Adjust works on each row alone, without a matrix.
	Adjust(b *Batch, a *Adjustment)

	// Consult sets each row of y to a weighted sum of the few experts that its scores choose, each applied to norm(x).
	// The scores are the first columns of their buffer.
	Consult(b *Batch, y, x Buffer, norm Norm, scores Buffer, e *Experts)

	// Convolve replaces each of the first columns of x by the SiLU of a weighted sum of its last few values in the row's
	// sequence. The filter is [taps, columns], oldest first. Row [Row.Seq] of history, as long as the whole filter,
	// holds those values; a sequence that starts at position 0 reads none of it.
	Convolve(b *Batch, x, filter, history Buffer)

	// Recur takes each row through the gated delta rule, and sets its row of y. Row [Row.Seq] of state is the sequence's
	// memory, which starts from zero at position 0.
	Recur(b *Batch, y, x, state Buffer, r *Recurrence)

	// Logits is Project for the rows that need it: row i of logits comes from row b.Outputs[i] of x.
	// It is called only if the batch has Outputs.
	Logits(b *Batch, logits, x Buffer, norm Norm, w Matrix)
}

// Program is a compiled forward pass.
type Program interface {
	// Run starts the pass on a batch of at least one row, and may return before it ends. It does not keep the batch.
	Run(b *Batch)
}

// Matrix is a back end's copy of a weight tensor. A row of it gives one output.
type Matrix interface {
	Rows() int
	Cols() int
	Stored() tensor.Type // in the file
}

// Buffer is a row-major array of float32 in a back end's memory.
type Buffer interface {
	Rows() int
	Cols() int
}

// Shape gives the types behind a Matrix or a Buffer their methods.
type Shape struct{ rows, cols int }

// NewShape returns the shape of a rows by cols array.
func NewShape(rows, cols int) Shape { return Shape{rows, cols} }

// Rows is the number of rows.
func (s Shape) Rows() int { return s.rows }

// Cols is the length of a row.
func (s Shape) Cols() int { return s.cols }

// Norm is RMS normalization: x / sqrt(mean(x^2) + Epsilon) * Weight. With no Weight, it changes nothing.
type Norm struct {
	Weight  Buffer // [1, width]
	Epsilon float32
}

// These sizes fix the order of float sums, so they are part of the arithmetic.
const (
	RunLen    = 256 // weights in one partial sum of a matrix product
	NormLanes = 256 // independent sums of squares in a norm
	TileLen   = 64  // keys that share a softmax maximum
	SpanTiles = 4   // tiles that fold into a span
)
