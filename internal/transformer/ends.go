package transformer

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/exact"
)

// An embedding starts the stream from the tokens.
type embedding struct {
	x      kernels.Buffer
	table  kernels.Matrix // [vocab, width]
	finish *kernels.Adjustment
}

func (e *embedding) forward(ops kernels.Operations, b *kernels.Batch) {
	ops.Embed(b, e.x, e.table)
	adjust(ops, b, e.finish) // scale, or add learned positions
}

// A head turns the stream into logits.
type head struct {
	in     entry
	output kernels.Matrix // [vocab, width]
	logits kernels.Buffer
	limit  *kernels.Adjustment
}

func (h *head) forward(ops kernels.Operations, b *kernels.Batch) {
	if len(b.Outputs) > 0 {
		x, norm := h.in.read(ops, b)
		ops.Logits(b, h.logits, x, norm, h.output)
		adjust(ops, b, h.limit)
	}
}

const embedName = "token_embd"

func (l *loader) embedding() *embedding {
	e := &embedding{x: l.stream(), table: l.matrix(whole(embedName, l.Width, l.Vocab))}
	if l.sandwich {
		e.finish = inPlace(kernels.All(e.x), kernels.Adjustment{Scale: exact.Sqrt(float32(l.Width))})
	} else if l.classic {
		positions, _ := l.find("position_embd.weight", l.Width, l.Context)
		e.finish = inPlace(kernels.All(e.x), kernels.Adjustment{Bias: l.constant(l.Context, l.Width, positions.Floats), ByPosition: true})
	}
	return e
}

// head uses the table of embeddings again, unless the file has another matrix.
func (l *loader) head(table kernels.Matrix) *head {
	h := &head{in: l.entry("output_norm"), output: table, logits: l.buffer(l.limits.Outputs, l.Vocab)}
	if l.has("output.weight") {
		h.output = l.matrix(whole("output", l.Width, l.Vocab))
	}
	if l.logitCap > 0 {
		h.limit = inPlace(kernels.All(h.logits), kernels.Adjustment{Outputs: true, Cap: l.logitCap})
	}
	return h
}
