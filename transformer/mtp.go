package transformer

import (
	"errors"
	"slices"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/kernels"
)

// mtp is a layer for multi-token prediction (DeepSeek-AI, 2024), a cheap guess at what the whole model would say next. For the
// token at a position, and the model's hidden state h at the position before:
//
//	x = Weh * [RMSNorm(embedding), RMSNorm(h)];  x = layer(x);  h' = RMSNorm(x);  logits = Woutput * h'
//
// Each further guess takes the last one's h'. The layer has keys and values of its own in the sequence's pages, so it follows
// every forward pass.
type mtp struct {
	embdNorm, hiddenNorm *kernels.RowOp
	joined               kernels.Buffer // [rows, 2*width]
	projection           [1]kernels.Matrix
	layer                layer
	modelNorm, ownNorm   *kernels.RowOp // give h and h'
	tokenEmbd, output    kernels.Matrix

	// hidden has a row for each of a batch's, and then: for each sequence, what Predict goes on from; for each slot of recurrent
	// state, what Forward goes on from; and zeros, for position 0.
	hidden               kernels.Buffer
	predictAt, forwardAt int

	be         kernels.Backend
	keep, pass kernels.Program
	batch      kernels.Batch
}

func (p *mtp) forward(ops kernels.Operations, b *kernels.Batch, x, logits kernels.Buffer) {
	ops.Embed(b, x, p.tokenEmbd)
	rowWise(ops, b, p.embdNorm, p.hiddenNorm)
	ops.MatMul(b, x, p.joined, kernels.Norm{}, p.projection[:])
	if len(b.Outputs) == 0 { // only the keys and values are needed
		(&layer{attention: p.layer.attention}).forward(ops, b, x)
		return
	}
	p.layer.forward(ops, b, x)
	ops.RowWise(b, p.ownNorm)
	ops.Logits(b, logits, p.hidden, kernels.Norm{}, p.output)
}

// Predict is [Model.Forward] through the layer for multi-token prediction alone, which needs [Options.MTP]. Each sequence has
// one row, which is an output. It follows the sequence's last row in Forward or Predict, or takes the place of the one that
// [Model.Reject] named.
func (m *Model) Predict(b *kernels.Batch) error {
	if err := m.admit(b); err != nil {
		return err
	}
	p, alone := m.mtp, len(b.Outputs) == len(b.Rows)
	for i := 1; i < len(b.Rows); i++ {
		alone = alone && b.Rows[i].Seq != b.Rows[i-1].Seq
	}
	if p == nil || !alone {
		return errors.New("multi-token prediction needs Options.MTP, and a batch in which each sequence has one row, which is an output")
	}
	for i, r := range b.Rows {
		p.be.CopyRow(p.hidden, i, p.predictAt+int(r.Seq))
	}
	p.pass.Run(b)
	for i, r := range b.Rows {
		p.be.CopyRow(p.hidden, p.predictAt+int(r.Seq), i)
	}
	return nil
}

// Reject says that a row of the last Forward held a wrong guess, as did its sequence's later rows. It comes before any Predict.
// It does nothing without [Options.MTP], or if there was no such row. Recurrent state is the caller's to restore.
func (m *Model) Reject(row int) {
	if p := m.mtp; p != nil && row >= 0 && row < len(p.batch.Rows) {
		seq := int(p.batch.Rows[row].Seq)
		p.be.CopyRow(p.hidden, p.predictAt+seq, row)
		p.be.CopyRow(p.hidden, p.forwardAt+seq, row)
	}
}

// follow stores the layer's keys and values for a batch that has just gone through the model.
func (p *mtp) follow(b *kernels.Batch) {
	if p == nil {
		return
	}
	p.batch.Rows, p.batch.Pages, p.batch.WindowPages = append(p.batch.Rows[:0], b.Rows...), b.Pages, b.WindowPages
	p.keep.Run(&p.batch)
	for i, r := range slices.Backward(b.Rows) { // each row takes the h of the position before it
		seq := int(r.Seq)
		if i+1 == len(b.Rows) || b.Rows[i+1].Seq != r.Seq {
			p.be.CopyRow(p.hidden, p.predictAt+seq, i)
		}
		if i > 0 && b.Rows[i-1].Seq == r.Seq {
			p.be.CopyRow(p.hidden, i, i-1)
			continue
		}
		before := p.forwardAt + seq
		if r.Pos == 0 {
			before = p.hidden.Rows() - 1
		}
		p.be.CopyRow(p.hidden, i, before)
		p.be.CopyRow(p.hidden, p.forwardAt+seq, p.predictAt+seq)
	}
	p.pass.Run(&p.batch)
}

func (p *mtp) copyState(to, from int) {
	if p != nil {
		p.be.CopyRow(p.hidden, p.forwardAt+to, p.forwardAt+from)
	}
}

func (p *mtp) compile(m *Model) {
	if p != nil {
		p.keep = p.be.Compile(func(b *kernels.Batch) { p.be.RowWise(b, p.modelNorm) })
		p.pass = p.be.Compile(func(b *kernels.Batch) { p.forward(p.be, b, m.x, m.Logits) })
	}
}

// HasMTP reports whether the file has a layer for multi-token prediction that can run, as Qwen3.5's may.
func (c *Config) HasMTP() bool { return c.hasMTP }

// checkMTP finds that out. Decoding does without the layer, so nothing that is wrong with it is an error.
func (c *Config) checkMTP(f *gguf.File) {
	if c.mtpLayers == 0 || !c.hybrid || !slices.ContainsFunc(c.layers, attends) {
		return
	}
	l := newLoader(f, c, oneToken)
	p := l.mtp(c.shapes)
	if c.hasMTP = len(l.missing)+len(l.misshapen) == 0; c.hasMTP {
		c.pageBytes += p.layer.attention.kv.Layout().PageBytes()
	}
}

func attends(l layerShape) bool { return !l.recurrent }

func (l *loader) mtp(m *Model) *mtp {
	block := layerLoader{l, l.layers[slices.IndexFunc(l.layers, attends)], len(l.layers)}
	block.source = block.index
	p := &mtp{
		be: l.be, joined: l.scratch("mtp input", 2*l.Width), layer: block.layer(), tokenEmbd: m.tokenEmbd, output: m.output,
		projection: [1]kernels.Matrix{l.matrix(whole(block.name("nextn.eh_proj"), 2*l.Width, l.Width))},
		predictAt:  l.limits.Rows, forwardAt: l.limits.Rows + l.limits.Sequences,
	}
	rows := p.forwardAt + l.limits.Sequences + l.snapshots + 1
	p.hidden = l.constant(rows, l.Width, func() []float32 { return make([]float32, rows*l.Width) })

	own := func(name string) bool { return l.has(block.name(name + ".weight")) }
	if own("nextn.embed_tokens") {
		p.tokenEmbd = l.matrix(whole(block.name("nextn.embed_tokens"), l.Width, l.Vocab))
	}
	if own("nextn.shared_head_head") {
		p.output = l.matrix(whole(block.name("nextn.shared_head_head"), l.Width, l.Vocab))
	}
	norm := func(name string, y, x kernels.Columns) *kernels.RowOp {
		return &kernels.RowOp{Label: name, Y: y, X: x, Norm: l.norm(name, l.Width)}
	}
	x, hidden := kernels.All(m.x), kernels.All(p.hidden)
	p.embdNorm = norm(block.name("nextn.enorm"), kernels.Columns{Buffer: p.joined, Count: l.Width}, x)
	p.hiddenNorm = norm(block.name("nextn.hnorm"), kernels.Columns{Buffer: p.joined, First: l.Width, Count: l.Width}, hidden)
	p.modelNorm = norm("output_norm", hidden, x)
	if p.ownNorm = p.modelNorm; own("nextn.shared_head_norm") {
		p.ownNorm = norm(block.name("nextn.shared_head_norm"), hidden, x)
	}
	return p
}
