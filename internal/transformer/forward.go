// Package transformer is the model, written once for every device: its configuration, its weights and the forward pass.
//
// A model is a list of blocks that each add something to the residual stream. Every kind of block has a file, with its
// forward pass at the top and its loading below. family.go says what each architecture is made of.
package transformer

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/watch"
)

// Model is a transformer on a device.
type Model struct {
	// Logits is [outputs, vocab]. After Forward, row i belongs to row Outputs[i] of the batch.
	Logits kernels.Buffer

	blocks  []block
	program kernels.Program

	be     kernels.Backend
	states []kernels.Buffer // of recurrent blocks, with a row for each sequence and each snapshot
}

// A block is a part of the forward pass. The same code serves prompts and decoding.
type block interface {
	forward(ops kernels.Operations, b *kernels.Batch)
}

// Forward runs a batch through the model. It stores every row's keys and values, and leaves logits for the batch's outputs.
// On a GPU it only starts the work: the next read waits for it, and reports any error.
func (m *Model) Forward(b *kernels.Batch) { m.program.Run(b) }

// A CPU calls forward for every batch; a GPU records it as a graph and replays that.
func (m *Model) forward(ops kernels.Operations, b *kernels.Batch) {
	for _, block := range m.blocks {
		block.forward(ops, b)
	}
}

// Calls lists the operations of a forward pass that gives logits, without running them.
func (m *Model) Calls() (calls []watch.Call) {
	m.forward(watch.Func(func(_ *kernels.Batch, c watch.Call) { calls = append(calls, c) }), &kernels.Batch{Outputs: []int32{0}})
	return calls
}

// Snapshots is how many copies of its recurrent state a model can keep. Their slots follow those of the sequences.
func Snapshots(sequences int) int { return min(3+sequences, 16) }

// CopyState copies the recurrent state of one slot to another, after the passes that have been started.
func (m *Model) CopyState(to, from int) {
	for _, state := range m.states {
		m.be.CopyRow(state, to, from)
	}
}

// model puts the blocks together.
func (l *loader) model() *Model {
	embedding := l.embedding()
	blocks := []block{embedding}
	if l.layerInput > 0 {
		blocks = append(blocks, l.layerEmbeddings())
	}
	for i, shape := range l.layers {
		layer := layerLoader{l, shape, i}
		if shape.recurrent {
			blocks = append(blocks, layer.deltaNet())
		} else {
			blocks = append(blocks, layer.attention())
		}
		if l.experts.count > 0 {
			blocks = append(blocks, layer.mixture())
		} else {
			blocks = append(blocks, layer.feedForward())
		}
		if l.layerInput > 0 {
			blocks = append(blocks, layer.reminder())
		}
		if name := layer.name("layer_output_scale.weight"); l.has(name) {
			blocks = append(blocks, l.scaling(name))
		}
	}
	head := l.head(embedding.table)
	return &Model{Logits: head.logits, blocks: append(blocks, head), be: l.be, states: l.states}
}
