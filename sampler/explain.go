package sampler

import (
	"cmp"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/setting"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/ref"
)

// Input is all that a draw depends on, besides the settings.
type Input struct {
	Logits []float32 // one for each token
	Mask   []uint32  // as for [Sampler.Sample]
	// The penalties see the tokens that came before.
	Prompt, Generated []int32
	// Sample numbers completions that share a seed. With the seed and the length of Generated, it decides whether XTC cuts.
	Sample uint32
}

// Explanation shows how a row of logits narrows to the tokens that may be drawn.
type Explanation struct {
	Logits []float32 // by token, after bias, penalties, mask and processors
	Ranked []int32   // the tokens above -Inf, best first
	// Stages are in the order in which they apply, those that are off too: "temperature", "top-k", "top-p" and "min-p", with
	// the first moved to the end by TempLast. "top-n-sigma", "typical" and "xtc" are there only if they are on, and a later release
	// may add others. At temperature 0 there is only "greedy", unless under TempLast one of the last two comes before it.
	Stages []Stage
	P      []float64 // the draw's probabilities, which are those of the last stage
}

// Stage is what one stage leaves.
type Stage struct {
	Name string
	// P[i] is the probability of token Ranked[i], for each that is still kept. Under 2^-40 of the best one's, it is 0.
	P []float64
	// First is the rank of the best token that is still kept. Typical sampling and XTC may drop those before it, whose P is then 0.
	First int
}

// Explain does all that a draw does, up to the random number, with the very arithmetic that every device uses. It sorts the
// vocabulary, so it is far slower than a [Sampler].
func Explain(c Config, in Input) (*Explanation, error) {
	s, err := truncate(c, in)
	if err != nil {
		return nil, err
	}
	e := &Explanation{Logits: s.Logits, Ranked: s.Ranked, P: shares(s.Drawn)}
	if s.Cuts == nil {
		e.Stages = []Stage{{Name: "greedy", P: e.P}}
		return e, nil
	}
	if !c.TempLast {
		e.Stages = []Stage{{Name: "temperature", P: shares(s.All)}}
	}
	for _, cut := range s.Cuts {
		if by := setting.ForStage(declared, cut.Name); by == nil || by.Always || by.On(&c) {
			e.Stages = append(e.Stages, Stage{Name: cut.Name, P: shares(cut), First: cut.First})
		}
	}
	if c.TempLast {
		last := Stage{Name: "temperature", P: e.P, First: s.Drawn.First}
		if c.Temperature == 0 {
			last.Name = "greedy"
		}
		e.Stages = append(e.Stages, last)
	}
	return e, nil
}

// truncate asks the definition, which is the sampler of package ref.
func truncate(c Config, in Input) (s base.Stages, err error) {
	vocab := len(in.Logits)
	limits := kernels.Limits{Rows: 1, Outputs: 1, Sequences: 1, Context: len(in.Prompt) + len(in.Generated) + 1}
	settings, err := c.Compile(vocab, limits.Context)
	if err := cmp.Or(
		err, checkMask(in.Mask, vocab),
		base.CheckTokens("the prompt", vocab, in.Prompt...), base.CheckTokens("the completion so far", vocab, in.Generated...),
	); err != nil {
		return s, err
	}
	settings.Sample = in.Sample
	definition, err := ref.New(limits).NewSampler(vocab)
	if err != nil {
		return s, err
	}
	if err := definition.Start(0, settings, in.Prompt, in.Generated); err != nil {
		return s, err
	}
	s, fault := definition.(truncator).Truncate(0, in.Logits, in.Mask)
	return s, FaultError(fault)
}

type truncator interface {
	Truncate(slot int, logits []float32, mask []uint32) (base.Stages, kernels.Fault)
}

// shares returns probabilities by rank.
func shares(kept base.Kept) []float64 {
	var total uint64
	for _, w := range kept.Weights {
		total += w
	}
	p := make([]float64, kept.First+len(kept.Weights))
	for i, w := range kept.Weights {
		p[kept.First+i] = float64(w) / float64(total)
	}
	return p
}
