package transformer

import (
	"slices"

	"github.com/lockstep/lockstep/kernels"
)

// minSkippedRows is the fewest rows without logits for which a pass is split.
const minSkippedRows = 16

// A splitPass is the forward pass for a prompt. Once the last keys, values and recurrent state are stored, a row that needs no
// logits has nothing left to give, so only the outputs go on. That saves the last feed-forward network, and in Gemma 4 all the
// layers that share an earlier one's keys. Rows are independent, so it changes no bit.
type splitPass struct {
	be           kernels.Backend
	all, outputs kernels.Program
	carried      []kernels.Buffer // from the first to the second
	batch        kernels.Batch
}

func (m *Model) compileSplit() *splitPass {
	if m.mtp != nil || m.be.Limits().Rows < minSkippedRows { // multi-token prediction needs every row's hidden state
		return nil
	}
	last := len(m.layers) - 1
	for m.layers[last].attention != nil && m.layers[last].attention.params.Shared {
		last--
	}
	stores, rest := layer{attention: m.layers[last].attention, deltaNet: m.layers[last].deltaNet}, m.layers[last]
	rest.attention, rest.deltaNet = nil, nil
	first, second := *m, *m
	first.layers = slices.Concat(m.layers[:last], []layer{stores})
	second.layers = slices.Concat([]layer{rest}, m.layers[last+1:])

	s := &splitPass{
		be: m.be, carried: []kernels.Buffer{m.x},
		all:     m.be.Compile(func(b *kernels.Batch) { first.forward(m.be, b) }),
		outputs: m.be.Compile(func(b *kernels.Batch) { second.layersAndHead(m.be, b, m.x) }),
	}
	if m.perLayerEmbd != nil {
		s.carried = append(s.carried, m.perLayerEmbd.inputs)
	}
	return s
}

// suits reports whether a batch has rows to skip, and outputs that are a batch by themselves: with no gap in any sequence.
func (s *splitPass) suits(b *kernels.Batch) bool {
	if s == nil || len(b.Rows)-len(b.Outputs) < minSkippedRows {
		return false
	}
	for i := 1; i < len(b.Outputs); i++ {
		if row, before := b.Outputs[i], b.Outputs[i-1]; b.Rows[row].Seq == b.Rows[before].Seq && row != before+1 {
			return false
		}
	}
	return true
}

func (s *splitPass) run(b *kernels.Batch) {
	next := &s.batch
	next.Rows, next.Outputs = append(next.Rows[:0], b.Rows...), next.Outputs[:0]
	next.Pages, next.WindowPages = b.Pages, b.WindowPages
	s.all.Run(next)
	if len(b.Outputs) == 0 {
		return
	}
	next.Rows = next.Rows[:0]
	for i, row := range b.Outputs {
		next.Rows, next.Outputs = append(next.Rows, b.Rows[row]), append(next.Outputs, int32(i))
		for _, buffer := range s.carried {
			if int(row) != i {
				s.be.CopyRow(buffer, i, int(row))
			}
		}
	}
	s.outputs.Run(next)
}
