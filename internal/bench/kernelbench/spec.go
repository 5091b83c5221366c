package kernelbench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/kernels"
)

// A kernel is written KIND:TYPE:SHAPE,OPTION,OPTION=VALUE. Only a kind with weights has a type.
type kind struct {
	name, operation string
	typed           bool
	shape           string // a word in capitals is a number
	options         string
}

var kinds = []kind{
	{"matmul", trace.MatMul, true, "OUTPUTSxINPUTS", "norm merged"}, // OUTPUTS may be a sum
	{"matmul-add", trace.MatMulAdd, true, "OUTPUTSxINPUTS", ""},
	{"glu", trace.GLU, true, "OUTPUTSxINPUTS", "norm gelu merged"},
	{"logits", trace.Logits, true, "OUTPUTSxINPUTS", "norm"},
	{"moe", trace.MoE, true, "USED/EXPERTSxHIDDENxWIDTH", "norm gelu scales merged"},
	{"embed", trace.Embed, true, "VOCABxWIDTH", ""},
	{"attention", trace.Attend, false, "HEADS/KVHEADSxDIM", "window=N shared rotary=N q8_0"},
	{"conv", trace.Conv1D, false, "TAPSxCHANNELS", ""},
	{"delta-rule", trace.GatedDeltaRule, false, "VHEADS/KHEADSxDIM", ""},
	{"rowwise", trace.RowWise, false, "WIDTH", "norm layer-norm group=N bias position-bias gate scalar-gate silu gelu sigmoid add scale softcap"},
	{"sample", trace.Sample, false, "VOCAB", "temp=X top-k=N top-p=X min-p=X"},
}

func kindOf(operation string) kind {
	return kinds[slices.IndexFunc(kinds, func(k kind) bool { return k.operation == operation })]
}

var activations = []string{kernels.SiLU: "silu", kernels.GELU: "gelu", kernels.Sigmoid: "sigmoid"}

// String writes the kernel as [Parse] reads it. Two calls that are written alike do the same work.
func (k *Kernel) String() string {
	parts := []string{kindOf(k.Operation).name}
	if k.Weights != nil {
		var types []string
		for _, w := range k.Weights {
			types = append(types, strings.ToLower(w.Type().String()))
		}
		if len(slices.Compact(slices.Clone(types))) == 1 {
			types = types[:1]
		}
		parts = append(parts, strings.Join(types, "+"))
	}
	shape, _, _ := strings.Cut(k.Shape, ",")
	if k.Operation == trace.GLU {
		_, shape, _ = strings.Cut(shape, "+")
	}
	return strings.Join(append(parts, shape), ":") + k.options()
}

func (k *Kernel) options() (text string) {
	option := func(set bool, words ...any) {
		if set {
			text += "," + fmt.Sprint(words...)
		}
	}
	option(k.Norm.Weight != nil, "norm")
	option(k.Activation == kernels.GELU, "gelu")
	option(k.scaled, "scales")
	option(k.merged, "merged")
	if a := k.Attention; a != nil {
		option(a.Window > 0, "window=", a.Window)
		option(a.Shared, "shared")
		option(k.Layout.Type == kernels.KVQ8_0, "q8_0")
		option(k.rotary != k.Layout.HeadDim, "rotary=", k.rotary)
	}
	if op := k.RowOp; op != nil {
		option(op.Norm.Weight != nil && !op.Center, "norm")
		option(op.Center, "layer-norm")
		option(op.GroupLen() != op.X.Count, "group=", op.Group)
		option(op.Bias != nil && !op.ByPosition, "bias")
		option(op.ByPosition, "position-bias")
		option(op.Gate.Count > 1, "gate")
		option(op.Gate.Count == 1, "scalar-gate")
		option(op.Activation != kernels.Identity, activations[op.Activation])
		option(op.Addend.Buffer != nil, "add")
		option(op.Scale != 0, "scale")
		option(op.Cap != 0, "softcap")
	}
	if s := k.sampling; k.Operation == trace.Sample {
		option(s.Temperature != 1, "temp=", s.Temperature)
		option(s.TopK != 0, "top-k=", s.TopK)
		option(s.TopP != 1, "top-p=", s.TopP)
		option(s.MinP != 0, "min-p=", s.MinP)
	}
	return text
}
