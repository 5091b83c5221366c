package transformer

import (
	"cmp"
	"slices"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

// An moe is a mixture of experts: many feed-forward networks, of which a router chooses a few for each token.
type moe struct {
	norm       preNorm
	routerNorm kernels.Norm
	router     []kernels.Matrix // [experts, width], and then the gate of a shared expert
	routerBias *kernels.RowOp
	experts    kernels.Experts
	outNorm    *kernels.RowOp
	shared     *sharedExpert // nil if there is none
	residual   *kernels.RowOp

	routerLogits kernels.Buffer // [rows, the rows of router]
	out          kernels.Buffer // [rows, width]
}

// A sharedExpert runs for every token.
type sharedExpert struct {
	norm     kernels.Norm
	gate, up kernels.Matrix // [hidden, width]
	hidden   kernels.Buffer // [rows, hidden]
	down     residual       // adds to the experts' output
}

func (m *moe) forward(ops kernels.Operations, b *kernels.Batch, x kernels.Buffer) {
	if m == nil {
		return
	}
	in, norm := m.norm.apply(ops, b, x)
	ops.MatMul(b, m.routerLogits, in, m.routerNorm, m.router)
	rowWise(ops, b, m.routerBias)
	ops.MoE(b, m.out, in, norm, m.routerLogits, &m.experts) // top-k, softmax, and the weighted sum of those experts
	rowWise(ops, b, m.outNorm)
	if s := m.shared; s != nil {
		ops.GLU(b, s.hidden, in, s.norm, s.gate, s.up, m.experts.Activation)
		s.down.add(ops, b, m.out, s.hidden)
	}
	ops.RowWise(b, m.residual) // x += out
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

func (l layerLoader) moe() *moe {
	norm := l.ffnNorm()
	m := &moe{
		norm: norm, routerNorm: norm.rms, router: []kernels.Matrix{l.matrix(whole(l.name("ffn_gate_inp"), l.Width, l.experts.count))},
		experts: l.stackedExperts(), routerLogits: l.scratch("router logits", l.experts.count), out: l.scratch("experts", l.Width),
	}
	out := kernels.All(m.out)
	m.residual = kernels.Add(l.name("moe_residual"), kernels.All(l.stream()), out)

	switch {
	case l.denseBesideMoE: // the router, the experts and the dense network each have norms of their own
		m.norm = l.preNorm(l.name("pre_ffw_norm_2"))
		scales, _ := l.find(l.name("ffn_gate_inp.scale"), l.Width)
		m.routerNorm.Weight = l.constant(1, l.Width, func() []float32 { return times(scales.Floats(), 1/exact.Sqrt(float32(l.Width))) })
		m.shared = l.sharedExpert("", l.hidden, norm.rms, out)
		m.shared.down.finish.Label, m.shared.down.finish.Norm = l.name("post_ffw_norm_1"), l.norm(l.name("post_ffw_norm_1"), l.Width)
		m.outNorm = kernels.RMSNorm(l.name("post_ffw_norm_2"), out, l.norm(l.name("post_ffw_norm_2"), l.Width), l.Width)
		m.residual.Label, m.residual.Norm = l.name("post_ffw_norm"), l.norm(l.name("post_ffw_norm"), l.Width)
	case l.experts.sharedHidden > 0:
		m.router = append(m.router, l.matrix(whole(l.name("ffn_gate_inp_shexp"), l.Width, 1)))
		m.routerLogits = l.scratch("router logits", l.experts.count+1)
		m.shared = l.sharedExpert("_shexp", l.experts.sharedHidden, norm.rms, out)
		m.shared.down.finish.Gate = kernels.Columns{Buffer: m.routerLogits, First: l.experts.count, Count: 1}
		m.shared.down.finish.Activation = kernels.Sigmoid
	}
	if bias := l.bias(l.name("ffn_gate_inp"), l.experts.count); bias != nil {
		m.routerBias = kernels.AddBias(l.name("ffn_gate_inp_bias"), kernels.Columns{Buffer: m.routerLogits, Count: l.experts.count}, bias)
	}
	return m
}

// sharedExpert loads the tensors whose names end with the suffix.
func (l layerLoader) sharedExpert(suffix string, hidden int, norm kernels.Norm, out kernels.Columns) *sharedExpert {
	s := &sharedExpert{norm: norm, hidden: l.scratch("hidden", hidden)}
	s.gate, s.up = l.gateAndUp(suffix, hidden)
	s.down.w[0] = l.matrix(whole(l.name("ffn_down"+suffix), hidden, l.Width))
	s.down.finish = kernels.Add(l.name("ffn_shexp_add"), out, kernels.All(l.scratch("result", l.Width)))
	return s
}

func (l layerLoader) stackedExperts() kernels.Experts {
	e := l.experts
	gate, up := whole(l.name("ffn_gate_exps"), l.Width, e.hidden, e.count), whole(l.name("ffn_up_exps"), l.Width, e.hidden, e.count)
	if both := whole(l.name("ffn_gate_up_exps"), l.Width, 2*e.hidden, e.count); l.has(both.name + ".weight") {
		run := e.hidden
		if l.interleavedGLU {
			run = 1
		}
		gate, up = both.alternate(run, 0), both.alternate(run, 1)
	}
	down := whole(l.name("ffn_down_exps"), e.hidden, l.Width, e.count)
	scales := func() []float32 { return slices.Repeat([]float32{1}, e.count) }
	if name := l.name("ffn_down_exps.scale"); l.has(name) {
		t, _ := l.find(name, e.count)
		scales = t.Floats
	}
	experts := kernels.Experts{
		Label: l.name("moe"), Count: e.count, Used: e.used, Activation: l.activation(), Clamped: l.clampedSwiGLU,
		Gate: l.matrix(gate), Up: l.matrix(up), Down: l.matrix(down),
		Scales: l.constant(1, e.count, func() []float32 { return times(scales(), e.scale) }),
		Hidden: l.scratchRows("experts' hidden", e.used, e.hidden), Out: l.scratchRows("experts' outputs", e.used, l.Width),
	}
	if l.has(gate.name + ".bias") {
		experts.GateBias, experts.UpBias, experts.DownBias = l.expertBias(gate), l.expertBias(up), l.expertBias(down)
	}
	return experts
}

// expertBias returns the bias of a stack of matrices, with a row for each expert.
func (l layerLoader) expertBias(p part) kernels.Buffer {
	t, _ := l.find(p.name+".bias", p.shape[1:]...)
	return l.constant(l.experts.count, p.rows/l.experts.count, func() []float32 {
		stored, values := t.Floats(), make([]float32, p.rows)
		for row := range values {
			values[row] = stored[p.source(row)]
		}
		return values
	})
}

func times(values []float32, factor float32) []float32 {
	for i := range values {
		values[i] *= factor
	}
	return values
}
