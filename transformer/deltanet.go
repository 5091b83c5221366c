package transformer

import (
	"slices"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

// deltaNet is Gated DeltaNet (Yang et al., 2024), a linear attention. In place of a KV cache it has a state of fixed size,
// which [kernels.DeltaNet] defines. That cannot be rewound, so the engine takes snapshots.
type deltaNet struct {
	norm              preNorm
	w                 []kernels.Matrix
	conv              kernels.Conv
	l2Norm, gatedNorm *kernels.RowOp
	params            kernels.DeltaNet
	residual          residual

	convState, state kernels.Buffer // a row for each sequence
	qkv              kernels.Buffer // [rows, queries, keys, values, gate, b and dt]
	out              kernels.Buffer // [rows, valueHeads*dim]
}

func (d *deltaNet) forward(ops kernels.Operations, b *kernels.Batch, x kernels.Buffer) {
	if d == nil {
		return
	}
	in, norm := d.norm.apply(ops, b, x)
	ops.MatMul(b, d.qkv, in, norm, d.w)
	ops.Conv1D(b, d.qkv, d.convState, &d.conv)
	ops.RowWise(b, d.l2Norm) // of the queries and keys
	ops.GatedDeltaRule(b, d.out, d.qkv, d.state, &d.params)
	ops.RowWise(b, d.gatedNorm) // out = RMSNorm(out) * SiLU(gate)
	d.residual.add(ops, b, x, d.out)
}

type deltaNetShape struct{ keyHeads, valueHeads, dim, taps int }

// channels is the width of the convolution, which takes the queries, keys and values.
func (s deltaNetShape) channels() int { return (2*s.keyHeads + s.valueHeads) * s.dim }

func readDeltaNet(s *settings) deltaNetShape {
	d := deltaNetShape{s.size("ssm.group_count"), s.size("ssm.time_step_rank"), s.size("ssm.state_size"), s.size("ssm.conv_kernel")}
	s.refuse(d.dim > kernels.MaxStateDim || d.taps > kernels.MaxTaps,
		"its recurrent heads have size %d and look back %d tokens, and the limits are %d and %d", d.dim, d.taps, kernels.MaxStateDim, kernels.MaxTaps)
	s.refuse(s.size("ssm.inner_size") != d.valueHeads*d.dim, "recurrent keys and values of different sizes are not supported")
	s.refuse(d.valueHeads%d.keyHeads != 0, "its %d recurrent heads cannot share %d keys evenly", d.valueHeads, d.keyHeads)
	return d
}

// deltaNetParts finds the rows for the queries, keys and values, for the gate, for b and for dt.
func (l layerLoader) deltaNetParts(s deltaNetShape) []part {
	if l.groupedHeads {
		return l.groupedParts(s)
	}
	return slices.Concat(
		l.stacked("attn_qkv_gate", []string{"attn_qkv", "attn_gate"}, s.channels(), s.valueHeads*s.dim),
		l.stacked("ssm_beta_alpha", []string{"ssm_beta", "ssm_alpha"}, s.valueHeads, s.valueHeads),
	)
}

func (l layerLoader) deltaNet() *deltaNet {
	s := l.Config.deltaNet
	filter, _ := l.find(l.name("ssm_conv1d.weight"), s.taps, s.channels())
	keys, values, channels := s.keyHeads*s.dim, s.valueHeads*s.dim, s.channels()
	d := &deltaNet{
		norm: l.preNorm(l.name("attn_norm")), qkv: l.scratch("qkv", channels+values+2*s.valueHeads), out: l.scratch("attention", values),
		params: kernels.DeltaNet{
			Label: l.name("delta_rule"), KeyHeads: s.keyHeads, ValueHeads: s.valueHeads, Dim: s.dim, Gates: channels + values, Grouped: l.groupedHeads,
			DtBias: l.vector(l.name("ssm_dt.bias"), s.valueHeads), A: l.vector(l.name("ssm_a"), s.valueHeads),
		},
		w: l.matrices(l.name("ssm_in"), l.deltaNetParts(s)...),
	}
	d.convState, d.state = l.state(s.taps*channels), l.state(d.params.StateLen())

	d.conv = kernels.Conv{Label: l.name("ssm_conv1d"), Filter: l.constant(s.taps, channels, func() []float32 {
		byChannel, byTap := filter.Floats(), make([]float32, s.taps*channels)
		for i := range byTap {
			byTap[i] = byChannel[i%channels*s.taps+i/channels]
		}
		return byTap
	})}

	// An L2 norm is an RMSNorm over the square root of the size. Queries are divided by that root again, as scores are.
	size := float32(s.dim)
	weights := l.constant(1, 2*keys, func() []float32 {
		return slices.Concat(slices.Repeat([]float32{1 / size}, keys), slices.Repeat([]float32{1 / exact.Sqrt(size)}, keys))
	})
	qk := kernels.Columns{Buffer: d.qkv, Count: 2 * keys}
	d.l2Norm = kernels.RMSNorm(l.name("qk_l2_norm"), qk, kernels.Norm{Weight: weights, Epsilon: l.epsilon / size}, s.dim)
	d.gatedNorm = kernels.RMSNorm(l.name("ssm_norm"), kernels.All(d.out), l.norms(l.name("ssm_norm"), s.dim, s.valueHeads), s.dim)
	d.gatedNorm.Gate, d.gatedNorm.Activation = kernels.Columns{Buffer: d.qkv, First: channels, Count: values}, kernels.SiLU
	d.residual = l.residual(l.name("ssm_out"), values, "")
	return d
}
