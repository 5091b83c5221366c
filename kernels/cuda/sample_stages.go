package cuda

import (
	"slices"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/internal/penalty"
)

// These mirror Stages and StagesArgs in sample_stages.cu.
type (
	sampleStages struct {
		repeats               driver.Ptr
		repeatCount, _        uint32
		sigma                 float32
		typical, xtcThreshold uint32
		xtc                   uint32
		invTemp, cutInvTemp   float32
		_                     [2]uint32 // Stages are whole vectors
	}
	sampleStagesArgs struct {
		sampleArgs
		stages driver.Ptr
	}
)

// stagesStep is what a step needs if one of its rows has DRY, top-n-sigma, typical or XTC. The host does the parts that need no
// logits while the device is still at the forward pass: it finds DRY's repeats, and tosses XTC's coin.
type stagesStep struct {
	kernel  kernel         // loaded when a sequence first has such a stage
	jobs    []sampleStages // for each job up to the last that has any, so none in most steps
	args    sampleStagesArgs
	matcher penalty.Matcher
}

func hasStages(c *kernels.Sampling) bool {
	return c.DRY.Multiplier != 0 || c.TopNSigma > 0 || c.Typical > 0 || c.XTCChance > 0
}

func (s *sampler) loadStages() (err error) {
	if s.stages.kernel.function == nil {
		s.stages.kernel, err = s.be.kernel("sample_stages", "sample_stages", sampleThreads, s.kernel.sharedBytes)
		s.stages.jobs = make([]sampleStages, 0, cap(s.jobs))
	}
	return err
}

// stepBytes bounds the upload of a step, but for DRY's repeats.
func (s *sampler) stepBytes() int {
	perRow := 4*kernels.MaskWords(s.vocab) + draftBytes + 2*(sizeOf[sampleJob]()+sizeOf[sampleStages]()) + sizeOf[samplePick]()
	return cap(s.rooms)*perRow + 2*vectorBytes
}

// makeRoomForRepeats enlarges the step's upload to hold the most that its draws could have.
func (s *sampler) makeRoomForRepeats(draws []kernels.Draw) error {
	bytes := s.stepBytes()
	for _, d := range draws {
		if slot := &s.slots[d.Slot]; slot.settings.DRY.Multiplier != 0 {
			bytes += (1 + min(slot.settings.DRY.LastN, int(slot.copy.length)+len(d.Draft), s.vocab)) * sizeOf[penalty.Repeat]()
		}
	}
	if bytes <= cap(s.up) {
		return nil
	}
	bytes += bytes / 2 // the old ones stay until Close, and so add up to no more than twice this
	return s.be.do(func() error {
		inputs, err := s.be.alloc(bytes)
		if err == nil {
			s.inputs, s.up = inputs, make([]byte, 0, bytes)
		}
		return err
	})
}

// addStages notes what the next job needs beyond the plain kernel, if anything.
func (s *sampler) addStages(job *sampleJob, room *sampleRoom, d kernels.Draw) {
	slot, stages := &s.slots[d.Slot], sampleStages{}
	c := &slot.settings
	if c.DRY.Multiplier != 0 && c.Process == nil {
		if repeats := s.stages.matcher.Find(s.vocab, &c.DRY, slot.history.With(d.Draft)); len(repeats) > 0 {
			s.align(sizeOf[penalty.Repeat]())
			stages.repeats, stages.repeatCount, job.adjusted = s.send(bytesOf(repeats)), uint32(len(repeats)), room.adjusted
		}
	}
	xtc := exact.Coin(c.XTCChance, c.Seed, c.Sample, int(slot.copy.generated)+len(d.Draft))
	if !c.TakesBest() && (xtc || c.Typical > 0 || c.TopNSigma > 0) {
		stages.sigma, stages.typical, stages.cutInvTemp = c.TopNSigma, uint32(c.Typical), c.CutInvTemp()
		if xtc {
			stages.xtc, stages.xtcThreshold = 1, uint32(c.XTCThreshold)
		}
		if !c.Greedy {
			stages.invTemp = c.InvTemp
		}
	}
	if stages != (sampleStages{}) {
		s.stages.pad(len(s.jobs))
		s.stages.jobs = append(s.stages.jobs, stages)
	}
}

// pad gives no stages to the jobs that have no entry yet, up to the nth.
func (t *stagesStep) pad(n int) {
	had := len(t.jobs)
	t.jobs = slices.Grow(t.jobs, n-had)[:n]
	clear(t.jobs[had:])
}

// sendStages adds the jobs' stages to the step's upload, and reports whether there are any.
func (s *sampler) sendStages() bool {
	if len(s.stages.jobs) == 0 {
		return false
	}
	s.stages.pad(len(s.jobs))
	s.align(vectorBytes)
	s.stages.args = sampleStagesArgs{s.args, s.send(bytesOf(s.stages.jobs))}
	return true
}
