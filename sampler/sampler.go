package sampler

import (
	"fmt"
	"math"
	"runtime"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cpu"
	"github.com/lockstep/lockstep/kernels/ref"
)

// Sampler draws the tokens of one sequence, on the calling goroutine. It is not safe for concurrent use.
//
// It uses vector code on x86-64 with AVX2, and on arm64 with dot products. Elsewhere it sorts the vocabulary, which
// gives the same tokens far more slowly.
type Sampler struct {
	backend kernels.Backend
	kernel  kernels.Sampler
	logits  kernels.Buffer
	draw    [1]kernels.Draw
	result  [1]kernels.Result
}

// New starts a sequence over a vocabulary of up to 1,048,576 tokens. The prompt, which may be nil, matters only to
// [Config.RepeatPenalty], DRY and a [Processor].
func New(c Config, vocab int, prompt []int32) (*Sampler, error) {
	limits := kernels.Limits{Rows: 1, Outputs: 1, Sequences: 1, Context: math.MaxInt32}
	settings, err := c.Compile(vocab, limits.Context)
	if err != nil {
		return nil, err
	}
	if err := base.CheckTokens("the prompt", vocab, prompt...); err != nil {
		return nil, err
	}

	s := &Sampler{backend: ref.New(limits)}
	if cpu.Supported() {
		if s.backend, err = cpu.New(limits, cpu.Options{Threads: 1}); err != nil {
			return nil, err
		}
		runtime.AddCleanup(s, func(be kernels.Backend) { _ = be.Close() }, s.backend)
	}
	if s.logits, err = s.backend.NewBuffer(1, vocab); err != nil {
		return nil, err
	}
	if s.kernel, err = s.backend.NewSampler(vocab); err != nil {
		return nil, err
	}
	if err := s.kernel.Start(0, settings, prompt, nil); err != nil {
		return nil, err
	}
	return s, nil
}

// Sample draws the next token, and remembers it for the penalties. It does not change its arguments.
//
// logits has a value for each token. mask is nil to allow every token. Otherwise it has (vocab+31)/32 words, and
// allows token id if bit id%32 of word id/32 is set. After an error the sequence is as it was.
func (s *Sampler) Sample(logits []float32, mask []uint32) (token int32, err error) {
	vocab := s.logits.Cols()
	if len(logits) != vocab {
		return kernels.NoToken, fmt.Errorf("there are %d logits for a vocabulary of %d", len(logits), vocab)
	}
	if err := checkMask(mask, vocab); err != nil {
		return kernels.NoToken, err
	}
	if err := s.backend.Write(s.logits, logits); err != nil {
		return kernels.NoToken, err
	}
	s.draw[0].Mask = mask
	if err := s.kernel.Sample(s.logits, s.draw[:], s.result[:]); err != nil {
		return kernels.NoToken, err
	}
	return s.result[0].Token, FaultError(s.result[0].Fault)
}

func checkMask(mask []uint32, vocab int) error {
	if words := kernels.MaskWords(vocab); mask != nil && len(mask) != words {
		return fmt.Errorf("%d tokens need a mask of length %d, not %d", vocab, words, len(mask))
	}
	return nil
}
