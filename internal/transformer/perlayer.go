package transformer

import (
	"math"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/exact"
)

// layerEmbeddings gives each layer a small embedding of the token, from a table of its own and from the stream's start.
type layerEmbeddings struct {
	x, looked, inputs kernels.Buffer // the last two are [rows, layers*layerInput]
	table             kernels.Matrix
	projection        [1]kernels.Matrix
	scale, blend      *kernels.Adjustment
}

func (e *layerEmbeddings) forward(ops kernels.Operations, b *kernels.Batch) {
	ops.Embed(b, e.looked, e.table)
	ops.Adjust(b, e.scale)
	ops.Project(b, e.inputs, e.x, kernels.Norm{}, e.projection[:])
	ops.Adjust(b, e.blend)
}

// A reminder ends a layer, and adds as much of the layer's own embedding as the stream asks for.
type reminder struct {
	x, hidden kernels.Buffer
	gate      [1]kernels.Matrix
	admit     *kernels.Adjustment
	out       exit
}

func (r *reminder) forward(ops kernels.Operations, b *kernels.Batch) {
	ops.Project(b, r.hidden, r.x, kernels.Norm{}, r.gate[:])
	ops.Adjust(b, r.admit)
	r.out.add(ops, b, r.hidden)
}

func (l *loader) layerInputs() kernels.Buffer {
	return l.scratch("layer inputs", len(l.layers)*l.layerInput)
}

func (l *loader) layerEmbeddings() *layerEmbeddings {
	inputs := l.layerInputs()
	e := &layerEmbeddings{
		x: l.stream(), looked: l.scratch("layer embeddings", inputs.Cols()), inputs: inputs,
		table:      l.matrix(whole("per_layer_token_embd", inputs.Cols(), l.Vocab)),
		projection: [1]kernels.Matrix{l.matrix(whole("per_layer_model_proj", l.Width, inputs.Cols()))},
	}
	norm := l.norms("per_layer_proj_norm", l.layerInput, len(l.layers))
	norm.Epsilon *= float32(l.Width) // the same as dividing the projection by the root of the width first
	e.scale = inPlace(kernels.All(e.looked), kernels.Adjustment{Scale: exact.Sqrt(float32(l.layerInput))})
	e.blend = inPlace(kernels.All(inputs), kernels.Adjustment{Norm: norm, Group: l.layerInput, Addend: kernels.All(e.looked), Scale: 1 / math.Sqrt2})
	return e
}

func (l layerLoader) reminder() *reminder {
	hidden, own := l.scratch("hidden", l.layerInput), kernels.Columns{Buffer: l.layerInputs(), First: l.index * l.layerInput, Count: l.layerInput}
	return &reminder{
		x: l.stream(), hidden: hidden, gate: [1]kernels.Matrix{l.matrix(whole(l.name("inp_gate"), l.Width, l.layerInput))},
		admit: &kernels.Adjustment{Y: kernels.All(hidden), X: own, Gate: kernels.All(hidden), Function: l.function()},
		out:   l.exit(l.name("proj"), l.layerInput, l.name("post_norm")),
	}
}
