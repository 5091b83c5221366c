package transformer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
)

// checkBatch refuses what would make a kernel read or write out of bounds.
func (m *Model) checkBatch(b *kernels.Batch) error {
	limits := m.be.Limits()
	if len(b.Rows) == 0 || len(b.Rows) > limits.Rows || len(b.Outputs) > limits.Outputs {
		return fmt.Errorf("the batch has %d rows and %d outputs; the limits are 1 to %d rows, and %d outputs",
			len(b.Rows), len(b.Outputs), limits.Rows, limits.Outputs)
	}
	for i, row := range b.Outputs {
		if row < 0 || int(row) >= len(b.Rows) || i > 0 && row <= b.Outputs[i-1] {
			return fmt.Errorf("the batch's outputs are %v, and must be ascending rows below %d", b.Outputs, len(b.Rows))
		}
	}
	clear(m.inBatch)
	first := 0
	for i, r := range b.Rows {
		if r.Seq != b.Rows[first].Seq {
			first = i
		}
		if err := m.checkRow(b, first, i, limits); err != nil {
			return fmt.Errorf("row %d of the batch: %w", i, err)
		}
	}
	return nil
}

// checkRow checks row i, whose sequence starts at row first.
func (m *Model) checkRow(b *kernels.Batch, first, i int, limits kernels.Limits) error {
	r := b.Rows[i]
	if r.Token != kernels.Drawn || m.be.Name() == "ref" || m.be.Name() == "cpu" { // a GPU knows what it drew
		if err := base.CheckTokens("it", m.Config.Vocab, r.Token); err != nil {
			return err
		}
	}
	if r.Seq < 0 || int(r.Seq) >= limits.Sequences || r.Pos < 0 || int(r.Pos) >= limits.Context {
		return fmt.Errorf("it is at position %d of sequence %d, and the limits are %d positions and %d sequences",
			r.Pos, r.Seq, limits.Context, limits.Sequences)
	}
	if m.inBatch[r.Seq] && (b.Rows[i-1].Seq != r.Seq || b.Rows[i-1].Pos != r.Pos-1) {
		return errors.New("a sequence's rows must stand together, at consecutive positions")
	}
	m.inBatch[r.Seq] = true
	if i+1 < len(b.Rows) && b.Rows[i+1].Seq == r.Seq {
		return nil // the last row needs the most pages
	}
	if err := checkTable("Pages", b.Pages, r, 0, m.pages); err != nil {
		return err
	}
	sliding := kernels.Attention{Window: m.Config.Window()}
	if b.WindowPages == nil && (m.windowPages == 0 || sliding.Window == 0) {
		return nil
	}
	return checkTable("WindowPages", b.WindowPages, r, sliding.FirstVisible(b.Rows[first])/kernels.PageLen, cmp.Or(m.windowPages, m.pages))
}

// checkTable checks a sequence's pages, from the first that is read up to that of its last row.
func checkTable(name string, tables [][]int32, last kernels.Row, first, poolSize int) error {
	pages := kernels.Pages(int(last.Pos) + 1)
	if int(last.Seq) >= len(tables) || len(tables[last.Seq]) < pages {
		return fmt.Errorf("its table, %s[%d], must list %d pages for position %d", name, last.Seq, pages, last.Pos)
	}
	if table := tables[last.Seq][first:pages]; slices.Min(table) < 0 || int(slices.Max(table)) >= poolSize {
		return fmt.Errorf("its table, %s[%d], names a page outside the cache's %d", name, last.Seq, poolSize)
	}
	return nil
}
