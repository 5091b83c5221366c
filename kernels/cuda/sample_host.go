package cuda

import (
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/internal/penalty"
)

// withoutAdjustments returns the settings that are left for the device, if the host adjusts the row.
func withoutAdjustments(c kernels.Sampling) *kernels.Sampling {
	c.Bias, c.Repeat, c.Frequency, c.Presence = nil, 1, 0, 0
	return &c
}

// process serves a sequence with a stage of the program's own. It waits for a row of logits, adjusts it on the host, and
// sends it back to a place from which the kernel draws.
func (s *sampler) process(to driver.Ptr, logits kernels.Buffer, d kernels.Draw) error {
	slot := &s.slots[d.Slot]
	s.hostRow = slices.Grow(s.hostRow[:0], s.vocab)[:s.vocab]
	z, c, tokens := s.hostRow, &slot.settings, slot.history.With(d.Draft)
	if err := s.be.Read(z, logits, d.Row); err != nil {
		return err
	}
	prompt, generated := tokens[:slot.history.Prompt], tokens[slot.history.Prompt:]
	s.state.Start(s.vocab, c, prompt, generated)
	s.state.Apply(c, z)
	penalty.Subtract(z, s.stages.matcher.Find(s.vocab, &c.DRY, tokens))
	for token := 0; d.Mask != nil && token < len(z); token++ {
		if d.Mask[token/32]>>(token%32)&1 == 0 {
			z[token] = float32(math.Inf(-1))
		}
	}
	c.Process(z, prompt, generated)
	return s.be.do(func() error { s.be.upload(to, bytesOf(z)); return nil })
}
