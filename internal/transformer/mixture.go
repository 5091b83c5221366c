package transformer

import (
	"cmp"
	"slices"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/exact"
)

// A mixture is a feed-forward block made of many experts, of which a router chooses a few for each token.
type mixture struct {
	in                 entry
	router             []kernels.Matrix // [experts, width], and then the gate of a shared expert
	routerNorm         kernels.Norm
	experts            kernels.Experts
	shared             *feedForward // an expert that every token consults; nil if there is none
	answerNorm, finish *kernels.Adjustment

	scores, answer kernels.Buffer
}

func (m *mixture) forward(ops kernels.Operations, b *kernels.Batch) {
	x, norm := m.in.read(ops, b)
	ops.Project(b, m.scores, x, m.routerNorm, m.router)
	ops.Consult(b, m.answer, x, norm, m.scores, &m.experts)
	adjust(ops, b, m.answerNorm)
	if m.shared != nil {
		m.shared.forward(ops, b) // which adds to the answer
	}
	ops.Adjust(b, m.finish)
}

type expertShape struct {
	count, used, hidden int
	sharedHidden        int
	scale               float32 // of every weight
}

func readExperts(s *settings) (e expertShape) {
	if e.count = s.count("expert_count"); e.count == 0 {
		return e
	}
	e.used, e.sharedHidden = s.size("expert_used_count"), s.count("expert_shared_feed_forward_length")
	if e.hidden = s.count("expert_feed_forward_length"); e.hidden == 0 {
		e.hidden = s.size("feed_forward_length")
	}
	e.scale = float32(cmp.Or(s.float("expert_weights_scale", 0, 1), 1))

	const softmax = 1
	s.refuse(e.count > kernels.MaxExperts || e.used > min(e.count, kernels.MaxExpertsUsed),
		"it uses %d of %d experts, and the limit is %d of %d", e.used, e.count, kernels.MaxExpertsUsed, kernels.MaxExperts)
	s.refuse(e.hidden%kernels.ExpertRowsStep != 0 || s.size("embedding_length")%kernels.ExpertRowsStep != 0,
		"its experts' sizes are not multiples of %d", kernels.ExpertRowsStep)
	s.refuse(s.count("expert_gating_func") > softmax || !s.fields.Bool(s.key("expert_weights_norm"), true),
		"only a softmax over the chosen experts is supported")
	return e
}

func (l layerLoader) mixture() *mixture {
	in := l.feedForwardEntry()
	m := &mixture{
		in: in, router: []kernels.Matrix{l.matrix(whole(l.name("ffn_gate_inp"), l.Width, l.experts.count))}, routerNorm: in.norm,
		experts: l.stackedExperts(), scores: l.scratch("scores", l.experts.count+1), answer: l.scratch("answer", l.Width),
	}
	m.finish = l.addition(m.answer)
	answer, result := kernels.All(m.answer), l.scratch("result", l.Width)
	share := func(suffix string, hidden int, finish kernels.Adjustment) {
		finish.Y, finish.X, finish.Addend = answer, kernels.All(result), answer
		m.shared = l.widening(in, suffix, hidden)
		m.shared.out = exit{result, [1]kernels.Matrix{l.matrix(whole(l.name("ffn_down"+suffix), hidden, l.Width))}, &finish}
	}

	switch {
	case l.sandwich: // the router, the experts and the shared one each have norms of their own
		m.in = l.entry(l.name("pre_ffw_norm_2"))
		scales, _ := l.find(l.name("ffn_gate_inp.scale"), l.Width)
		m.routerNorm.Weight = l.constant(1, l.Width, func() []float32 { return times(scales.Floats(), 1/exact.Sqrt(float32(l.Width))) })
		share("", l.hidden, kernels.Adjustment{Norm: l.norm(l.name("post_ffw_norm_1"), l.Width)})
		m.finish.Norm = l.norm(l.name("post_ffw_norm"), l.Width)
		m.answerNorm = inPlace(answer, kernels.Adjustment{Norm: l.norm(l.name("post_ffw_norm_2"), l.Width)})
	case l.experts.sharedHidden > 0:
		m.router = append(m.router, l.matrix(whole(l.name("ffn_gate_inp_shexp"), l.Width, 1)))
		gate := kernels.Columns{Buffer: m.scores, First: l.experts.count, Count: 1}
		share("_shexp", l.experts.sharedHidden, kernels.Adjustment{Gate: gate, Function: kernels.Sigmoid})
	}
	return m
}

func (l layerLoader) stackedExperts() kernels.Experts {
	e := l.experts
	gate, up := whole(l.name("ffn_gate_exps"), l.Width, e.hidden, e.count), whole(l.name("ffn_up_exps"), l.Width, e.hidden, e.count)
	if both := whole(l.name("ffn_gate_up_exps"), l.Width, 2*e.hidden, e.count); l.has(both.name + ".weight") {
		gate, up = both.alternate(e.hidden, 0), both.alternate(e.hidden, 1)
	}
	factors := func() []float32 { return slices.Repeat([]float32{1}, e.count) }
	if name := l.name("ffn_down_exps.scale"); l.has(name) {
		t, _ := l.find(name, e.count)
		factors = t.Floats
	}
	return kernels.Experts{
		Count: e.count, Used: e.used, Function: l.function(),
		Gate: l.matrix(gate), Up: l.matrix(up), Down: l.matrix(whole(l.name("ffn_down_exps"), e.hidden, l.Width, e.count)),
		Factors: l.constant(1, e.count, func() []float32 { return times(factors(), e.scale) }),
		Hidden:  l.scratchRows("experts' hidden", e.used, e.hidden), Out: l.scratchRows("experts' answers", e.used, l.Width),
	}
}

func times(values []float32, factor float32) []float32 {
	for i := range values {
		values[i] *= factor
	}
	return values
}
