package cuda

import (
	"unsafe"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

func (s *sampler) allocate() (err error) {
	stages, err := s.be.newStages(1, cap(s.rooms)*(outcomeBytes(0)+outcomeBytes(kernels.MaxTop)+sizeOf[pickedLogit]()))
	if err != nil {
		return err
	}
	s.arrived, s.down = stages[0], stages[0].bytes[:0]
	s.need(&err, &s.raw, sizeOf[sampleSequence]())
	s.need(&err, &s.inputs, cap(s.up))
	s.need(&err, &s.outcomes, cap(s.down))
	for i := range s.slots {
		s.need(&err, &s.slots[i].sequence, sizeOf[sampleSequence]())
	}
	s.draws = decodingDraws(s.be.limits)
	s.furnish(&err, s.draws) // scoring takes more when it comes
	if err == nil {
		s.be.upload(s.raw, bytesOf([]sampleSequence{{invTemp: 1, cutInvTemp: 1}}))
	}
	return err
}

// decodingDraws is the most that a step usually has.
func decodingDraws(l kernels.Limits) int {
	return min(l.Sequences+kernels.MaxDraft, max(l.Sequences, l.Outputs))
}

// furnish gives n rooms or more a workspace, which is all that scoring needs. Those that draws take also get all else that the
// sequences so far have needed.
func (s *sampler) furnish(err *error, n int) {
	s.rooms = s.rooms[:max(n, len(s.rooms))]
	for i := range s.rooms {
		s.need(err, &s.rooms[i].workspace, workspaceBytes(s.vocab))
		if s.lists && i < s.draws {
			s.need(err, &s.rooms[i].topWorkspace, workspaceBytes(s.vocab))
		}
		if s.adjusts && i < s.draws {
			s.need(err, &s.rooms[i].adjusted, 4*ceilDiv(s.vocab, sampleChunk)*sampleChunk)
		}
	}
}

// begin starts a call that takes n rooms, of which some are for draws.
func (s *sampler) begin(n, draws int) error {
	s.jobs, s.picks, s.up, s.down, s.launched = s.jobs[:0], s.picks[:0], s.up[:0], s.down[:0], s.launched[:0]
	s.drafts.forks, s.drafts.taken, s.stages.jobs = s.drafts.forks[:0], 0, s.stages.jobs[:0]
	if n <= len(s.rooms) && draws <= s.draws {
		return nil
	}
	s.draws = max(s.draws, draws)
	return s.be.do(func() (err error) { s.furnish(&err, n); return err })
}

// need points ptr at n zero bytes, unless it points somewhere already or there has been an error.
func (s *sampler) need(err *error, ptr *driver.Ptr, bytes int) {
	if *err != nil || *ptr != 0 {
		return
	}
	if *ptr, *err = s.be.alloc(bytes); *err == nil {
		s.be.zero(*ptr, bytes)
	}
}

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// NewSampler counts all that a sampler can come to need: for scoring, and for log-probabilities and penalties in every draw.
func (d dryRun) NewSampler(vocab int) (kernels.Sampler, error) {
	d.needs("sample")
	d.needs("sample_stages")
	chunks, maskBytes := ceilDiv(vocab, sampleChunk), 4*kernels.MaskWords(vocab)
	for range max(d.limits.Sequences, d.limits.Outputs) {
		d.count(workspaceBytes(vocab), maskBytes)
	}
	for range decodingDraws(d.limits) {
		d.count(workspaceBytes(vocab), 4*chunks*sampleChunk, chunks*sizeOf[samplePenalties](), maskBytes)
	}
	return nil, errDryRun
}
