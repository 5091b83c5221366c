package transformer

import (
	"math/bits"

	"github.com/lockstep/lockstep/kernels"
)

// firstPositions is how far the tables are filled when a model is loaded.
const firstPositions = 8192

// positionTables are the constants that have a row for each position, such as RoPE's. They are filled only as far as sequences
// have come, so that a long context costs no time, and on a CPU no memory, until it is used.
type positionTables struct {
	tables []positionTable
	filled int // positions
}

type positionTable struct {
	buffer kernels.Buffer
	values func(positions int) []float32
}

// byPosition is [loader.constant] for such a table.
func (l *loader) byPosition(cols int, values func(positions int) []float32) kernels.Buffer {
	l.positions.filled = min(l.limits.Context, firstPositions)
	b := l.constant(l.limits.Context, cols, func() []float32 { return values(l.positions.filled) })
	l.positions.tables = append(l.positions.tables, positionTable{b, values})
	return b
}

// Prepare fills the RoPE tables for at least so many positions of the context. Forward and Predict do that themselves, so it is
// only for a caller that runs the operations of [Model.Walk] beyond position 8,191. An error is the device's.
func (m *Model) Prepare(positions int) error {
	p, context := &m.positions, m.be.Limits().Context
	if min(positions, context) <= p.filled {
		return nil
	}
	positions = min(1<<bits.Len(uint(min(positions, context)-1)), context) // doubling, so that all this costs twice the last time at most
	for _, t := range p.tables {
		if err := m.be.Write(t.buffer, t.values(positions)); err != nil {
			return err
		}
	}
	p.filled = positions
	return nil
}

// admit checks a batch, and prepares for its positions.
func (m *Model) admit(b *kernels.Batch) error {
	if err := m.checkBatch(b); err != nil {
		return err
	}
	last := int32(0)
	for _, r := range b.Rows {
		last = max(last, r.Pos)
	}
	return m.Prepare(int(last) + 1)
}
