// Package transformer is the llama architecture, written once for every device: its configuration, its weights and the
// forward pass.
package transformer

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/watch"
)

// Model is a transformer on a device.
type Model struct {
	// Logits is [outputs, vocab]. After Forward, row i belongs to row Outputs[i] of the batch.
	Logits kernels.Buffer

	program kernels.Program

	embed     kernels.Matrix // [vocab, width]
	layers    []layer
	finalNorm kernels.Norm
	output    kernels.Matrix // [vocab, width]; it is embed if the embeddings are tied
	attention kernels.Attention

	x   kernels.Buffer // [rows, width] the residual stream
	qkv kernels.Buffer // [rows, (heads + 2*kvHeads)*headDim]
	mix kernels.Buffer // [rows, heads*headDim]
	ff  kernels.Buffer // [rows, hidden]
}

type layer struct {
	attnNorm kernels.Norm
	qkv      []kernels.Matrix // a list, because V often has another type than Q
	kv       kernels.KV
	out      kernels.Matrix // [width, heads*headDim]

	ffnNorm  kernels.Norm
	gate, up kernels.Matrix // [hidden, width]
	down     kernels.Matrix // [width, hidden]
}

// Forward runs a batch through the model. It stores every row's keys and values, and leaves logits for the batch's outputs.
// On a GPU it only starts the work: the next read waits for it, and reports any error.
func (m *Model) Forward(b *kernels.Batch) { m.program.Run(b) }

// Calls lists the operations of a forward pass that gives logits, without running them.
func (m *Model) Calls() (calls []watch.Call) {
	m.forward(watch.Func(func(_ *kernels.Batch, c watch.Call) { calls = append(calls, c) }), &kernels.Batch{Outputs: []int32{0}})
	return calls
}

// forward serves prompts and decoding alike. A CPU calls it for every batch; a GPU records it as a graph and replays that.
func (m *Model) forward(ops kernels.Operations, b *kernels.Batch) {
	ops.Embed(b, m.x, m.embed)
	for _, l := range m.layers {
		ops.Project(b, m.qkv, m.x, l.attnNorm, l.qkv)   // queries, keys and values
		ops.Attend(b, m.mix, m.qkv, l.kv, &m.attention) // rotate, store, attend
		ops.ProjectAdd(b, m.x, m.mix, l.out)

		ops.Gate(b, m.ff, m.x, l.ffnNorm, l.gate, l.up)
		ops.ProjectAdd(b, m.x, m.ff, l.down)
	}
	if len(b.Outputs) > 0 {
		ops.Logits(b, m.Logits, m.x, m.finalNorm, m.output)
	}
}
