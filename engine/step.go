package engine

import (
	"runtime"
	"slices"
	"time"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/sampler"
)

// step moves the running sequences forward: one forward pass, and one draw for each sequence that reached its end, and for each
// token of its draft. An error is the device's, and ends the engine.
func (s *scheduler) step() error {
	start := time.Now()
	if err := s.speculate(); err != nil {
		return err
	}
	if s.ahead { // the last step has queued this forward pass on a GPU already
		s.dropLateRows()
	} else {
		s.fillBatch()
		if len(s.batch.Rows) == 0 {
			return nil
		}
		if err := s.model.Forward(&s.batch); err != nil {
			return err
		}
	}
	for _, seq := range s.running {
		s.publish(seq)  // to the prefix cache
		s.snapshot(seq) // of any recurrent state
	}
	s.listDraws() // a GPU is still at work on the forward pass
	if err := s.score(); err != nil {
		return err
	}
	results, err := s.sample()
	if err != nil {
		return err
	}
	for i, draw := range s.draws {
		if err := s.accept(draw, &results[i]); err != nil {
			return err
		}
	}
	s.settleDrafts()
	s.workers.patience = time.Since(start) / 4 // how long to wait for a grammar's mask
	s.guideDrawn()
	runtime.Gosched() // the kernels may keep every processor busy, and callers have tokens to show
	return nil
}

// fillBatch gives each sequence the rows that are its share, and asks for logits after its last token.
func (s *scheduler) fillBatch() {
	b := &s.batch
	b.Rows, b.Outputs = b.Rows[:0], b.Outputs[:0]
	s.shareChunk()
	for _, seq := range s.running {
		slide(s.pool, &seq.table, seq.computed, seq.computed) // frees the pages that have left a sliding window
	}
	for _, seq := range s.running {
		if seq.rows == 0 {
			continue
		}
		slide(s.pool, &seq.table, seq.computed, seq.computed+seq.rows+len(seq.draft.tokens))
		setTables(b, seq.slot, &seq.table)
		for _, token := range seq.pending()[:seq.rows] {
			if seq.scoring.wants(seq.computed + 1) { // the log-probability of the prompt's next token
				b.Outputs = append(b.Outputs, int32(len(b.Rows)))
			}
			b.Rows = append(b.Rows, kernels.Row{Token: token, Pos: int32(seq.computed), Seq: int32(seq.slot)})
			seq.computed++
		}
		seq.rewound = 0
		if len(seq.pending()) == 0 && !seq.onlyScores() {
			b.Outputs = append(b.Outputs, int32(len(b.Rows)-1))
			seq.addDraftRows(b)
		}
	}
}

// listDraws asks for a token from each row of logits, among those that its sequence's grammar allows. A row inside a prompt
// has its token already, and is only scored.
func (s *scheduler) listDraws() {
	s.draws, s.given = s.draws[:0], s.given[:0]
	for i, row := range s.batch.Outputs {
		draw := kernels.Draw{Row: i, Slot: int(s.batch.Rows[row].Seq)}
		seq := s.slots[draw.Slot]
		if seq == nil || seq.task.busy {
			continue // its row was queued ahead, and then it ended or its mask was late
		}
		next := int(s.batch.Rows[row].Pos) + 1
		if next < seq.promptLen {
			s.given = append(s.given, kernels.Given{Row: i, Token: seq.tokens[next], Top: seq.scoring.top})
			continue
		}
		draw.Draft = seq.draft.tokens[:next-seq.computed]
		if seq.guide.matcher != nil {
			var known bool
			if draw.Mask, known = seq.masks.known(draw.Draft); !known {
				continue
			}
		}
		s.draws = append(s.draws, draw)
	}
}

// accept adds the token that was drawn from a row of logits to its sequence, and sends it to the caller.
func (s *scheduler) accept(draw kernels.Draw, drawn *kernels.Result) error {
	seq := s.slots[draw.Slot]
	if seq == nil || drawn.Fault == kernels.WrongDraft {
		return nil // the text ended or went another way, earlier in the draft
	}
	if err := sampler.FaultError(drawn.Fault); err != nil && len(seq.task.drawn) > 0 {
		seq.task.fault = err // the tokens before it go out first
		return nil
	} else if err != nil {
		s.retire(seq, err)
		return nil
	}
	if len(draw.Draft) > 0 {
		s.keepDrafted(seq)
	}
	token := Token{ID: drawn.Token, LogProb: drawn.LogProb, Top: s.candidates(drawn)}
	if guesses := seq.draft.tokens[len(draw.Draft):]; len(guesses) > 0 {
		token.Drafted = guesses[0] == token.ID
	}
	if seq.wantLogits {
		token.Logits, token.Allowed = seq.out.logitsRow(s.model.Logits.Cols()), slices.Clone(draw.Mask)
		if err := s.model.Backend.Read(token.Logits, s.model.Logits, draw.Row); err != nil {
			return err
		}
	}

	seq.stamp(&token)
	if seq.guide.matcher != nil {
		seq.task.drawn = append(seq.task.drawn, drawnToken{token, seq.push(token.ID, s.tokenizer)})
	} else if err := seq.emit(token, s.tokenizer); err != nil || seq.finish != "" {
		s.retire(seq, err)
	}
	return nil
}

func (s *scheduler) candidates(r *kernels.Result) (top []Candidate) {
	for _, c := range r.Top {
		top = append(top, Candidate{c.Token, s.tokenizer.Text(c.Token), c.Logit, c.LogProb})
	}
	return top
}
