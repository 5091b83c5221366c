package cuda

import (
	"fmt"
	"unsafe"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/internal/penalty"
)

// sampleBlockTokens is the least share of a row that is worth a block: a chunk for each of a multiprocessor's schedulers.
const sampleBlockTokens = 4 * sampleChunk

var (
	sampleBlocks    = tunable("sample-blocks", 128, 16, 32, 64, 128, 256) // for one row
	sampleFinishers = tunable("sample-finishers", 32, 4, 8, 16, 32)       // they share the long path, and each plans for itself
)

// A sampleSlot is what the sampler keeps of a sequence. The parts that few sequences need are allocated when one first does.
type sampleSlot struct {
	sequence         driver.Ptr
	copy             sampleSequence     // of what lies there
	allocated, inUse samplePenaltyState // the second is zeros if the sequence has no bias or penalties
	settings         kernels.Sampling
	history          penalty.History
}

// A sampleRoom is the memory that one draw works in. Draws take the rooms in order.
type sampleRoom struct {
	workspace, topWorkspace, adjusted driver.Ptr
	top                               [kernels.MaxTop]kernels.Candidate
}

type sampler struct {
	base.Seal
	be                             *backend
	kernel, forkKernel, pickKernel kernel
	vocab                          int
	slots                          []sampleSlot
	rooms                          []sampleRoom  // those that have memory. Its capacity is the most that a call can need
	draws                          int           // the most that a call has had
	lists, adjusts                 bool          // some sequence has needed a topWorkspace, or adjusted
	state                          penalty.State // where Start writes a sequence's first penalties
	hostRow                        []float32     // for a stage that runs on the host

	raw      driver.Ptr // the sampleSequence that lists the best raw logits: T = 1, and nothing else
	inputs   driver.Ptr // a step's masks and drafts, and then its jobs if the launch cannot carry them
	outcomes driver.Ptr

	// One step's work, kept here so that Sample does not allocate.
	jobs     []sampleJob
	picks    []samplePick
	pickArgs pickArgs
	up, down []byte
	args     sampleArgs
	launched []launchedDraw
	drafts   sampleDrafts
	stages   stagesStep
	arrived  stage // pinned; down is a part of it

	launchJob, collectJob, commitJob func() error
}

// A launchedDraw is what Collect needs of a draw.
type launchedDraw struct {
	slot    int
	follows int32 // the last token of its draft, or NoToken
	fork    int   // its copy of the penalties, counted from 1; 0 if it has none
}

var _ kernels.AsyncSampler = (*sampler)(nil)

// NewSampler implements [kernels.Backend].
func (be *backend) NewSampler(vocab int) (kernels.Sampler, error) {
	if most := be.card.mostTokens(); vocab > most {
		return nil, fmt.Errorf("the vocabulary has %d tokens, and the sampler on %s takes up to %d: use the CPU", vocab, be.card.name, most)
	}
	n := max(be.limits.Sequences, be.limits.Outputs)
	s := &sampler{
		be: be, vocab: vocab, slots: make([]sampleSlot, be.limits.Sequences), rooms: make([]sampleRoom, 0, n),
		jobs: make([]sampleJob, 0, 2*n), picks: make([]samplePick, 0, n),
		launched: make([]launchedDraw, 0, n),
	}
	s.up = make([]byte, 0, s.stepBytes())
	s.launchJob, s.collectJob, s.commitJob = s.launch, s.collect, s.commit
	err := be.do(func() (err error) {
		if s.forkKernel, err = be.kernel("sample", "fork_penalties", sampleChunk, 0); err != nil {
			return err
		}
		if s.pickKernel, err = be.kernel("sample", "pick_logits", samplePickThreads, 0); err != nil {
			return err
		}
		if s.kernel, err = be.kernel("sample", "sample", sampleThreads, be.card.sampleRoom()); err != nil {
			return err
		}
		return s.allocate()
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Sample implements [kernels.Sampler]. It is one launch and one download, after one upload if a row has a mask, a draft or stages.
// Log-probabilities add a launch, and the upload.
func (s *sampler) Sample(logits kernels.Buffer, draws []kernels.Draw, results []kernels.Result) error {
	if err := s.Launch(logits, draws); err != nil {
		return err
	}
	return s.Collect(results)
}

// Launch implements [kernels.AsyncSampler].
func (s *sampler) Launch(logits kernels.Buffer, draws []kernels.Draw) error {
	if err := s.begin(len(draws), len(draws)); err != nil {
		return err
	} else if err := s.makeRoomForRepeats(draws); err != nil {
		return err
	}
	for i, d := range draws {
		slot, room, row := &s.slots[d.Slot], &s.rooms[i], rowsAt(logits, d.Row, s.vocab)
		job := sampleJob{
			logits: row, samplePenaltyState: slot.inUse, sequence: slot.sequence, workspace: room.workspace,
			drawn: s.be.drawn + driver.Ptr(4*d.Slot),
		}
		if job.penalties != 0 {
			job.adjusted = room.adjusted
		}
		if slot.settings.Process != nil {
			job.logits = room.adjusted
			if err := s.process(job.logits, logits, d); err != nil {
				return err
			}
		}
		if d.Mask != nil {
			job.mask = s.send(bytesOf(d.Mask[:kernels.MaskWords(s.vocab)]))
		}
		launched := launchedDraw{slot: d.Slot, follows: kernels.NoToken}
		if len(d.Draft) > 0 {
			if err := s.sendDraft(&job, &launched, d.Draft); err != nil {
				return err
			}
		}
		s.addStages(&job, room, d)
		s.launched = append(s.launched, launched)
		outcome := s.add(job)
		if slot.settings.Top > 0 || slot.settings.LogProb {
			s.list(row, room.topWorkspace, slot.settings.Top)
		}
		if slot.settings.LogProb {
			s.pick(row, outcome) // which starts with the token
		}
	}
	return s.be.do(s.launchJob)
}

// Collect implements [kernels.AsyncSampler].
func (s *sampler) Collect(results []kernels.Result) error {
	if err := s.be.do(s.collectJob); err != nil {
		return err
	}
	down := s.down
	for i, d := range s.launched {
		drawn, slot := next[sampleOutcome](&down), &s.slots[d.slot]
		var scored kernels.Result
		if slot.settings.Top > 0 || slot.settings.LogProb {
			scored = s.rooms[i].readScore(&down, slot.settings.Top, slot.settings.LogProb)
		}
		results[i] = kernels.Result{Token: drawn.token, Fault: kernels.Fault(drawn.fault), Mass: drawn.mass}
		if d.follows != kernels.NoToken && d.follows != results[i-1].Token {
			results[i] = kernels.Result{Token: kernels.NoToken, Fault: kernels.WrongDraft}
		} else if results[i].Fault == kernels.NoFault {
			results[i].Top, results[i].LogProb = scored.Top, scored.LogProb
			s.remember(d, drawn.token)
		}
	}
	if len(s.drafts.moved) == 0 {
		return nil
	}
	return s.be.do(s.commitJob)
}

// add puts a job in the step, and returns where its outcome will lie.
func (s *sampler) add(job sampleJob) driver.Ptr {
	job.outcome = s.expect(outcomeBytes(int(job.top)))
	s.jobs = append(s.jobs, job)
	return job.outcome
}

// expect adds bytes to the step's download, and returns where they will lie.
func (s *sampler) expect(bytes int) driver.Ptr {
	s.down = s.down[:len(s.down)+bytes]
	return s.outcomes + driver.Ptr(len(s.down)-bytes)
}

// send adds bytes to the step's upload, and returns where they will lie.
func (s *sampler) send(bytes []byte) driver.Ptr {
	s.up = append(s.up, bytes...)
	return s.inputs + driver.Ptr(len(s.up)-len(bytes))
}

// align pads the step's upload to a multiple of n bytes.
func (s *sampler) align(n int) { s.up = s.up[:ceilDiv(len(s.up), n)*n] }

func (s *sampler) launch() error {
	if len(s.jobs) == 0 {
		return nil
	}
	s.args.vocab, s.args.uploaded = uint32(s.vocab), 0
	if copy(s.args.jobs[:], s.jobs) < len(s.jobs) {
		s.align(8) // a job holds pointers
		s.args.uploaded = s.send(bytesOf(s.jobs))
	}
	if len(s.picks) > 0 {
		s.align(8)
		s.pickArgs = pickArgs{s.send(bytesOf(s.picks)), uint32(len(s.picks))}
	}
	// More blocks pay only while multiprocessors are idle. A job that lists takes its turn after its row's draw.
	rows := max(len(s.launched), len(s.picks))
	blocks := min(ceilDiv(s.vocab, sampleBlockTokens), s.be.tuned(sampleBlocks), max(1, s.be.card.multiprocessors/rows))
	s.args.finishers = uint32(min(blocks, s.be.tuned(sampleFinishers), ceilDiv(s.vocab, sampleRunLen)))

	staged := s.sendStages()
	s.be.upload(s.inputs, s.up)
	s.forkPenalties()
	if staged {
		launch(s.be.device, s.stages.kernel, grid(blocks, len(s.jobs), 1), &s.stages.args)
	} else {
		launch(s.be.device, s.kernel, grid(blocks, len(s.jobs), 1), &s.args)
	}
	if len(s.picks) > 0 {
		launch(s.be.device, s.pickKernel, grid(ceilDiv(len(s.picks), samplePickThreads), 1, 1), &s.pickArgs)
	}
	s.be.receive(&s.arrived, s.outcomes, len(s.down))
	return nil
}

func (s *sampler) collect() error {
	s.be.await(&s.arrived)
	return nil
}

// next takes a value from the front of downloaded bytes.
func next[T any](bytes *[]byte) (value T) {
	*bytes = (*bytes)[copy(bytesOf(unsafe.Slice(&value, 1)), *bytes):]
	return value
}
