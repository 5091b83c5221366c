//go:build amd64 || arm64

package cpu

import (
	"math"
	"math/bits"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/internal/penalty"
)

// A sampler gives each sequence to one thread. A peaked row costs four passes over its logits, of which the one that
// weighs them takes half the time. docs/sampling.md explains the search.
type sampler struct {
	base.Seal
	pool    *pool
	vocab   int
	slots   []sampleSlot
	scratch []sampleScratch // by thread

	// The arguments of Sample, for the threads.
	logits  kernels.Buffer
	draws   []kernels.Draw
	results []kernels.Result

	scorer scorer
}

type sampleSlot struct {
	kernels.Sampling
	penalties penalty.State
	history   penalty.History
	top       []kernels.Candidate // room for Sampling.Top from each row of a draft
}

type sampleScratch struct {
	searcher
	row, kept logitList
	matcher   penalty.Matcher
}

// NewSampler implements [kernels.Backend].
func (be *backend) NewSampler(vocab int) (kernels.Sampler, error) {
	threads := be.pool.threads
	if max(be.limits.Sequences, be.limits.Outputs) == 1 {
		threads = 1 // the pool runs a single item on the caller
	}
	s := &sampler{pool: be.pool, vocab: vocab, slots: make([]sampleSlot, be.limits.Sequences)}
	for range threads {
		search := searcher{newLogitList(vocab), newLogitList(vocab), newLogitList(vocab)}
		s.scratch = append(s.scratch, sampleScratch{searcher: search, row: newLogitList(vocab), kept: newLogitList(vocab)})
	}
	return s, nil
}

// supported lists the fields that this sampler honours. It refuses settings that use any other.
var supported = base.Supports[kernels.Sampling]("cpu", `Bias Repeat RepeatLastN Frequency Presence DRY Process
	Greedy InvTemp TempLast TopNSigma TopK Typical TopP MinP XTCChance XTCThreshold Seed Sample Top LogProb`)

// Check implements [kernels.Sampler].
func (*sampler) Check(c *kernels.Sampling) error { return supported.Check(c) }

func (s *sampler) Start(slot int, c *kernels.Sampling, prompt, generated []int32) error {
	if err := s.Check(c); err != nil {
		return err
	}
	seq := &s.slots[slot]
	seq.Sampling, seq.top = *c, make([]kernels.Candidate, (1+kernels.MaxDraft)*c.Top)
	seq.Bias = nil // the penalty state holds it
	seq.penalties.Start(s.vocab, c, prompt, generated)
	seq.history.Start(c, prompt, generated)
	return nil
}

func (s *sampler) Sample(logits kernels.Buffer, draws []kernels.Draw, results []kernels.Result) error {
	s.logits, s.draws, s.results = logits, draws, results
	s.pool.run(s, len(draws))
	return nil
}

// do takes a sequence's draws in order, if the item is its first.
func (s *sampler) do(thread, item int) {
	for i := item; i < len(s.draws) && len(s.draws[i].Draft) == i-item; i++ {
		if i > item && base.Missed(s.draws[i].Draft, s.results[i-1].Token) {
			s.results[i] = kernels.Result{Token: kernels.NoToken, Fault: kernels.WrongDraft}
		} else {
			s.sample(&s.scratch[thread], s.draws[i], &s.results[i])
		}
	}
}

func (s *sampler) sample(w *sampleScratch, d kernels.Draw, result *kernels.Result) {
	seq, raw := &s.slots[d.Slot], row(s.logits, d.Row)
	if *result = w.draw(seq, w.adjust(seq, raw, d.Mask)); result.Fault != kernels.NoFault {
		return
	}
	seq.penalties.Add(result.Token)
	seq.history.Add(result.Token)
	if seq.Top > 0 || seq.LogProb {
		scored := w.score(seq.top[len(d.Draft)*seq.Top:][:seq.Top], raw, result.Token)
		if result.Top = scored.Top; seq.LogProb && scored.Fault != kernels.NoFault {
			result.LogProb = float32(math.NaN())
		} else if seq.LogProb {
			result.LogProb = scored.LogProb
		}
	}
}

// adjust returns the row after bias, penalties, mask and any stage of the program's own.
func (w *sampleScratch) adjust(seq *sampleSlot, raw []float32, mask []uint32) logitList {
	tokens := seq.history.With(nil)
	repeats := w.matcher.Find(len(raw), &seq.DRY, tokens)
	if len(seq.penalties.Entries) == 0 && len(repeats) == 0 && mask == nil && seq.Process == nil {
		return w.view(raw)
	}
	z := w.copyOf(raw)
	seq.penalties.Apply(&seq.Sampling, z)
	penalty.Subtract(z, repeats)
	z.mask(mask)
	if seq.Process != nil {
		seq.Process(z, tokens[:seq.history.Prompt], tokens[seq.history.Prompt:])
		z.mask(mask)
	}
	return z
}

// view returns a row as a list that must not be changed.
func (w *sampleScratch) view(raw []float32) logitList {
	if len(raw)%sampleStep == 0 {
		return raw
	}
	return w.copyOf(raw)
}

func (w *sampleScratch) copyOf(raw []float32) logitList { return append(w.row[:0], raw...).grow(0, 0) }

// draw follows ref stage by stage, with a search wherever ref walks its sorted tokens.
func (w *sampleScratch) draw(seq *sampleSlot, z logitList) kernels.Result {
	_, best := z.extent()
	switch {
	case best == plusInf:
		return kernels.Result{Token: kernels.NoToken, Fault: kernels.NotFinite}
	case best == minusInf:
		return kernels.Result{Token: kernels.NoToken, Fault: kernels.NoneLeft}
	case seq.TakesBest():
		return kernels.Result{Token: w.token(z, place{best, 1})}
	}
	kept, cut, generated := z, measure{best, seq.CutInvTemp()}, int(seq.penalties.Generated)
	if seq.TopNSigma > 0 {
		moments := kept.moments(best)
		kept = kept.keep(w.kept, moments.Floor(best, seq.TopNSigma), best)
	}
	if seq.TopK > 0 {
		kept = kept.cut(w.kept, w.cross(kept, measure{best, 0}, uint64(seq.TopK)))
	}
	if seq.Typical > 0 {
		low, high := w.typical(kept, cut, seq.Typical)
		kept = kept.keep(w.kept, low, high)
		_, cut.best = kept.extent()
	}
	if seq.TopP < kernels.FullShare {
		kept = kept.cut(w.kept, w.cross(kept, cut, max(1, exact.Nucleus(cut.sum(kept), seq.TopP))))
	}
	if seq.MinP > 0 {
		kept = kept.keep(w.kept, cut.leastLogit(seq.MinP), best)
	}
	dropped := place{logit: cut.best} // the last token before those that are kept
	if exact.Coin(seq.XTCChance, seq.Seed, seq.Sample, generated) {
		kept, dropped = w.xtc(kept, cut, seq.XTCThreshold)
	}

	drawn, mass := place{dropped.logit, 1}, uint64(0)
	if !seq.Greedy {
		draw := measure{dropped.logit, seq.InvTemp}
		mass = draw.sum(kept)
		point, _ := bits.Mul64(exact.Random(seq.Seed, seq.Sample, generated), mass)
		drawn = w.cross(kept, draw, point+1)
	}
	if drawn.logit == dropped.logit {
		drawn.ties += dropped.ties
	}
	return kernels.Result{Token: w.token(z, drawn), Mass: mass}
}

// xtc drops all but the last of the tokens that have a share of the weight, and returns the place before that one.
func (w *sampleScratch) xtc(l logitList, m measure, share uint64) (logitList, place) {
	least := max(1, exact.Nucleus(m.sum(l), share))
	if least > kernels.FullWeight {
		return l, place{logit: m.best}
	}
	choices := l.keep(w.band, m.leastLogit(least), m.best)
	if len(choices) == 1 {
		return l, place{logit: m.best}
	}
	last, _ := choices.extent()
	ties := len(choices.keep(choices, last, last))
	return l.keep(w.kept, -math.MaxFloat32, below(last)).grow(last, 1), place{last, ties - 1}
}
