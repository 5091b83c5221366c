package engine

import (
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kvcache"
)

// A draftModel is a second, smaller model, with a back end and a KV cache of its own. It reads a sequence only once its guesses
// are wanted, so it costs nothing while they are not.
type draftModel struct {
	*model.Instance
	file  *gguf.File
	pool  *kvcache.Pool
	slots []draftSlot
	batch kernels.Batch
}

// A draftSlot is how far the draft model has followed a sequence.
type draftSlot struct {
	table    kvcache.Table
	computed int     // of the sequence's tokens
	guessed  []int32 // what it read after those
}

// openDraftModel returns nil if the options name none.
func openDraftModel(target *model.Model, o Options) (_ *draftModel, err error) {
	if o.Draft == "" {
		return nil, nil
	}
	m, err := model.Open(o.Draft)
	if err != nil {
		return nil, fmt.Errorf("the draft model: %w", err)
	}
	defer closeIfFailed(&err, m.File.Close)
	if err := target.CheckVocabulary(m); err != nil {
		return nil, fmt.Errorf("%s cannot be the draft model: %w", o.Draft, err)
	}
	in, err := m.LoadAsDraft(target, model.Options(o))
	if err != nil {
		return nil, fmt.Errorf("the draft model: %w", err)
	}
	defer closeIfFailed(&err, in.Backend.Close)
	d := &draftModel{Instance: in, file: m.File, slots: make([]draftSlot, o.Batch), batch: newBatch(in)}
	cache := poolOptions(in)
	cache.MaxIdle, cache.IdleTables, cache.Snapshots = kernels.Pages(min(in.Limits.Context, usualLen)), 1, 0
	d.pool, err = kvcache.New(cache)
	return d, err
}

func (d *draftModel) beside(o model.Options) model.Options {
	if d == nil {
		return o
	}
	return d.Beside(o)
}

func (d *draftModel) close() error {
	if d == nil {
		return nil
	}
	return errors.Join(d.Backend.Close(), d.file.Close())
}

func (d *draftModel) lag(seq *sequence) int {
	slot := &d.slots[seq.slot]
	if len(slot.table.Pages) == 0 && !d.Recurrent() {
		return len(seq.tokens) - seq.cached // what the model found in its prefix cache, this one likely will
	}
	return len(seq.tokens) - slot.computed
}

// prepare reads at most one chunk of what it has missed, so that no step waits for long.
func (d *draftModel) prepare(seq *sequence, n int, _ *kvcache.Pool) (ready bool, err error) {
	slot := &d.slots[seq.slot]
	if !d.CanDraft(seq.slot) || len(seq.tokens)+n > d.Limits.Context {
		return false, nil
	}
	if len(slot.table.Pages) == 0 {
		if slot.computed, ready = d.pool.Acquire(&slot.table, seq.tokens); !ready {
			return false, nil
		}
	}
	if !d.pool.Grow(&slot.table, len(seq.tokens)+n) {
		return false, nil
	}
	d.rewind(seq)
	few := func() bool { return len(seq.tokens)-slot.computed <= 1+kernels.MaxDraft }
	if !few() {
		d.batch.Rows, d.batch.Outputs = d.batch.Rows[:0], d.batch.Outputs[:0]
		end := min(slot.computed+d.Chunk, len(seq.tokens)-1)
		slide(d.pool, &slot.table, slot.computed, end)
		d.read(seq, end)
		err = d.Forward(&d.batch)
		d.rewind(seq) // which publishes those pages before the window passes them
	}
	if !few() {
		slide(d.pool, &slot.table, slot.computed, slot.computed)
		return false, err
	}
	slide(d.pool, &slot.table, slot.computed, len(seq.tokens)+n)
	return true, err
}

// rewind keeps the rows of guesses that came true. A recurrent model goes back to before them all.
func (d *draftModel) rewind(seq *sequence) {
	slot := &d.slots[seq.slot]
	if d.Recurrent() && len(slot.guessed) > 0 {
		d.CopyState(seq.slot, d.Checkpoint(seq.slot))
	} else if !d.Recurrent() {
		for _, token := range slot.guessed {
			if slot.computed+1 >= len(seq.tokens) || seq.tokens[slot.computed] != token {
				break
			}
			slot.computed++
		}
		d.pool.Publish(&slot.table, seq.tokens[:slot.computed])
	}
	slot.guessed = slot.guessed[:0]
}

// read adds the sequence's tokens up to end to the batch.
func (d *draftModel) read(seq *sequence, end int) {
	slot := &d.slots[seq.slot]
	for ; slot.computed < end; slot.computed++ {
		d.batch.Rows = append(d.batch.Rows, kernels.Row{Token: seq.tokens[slot.computed], Pos: int32(slot.computed), Seq: int32(seq.slot)})
	}
	setTables(&d.batch, seq.slot, &slot.table)
}

func (d *draftModel) forward(seqs []*sequence) error {
	b := &d.batch
	b.Rows, b.Outputs = b.Rows[:0], b.Outputs[:0]
	for _, seq := range seqs {
		d.read(seq, len(seq.tokens))
		if slot := &d.slots[seq.slot]; len(seq.draft.Guesses) > 0 {
			if len(slot.guessed) == 0 && d.Recurrent() {
				d.CopyState(d.Checkpoint(seq.slot), seq.slot)
			}
			b.Rows = append(b.Rows, seq.lastGuess())
			slot.guessed = append(slot.guessed, seq.lastGuess().Token)
		}
		b.Outputs = append(b.Outputs, int32(len(b.Rows)-1))
	}
	return d.Forward(b)
}

func (d *draftModel) release(seq *sequence) {
	slot := &d.slots[seq.slot]
	d.pool.Release(&slot.table)
	slot.computed, slot.guessed = 0, slot.guessed[:0]
}

// lastGuess returns the row of the sequence's last guess, or of its last token if it has none.
func (s *sequence) lastGuess() kernels.Row {
	row := kernels.Row{Token: s.tokens[len(s.tokens)-1], Pos: int32(len(s.tokens) - 1), Seq: int32(s.slot)}
	if n := len(s.draft.Guesses); n > 0 {
		row.Token, row.Pos = s.draft.Guesses[n-1].Token, row.Pos+int32(n)
	}
	return row
}
