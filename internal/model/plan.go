package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// A Plan says where a model's parts go, and how much room it gets.
type Plan struct {
	Sizes
	Shares     []Share // in the order that a token meets them
	CPUExperts int     // the CPU has the experts of this many layers, from the first

	opOffload bool
}

// A Share is one device's part of a model.
type Share struct {
	Device string `json:"device"`
	Layers int    `json:"layers"`
	Bytes  int    `json:"bytes"`                  // with a full KV cache
	Budget int    `json:"budget_bytes,omitempty"` // the most that a GPU could give; 0 for the CPU
}

// GPULayers counts the layers that are on GPUs.
func (p *Plan) GPULayers() (n int) {
	for _, s := range p.Shares {
		if s.isGPU() {
			n += s.Layers
		}
	}
	return n
}

func (p *Plan) usesGPU() bool { return slices.ContainsFunc(p.Shares, Share.isGPU) }

func (s Share) isGPU() bool { return s.Budget > 0 }

func (s Share) overflows() bool { return s.isGPU() && s.Bytes > s.Budget }

func (p *Plan) fits() bool { return !slices.ContainsFunc(p.Shares, Share.overflows) }

// String is one line, such as "cpu has 14 layers (3.2 GiB), cuda:0 has 48 layers (11.1 GiB); the context is 16384 tokens".
func (p *Plan) String() string {
	var shares []string
	for _, s := range p.Shares {
		var parts []string
		if s.Layers > 0 {
			parts = append(parts, countLayers(s.Layers))
		}
		if !s.isGPU() && p.CPUExperts > s.Layers {
			parts = append(parts, "the experts of "+countLayers(p.CPUExperts-s.Layers))
		}
		if len(parts) == 0 && len(shares) == 0 {
			parts = []string{"the embeddings"}
		} else if len(parts) == 0 {
			parts = []string{"no layer"}
		}
		shares = append(shares, fmt.Sprintf("%s has %s (%s)", s.Device, strings.Join(parts, " and "), size(s.Bytes)))
	}
	return fmt.Sprintf("%s; the context is %d tokens", strings.Join(shares, ", "), p.Limits.Context)
}

func countLayers(n int) string {
	if n == 1 {
		return "1 layer"
	}
	return fmt.Sprintf("%d layers", n)
}

func size(bytes int) string { return humanize.IBytesN(uint64(bytes), 3) }

// A FitError refuses a plan that asks a GPU for more memory than it can give.
type FitError struct{ Plan *Plan }

func (e *FitError) Error() string {
	return e.numbers() + "; lower gpu-layers, ctx or kv-tokens, or use the cpu device"
}

func (e *FitError) numbers() string {
	s := e.Plan.Shares[slices.IndexFunc(e.Plan.Shares, Share.overflows)]
	return fmt.Sprintf("with %s and a context of %d tokens, %s needs %s, which is %s more than the %s that it can give",
		countLayers(s.Layers), e.Plan.Limits.Context, s.Device, size(s.Bytes), size(s.Bytes-s.Budget), size(s.Budget))
}
