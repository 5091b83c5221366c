package measure

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/kernels"
)

// Comparison says how far a model's predictions lie from a reference's, as llama-perplexity's --kl-divergence does. At each scored
// token, KL(P || Q) = sum of P * log(P / Q) in nats, where P is the reference's softmax.
type Comparison struct {
	KLMean       float64 `json:"kl_mean"`
	KLP99        float64 `json:"kl_p99"`
	TopAgreement float64 `json:"top_agreement"` // the share of tokens at which both have the same favourite
}

// A reference runs a step ahead of the model that it is compared with, so that no logits need be stored.
type reference struct {
	*model.Instance
	divergences []float64
	agreed      int
}

func loadReference(against, m *model.Model, o model.Options) (*reference, error) {
	if err := m.CheckVocabulary(against); err != nil {
		return nil, err
	}
	o.KVType = kernels.KVF16 // so that a model against itself shows what another type loses
	in, err := against.LoadWithOutputs(o, scoredRows)
	return &reference{Instance: in}, err
}

// follow starts on a chunk, as [Logits] does. Compare takes the other model's rows in order, each with its logSumExp.
// A nil reference does nothing.
func (r *reference) follow(ctx context.Context, tokens []int32, first int) (compare func([]float32, float64), finish func() error) {
	if r == nil {
		return func([]float32, float64) {}, func() error { return nil }
	}
	var err error
	ctx, cancel := context.WithCancel(ctx)
	next, stop := iter.Pull(func(yield func([]float32) bool) {
		wanted := true
		err = Logits(ctx, r.Instance, tokens, first, func(_ int, logits []float32) { wanted = wanted && yield(logits) })
	})
	compare = func(logits []float32, norm float64) {
		if own, ok := next(); ok {
			r.add(own, logits, norm)
		}
	}
	return compare, func() error {
		failure := err
		cancel()
		stop()
		return failure
	}
}

func (r *reference) add(p, q []float32, normQ float64) {
	normP, divergence := logSumExp(p), 0.0
	for i := range p {
		logP, logQ := float64(p[i])-normP, float64(q[i])-normQ
		if share := math.Exp(logP); share != 0 {
			divergence += share * (logP - logQ)
		}
	}
	r.divergences = append(r.divergences, max(divergence, 0)) // rounding can take it just below
	if slices.Index(p, slices.Max(p)) == slices.Index(q, slices.Max(q)) {
		r.agreed++
	}
}

func (r *reference) summary() (*Comparison, error) {
	all, sum := r.divergences, 0.0
	for _, divergence := range all {
		sum += divergence
	}
	if !(sum <= math.MaxFloat64) {
		return nil, errors.New("the divergence is not finite: the weights of the model to compare against may be damaged")
	}
	slices.Sort(all)
	rank, part := math.Modf(0.99 * float64(len(all)-1))
	p99 := (1-part)*all[int(rank)] + part*all[min(int(rank)+1, len(all)-1)]
	return &Comparison{sum / float64(len(all)), p99, float64(r.agreed) / float64(len(all))}, nil
}
