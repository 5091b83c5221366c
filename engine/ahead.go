package engine

import "github.com/lockstep/lockstep/kernels"

// sample runs the step's draws.
//
// A GPU would stand idle while their tokens travel to the host and the next batch travels back. So when the next step is
// sure to be one more row for each sequence, it is queued before the tokens are known, and takes them from the device.
// A sequence that ends meanwhile wastes its row. Its pages can be given away at once, since the device works in order.
func (s *scheduler) sample() ([]kernels.Result, error) {
	results := s.results[:len(s.draws)]
	gpu, async := s.sampler.(kernels.AsyncSampler)
	s.ahead = async && len(s.draws) > 0 && s.reserveNextStep()
	if len(s.draws) == 0 {
		return nil, nil
	} else if !s.ahead {
		return results, s.sampler.Sample(s.model.Logits, s.draws, results)
	}

	if err := gpu.Launch(s.model.Logits, s.draws); err != nil {
		return nil, err
	}
	for _, seq := range s.running {
		seq.tokens = append(seq.tokens, kernels.Drawn)
	}
	s.fillBatch()
	if err := s.model.Forward(&s.batch); err != nil {
		return nil, err
	}
	for _, seq := range s.running {
		seq.tokens = seq.tokens[:len(seq.tokens)-1] // accept puts the real one there
	}
	return results, gpu.Collect(results)
}

// reserveNextStep reports whether every sequence just decodes in the next step, and takes the pages for that.
func (s *scheduler) reserveNextStep() bool {
	if s.mayAdmit() || len(s.draws) < len(s.running) || s.speculator.drafting {
		return false
	}
	for _, seq := range s.running {
		if seq.task.slow || seq.guide.matcher != nil && s.model.Recurrent() { // its mask may be late, and such a state cannot go back
			return false
		}
		// The next step would overwrite logits before they are read.
		if seq.wantLogits || len(seq.tokens)+1 == seq.maxLen || !s.pool.Grow(&seq.table, len(seq.tokens)+1) {
			return false
		}
	}
	return true
}
