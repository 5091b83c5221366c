package cuda

import (
	"slices"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
)

// supported lists the fields that this sampler honours. It refuses settings that use any other.
var supported = base.Supports[kernels.Sampling]("cuda", `Bias Repeat RepeatLastN Frequency Presence DRY Process
	Greedy InvTemp TempLast TopNSigma TopK Typical TopP MinP XTCChance XTCThreshold Seed Sample Top LogProb`)

// Check implements [kernels.Sampler].
func (*sampler) Check(c *kernels.Sampling) error { return supported.Check(c) }

// Start implements [kernels.Sampler].
func (s *sampler) Start(slot int, c *kernels.Sampling, prompt, generated []int32) error {
	if err := s.Check(c); err != nil {
		return err
	}
	home, state := &s.slots[slot], &s.state
	home.settings, home.inUse = *c, samplePenaltyState{}
	home.history.Start(c, prompt, generated)
	if home.settings.Bias = nil; c.Process != nil {
		home.settings.Bias, c = slices.Clone(c.Bias), withoutAdjustments(*c)
	}
	state.Start(s.vocab, c, prompt, generated)
	seq := sampleSequence{
		seed: c.Seed, sample: c.Sample, topP: c.TopP, minP: c.MinP,
		repeat: c.Repeat, repeatLastN: int32(c.RepeatLastN), frequency: c.Frequency, presence: c.Presence,
		length: state.Length, generated: state.Generated,
	}
	if c.TopK < s.vocab {
		seq.topK = uint32(c.TopK)
	}
	if !c.Greedy {
		seq.invTemp, seq.cutInvTemp = c.InvTemp, c.CutInvTemp()
	}
	if c.TopP == kernels.FullShare && c.MinP == 0 { // no cut sees a weight, so the kernel may plan by those of the draw
		seq.cutInvTemp = seq.invTemp
	}
	if c.Penalized() {
		seq.penalized = 1
	}
	home.copy = seq
	return s.be.do(func() (err error) {
		adjusted := c.Penalized() || len(c.Bias) > 0
		if adjusted {
			s.uploadPenalties(&err, &home.allocated)
			home.inUse = home.allocated
		}
		s.lists, s.adjusts = s.lists || c.Top > 0 || c.LogProb, s.adjusts || adjusted || c.Process != nil || c.DRY.Multiplier != 0
		s.furnish(&err, 0)
		if err == nil && hasStages(c) {
			err = s.loadStages()
		}
		s.be.upload(home.sequence, bytesOf([]sampleSequence{seq}))
		return err
	})
}

// uploadPenalties lays the entries out by token, so that any block can adjust any chunk.
func (s *sampler) uploadPenalties(err *error, to *samplePenaltyState) {
	hasPenalty, penalties := make([]uint32, kernels.MaskWords(s.vocab)), make([]samplePenalties, ceilDiv(s.vocab, sampleChunk))
	for _, e := range s.state.Entries {
		hasPenalty[e.Token/32] |= 1 << (e.Token % 32)
		chunk, i := &penalties[e.Token/sampleChunk], e.Token%sampleChunk
		chunk.bias[i], chunk.count[i], chunk.last[i] = e.Bias, e.Count, e.Last
	}
	if s.needPenalties(err, to); *err == nil {
		s.be.upload(to.hasPenalty, bytesOf(hasPenalty))
		s.be.upload(to.penalties, bytesOf(penalties))
	}
}

func (s *sampler) needPenalties(err *error, p *samplePenaltyState) {
	s.need(err, &p.hasPenalty, 4*kernels.MaskWords(s.vocab))
	s.need(err, &p.penalties, ceilDiv(s.vocab, sampleChunk)*sizeOf[samplePenalties]())
}
