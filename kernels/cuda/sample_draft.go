package cuda

import (
	"slices"
	"unsafe"

	"github.com/lockstep/lockstep/kernels"
)

// sampleDrafts is the state of speculative decoding. The rows of a draft are drawn side by side in the one launch, each with a
// copy of its sequence as it would be if the draft were right so far. The last that was right then takes the slot's place.
type sampleDrafts struct {
	spare []samplePenaltyState // for the copies
	taken int                  // of those, in this step
	forks []fork
	moved []int // the slots that a draft has moved on
}

// A fork copies one sequence's penalties for each row of its draft.
type fork struct {
	args forkArgs
	rows int
}

// draftBytes bounds what sendDraft adds to an upload.
const draftBytes = 4 + vectorBytes + int(unsafe.Sizeof(sampleSequence{}))

// sendDraft points a job at a copy of its sequence, and at a word of its own to leave its token in.
func (s *sampler) sendDraft(job *sampleJob, d *launchedDraw, draft []int32) error {
	slot, n := &s.slots[d.slot], len(draft)
	seq := slot.copy
	seq.length, seq.generated, d.follows = seq.length+int32(n), seq.generated+int32(n), draft[n-1]
	job.drawn = s.send([]byte{0, 0, 0, 0})
	s.align(vectorBytes)
	job.sequence = s.send(bytesOf(unsafe.Slice(&seq, 1)))
	if seq.penalized == 0 {
		return nil
	}

	all := &s.drafts
	if all.taken == len(all.spare) {
		all.spare = append(all.spare, samplePenaltyState{})
		if err := s.be.do(func() (err error) { s.needPenalties(&err, &all.spare[all.taken]); return err }); err != nil {
			return err
		}
	}
	if n == 1 {
		all.forks = append(all.forks, fork{args: forkArgs{from: slot.inUse, length: slot.copy.length, vocab: uint32(s.vocab)}})
	}
	f := &all.forks[len(all.forks)-1]
	f.args.to[n-1], f.args.draft[n-1], f.rows = all.spare[all.taken], d.follows, n
	all.taken++
	job.samplePenaltyState, d.fork = f.args.to[n-1], all.taken
	return nil
}

func (s *sampler) forkPenalties() {
	for i := range s.drafts.forks {
		f := &s.drafts.forks[i]
		launch(s.be.device, s.forkKernel, grid(ceilDiv(s.vocab, sampleChunk), f.rows, 1), &f.args)
	}
}

// remember follows on the host a draw that gave a token.
func (s *sampler) remember(d launchedDraw, token int32) {
	slot, all := &s.slots[d.slot], &s.drafts
	slot.copy.length++
	slot.copy.generated++
	slot.history.Add(token)
	if d.fork > 0 {
		slot.inUse, all.spare[d.fork-1] = all.spare[d.fork-1], slot.inUse
		slot.allocated = slot.inUse
	}
	if d.follows != kernels.NoToken && !slices.Contains(all.moved, d.slot) {
		all.moved = append(all.moved, d.slot)
	}
}

// commit brings the device's sequences up to date.
func (s *sampler) commit() error {
	for _, slot := range s.drafts.moved {
		s.be.upload(s.slots[slot].sequence, bytesOf(unsafe.Slice(&s.slots[slot].copy, 1)))
	}
	s.drafts.moved = s.drafts.moved[:0]
	return nil
}
