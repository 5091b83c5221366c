package kerneltest

import (
	"math/rand/v2"

	"github.com/lockstep/lockstep/internal/kernels"
)

// BenchVocab is the size of Llama 3's vocabulary.
const BenchVocab = 128256

// A SampleBench is one row of BenchVocab logits, and its settings.
type SampleBench struct {
	Name   string
	Fill   func(*rand.Rand, []float32)
	Change func(*kernels.Sampling) // from -t 0.7 -p 0.9
}

// SampleBenches returns the rows on which every sampler is measured.
func SampleBenches() []SampleBench {
	same := func(*kernels.Sampling) {}
	return []SampleBench{
		{"peaked", peakedLogits, same},
		{"flat", flatLogits, same},
		{"level", eachOf(0), same},
		{"plateau", planted(eachOf(0), 3), same},
		{"peaked/top-k", peakedLogits, func(s *kernels.Sampling) { s.TopK = 40 }},
		{"flat/top-k", flatLogits, func(s *kernels.Sampling) { s.TopK = 40 }},
		{"peaked/penalty", peakedLogits, func(s *kernels.Sampling) { s.Repeat, s.RepeatLastN = 1.1, 64 }},
		{"peaked/top-5", peakedLogits, func(s *kernels.Sampling) { s.Top = 5 }},
		{"peaked/greedy", peakedLogits, func(s *kernels.Sampling) { s.Greedy = true }},
	}
}

// Start puts the row on a back end, once for each sequence, and returns a function that samples them all with a mask.
func (b SampleBench) Start(be kernels.Backend, sequences int, mask []uint32) (step func() error, err error) {
	sampler, err := be.NewSampler(BenchVocab)
	if err != nil {
		return nil, err
	}
	buffer, err := be.NewBuffer(1, BenchVocab)
	if err != nil {
		return nil, err
	}
	logits := make([]float32, BenchVocab)
	b.Fill(rand.New(rand.NewPCG(1, 2)), logits)

	s := kernels.Sampling{Repeat: 1, InvTemp: 1 / 0.7, TopP: 9 * kernels.FullShare / 10}
	b.Change(&s)
	draws, results := make([]kernels.Draw, sequences), make([]kernels.Result, sequences)
	for slot := range draws {
		draws[slot], s.Sample = kernels.Draw{Slot: slot, Mask: mask}, uint32(slot)
		if err := sampler.Start(slot, &s, nil, nil); err != nil {
			return nil, err
		}
	}
	return func() error { return sampler.Sample(buffer, draws, results) }, be.Write(buffer, logits)
}
