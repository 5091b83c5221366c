package transformer

import (
	"github.com/lockstep/lockstep/internal/kernels"
)

// A feedForward block widens each token by itself, applies a function, and narrows it again.
type feedForward struct {
	in       entry
	gate     kernels.Matrix    // [hidden, width]; nil if there is none
	up       [1]kernels.Matrix // [hidden, width]
	function kernels.Function
	activate *kernels.Adjustment // without a gate
	hidden   kernels.Buffer
	out      exit
}

func (f *feedForward) forward(ops kernels.Operations, b *kernels.Batch) {
	x, norm := f.in.read(ops, b)
	if f.gate != nil {
		ops.Gate(b, f.hidden, x, norm, f.gate, f.up[0], f.function)
	} else {
		ops.Project(b, f.hidden, x, norm, f.up[:])
		ops.Adjust(b, f.activate)
	}
	f.out.add(ops, b, f.hidden)
}

func (l layerLoader) feedForward() *feedForward {
	f := l.widening(l.feedForwardEntry(), "", l.hidden)
	f.out = l.exit(l.name("ffn_down"), l.hidden, l.name("post_ffw_norm"))
	return f
}

func (l layerLoader) feedForwardEntry() entry {
	if l.hybrid {
		return l.entry(l.name("post_attention_norm"))
	}
	return l.entry(l.name("ffn_norm"))
}

// widening returns all of a block but its exit. The names of its tensors end with the suffix.
func (l layerLoader) widening(in entry, suffix string, hidden int) *feedForward {
	f := &feedForward{in: in, function: l.function(), hidden: l.scratch("hidden", hidden)}
	gate, up := whole(l.name("ffn_gate"+suffix), l.Width, hidden), whole(l.name("ffn_up"+suffix), l.Width, hidden)
	if l.classic {
		f.up[0] = l.matrix(up)
		f.activate = inPlace(kernels.All(f.hidden), kernels.Adjustment{Bias: l.bias(up.name, hidden), Function: f.function})
		return f
	}
	if t, _ := l.file.Tensor(up.name + ".weight"); !l.has(gate.name+".weight") && len(t.Data) > 0 && t.Rows() == 2*hidden {
		both := whole(up.name, l.Width, 2*hidden)
		gate, up = both.slice(0, hidden), both.slice(hidden, hidden)
	}
	f.gate, f.up[0] = l.matrix(gate), l.matrix(up)
	return f
}
