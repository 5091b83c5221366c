package pipeline

import (
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/trace"
)

// Placement says which device has each part of a model. The first has the embeddings, and the last has the LM head and any layer
// for multi-token prediction.
type Placement struct {
	Layers  []int // how many each device has, after those of the devices before it
	Experts int   // the first device has the experts of this many layers, from layer 0, wherever the rest of them is
	Tied    bool  // the LM head is the embeddings' matrix, so both ends have a copy
}

// Of returns the device of a matrix or an operation, from a label such as "blk.3.attn_qkv".
func (p Placement) Of(label string) int {
	last := len(p.Layers) - 1
	rest, inLayer := strings.CutPrefix(label, "blk.")
	number, part, _ := strings.Cut(rest, ".")
	layer, _ := strconv.Atoi(number) // the loader wrote it
	switch {
	case strings.HasPrefix(label, "output") || label == "softcap" || label == "sample":
		return last
	case !inLayer || layer < p.Experts && (part == "moe" || strings.HasSuffix(part, "_exps")):
		return 0
	}
	for d, n := range p.Layers {
		if layer -= n; layer < 0 {
			return d
		}
	}
	return last
}

// deviceOf goes by the label, except that attention runs where its KV cache is: a layer may share an earlier one's.
func (be *Backend) deviceOf(c trace.Call) int {
	if kv, ok := c.KV.(*cache); ok && kv.own != nil {
		return kv.device
	}
	return be.placement.Of(c.Label)
}
