package transformer

import (
	"slices"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/exact"
)

// A deltaNet block is Gated DeltaNet. Where attention keeps every key and value, it keeps a memory of fixed size, which
// each token fades and corrects. That cannot be rewound, so the engine takes snapshots.
type deltaNet struct {
	in              entry
	projections     []kernels.Matrix
	filter, history kernels.Buffer
	unit, gate      *kernels.Adjustment
	state           kernels.Buffer
	settings        kernels.Recurrence
	out             exit

	inputs kernels.Buffer // [rows, queries, keys, values, gate, strengths and steps]
	mix    kernels.Buffer // [rows, valueHeads*dim]
}

func (d *deltaNet) forward(ops kernels.Operations, b *kernels.Batch) {
	x, norm := d.in.read(ops, b)
	ops.Project(b, d.inputs, x, norm, d.projections)
	ops.Convolve(b, d.inputs, d.filter, d.history) // blend in the last few tokens
	ops.Adjust(b, d.unit)                          // give queries and keys a fixed length
	ops.Recur(b, d.mix, d.inputs, d.state, &d.settings)
	ops.Adjust(b, d.gate)
	d.out.add(ops, b, d.mix)
}

type deltaNetShape struct{ keyHeads, valueHeads, dim, taps int }

func readDeltaNet(s *settings) deltaNetShape {
	d := deltaNetShape{s.size("ssm.group_count"), s.size("ssm.time_step_rank"), s.size("ssm.state_size"), s.size("ssm.conv_kernel")}
	s.refuse(d.dim > kernels.MaxStateDim || d.taps > kernels.MaxTaps,
		"its recurrent heads have size %d and look back %d tokens, and the limits are %d and %d", d.dim, d.taps, kernels.MaxStateDim, kernels.MaxTaps)
	s.refuse(s.size("ssm.inner_size") != d.valueHeads*d.dim, "recurrent keys and values of different sizes are not supported")
	s.refuse(d.valueHeads%d.keyHeads != 0, "its %d recurrent heads cannot share %d keys evenly", d.valueHeads, d.keyHeads)
	return d
}

func (l layerLoader) deltaNet() *deltaNet {
	s := l.Config.deltaNet
	keys, values := s.keyHeads*s.dim, s.valueHeads*s.dim
	blended := 2*keys + values
	d := &deltaNet{
		in: l.entry(l.name("attn_norm")), inputs: l.scratch("qkv", blended+values+2*s.valueHeads), mix: l.scratch("mix", values),
		settings: kernels.Recurrence{
			KeyHeads: s.keyHeads, ValueHeads: s.valueHeads, Dim: s.dim, Controls: blended + values,
			StepBias: l.vector(l.name("ssm_dt.bias"), s.valueHeads), Rate: l.vector(l.name("ssm_a"), s.valueHeads),
		},
	}
	for _, p := range slices.Concat(
		l.stacked("attn_qkv_gate", []string{"attn_qkv", "attn_gate"}, blended, values),
		l.stacked("ssm_beta_alpha", []string{"ssm_beta", "ssm_alpha"}, s.valueHeads, s.valueHeads),
	) {
		d.projections = append(d.projections, l.matrix(p))
	}
	d.history, d.state = l.state(s.taps*blended), l.state(d.settings.StateLen())

	filter, _ := l.find(l.name("ssm_conv1d.weight"), s.taps, blended)
	d.filter = l.constant(s.taps, blended, func() []float32 {
		byTap := make([]float32, s.taps*blended)
		for i, w := range filter.Floats() {
			byTap[i%s.taps*blended+i/s.taps] = w
		}
		return byTap
	})

	// A unit vector is an RMS norm over the root of the size. Queries are divided by that root again, as scores are.
	size := float32(s.dim)
	unit := l.constant(1, 2*keys, func() []float32 {
		return slices.Concat(slices.Repeat([]float32{1 / size}, keys), slices.Repeat([]float32{1 / exact.Sqrt(size)}, keys))
	})
	d.unit = inPlace(kernels.Columns{Buffer: d.inputs, Count: 2 * keys},
		kernels.Adjustment{Norm: kernels.Norm{Weight: unit, Epsilon: l.epsilon / size}, Group: s.dim})
	d.gate = inPlace(kernels.All(d.mix), kernels.Adjustment{
		Norm: l.norms(l.name("ssm_norm"), s.dim, s.valueHeads), Group: s.dim,
		Gate: kernels.Columns{Buffer: d.inputs, First: blended, Count: values}, Function: kernels.SiLU,
	})
	d.out = l.exit(l.name("ssm_out"), values, "")
	return d
}
