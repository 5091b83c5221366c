package model

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/lockstep/lockstep/internal/model/device"
)

// This file fits a model to the GPUs' memory. No size is estimated: each candidate plan is loaded in a dry run.

// A GPU's headroom is for what no dry run counts: modules, graphs, tuning and other programs. A user who names the layers
// is left to judge most of that.
const (
	headroom      = 384 << 20
	leastHeadroom = 128 << 20
)

type fitter struct {
	*request
	gpus    []device.GPU
	budgets []int
	err     error // of a dry run
}

// A split is how much of the model leaves the GPUs.
type split struct {
	cpu             bool // the CPU takes part, and so has the embeddings
	layers, experts int  // that it has, from the first
	opOffload       bool
}

func (r *request) newFitter(gpus []device.GPU) (*fitter, error) {
	f, spare := &fitter{request: r, gpus: gpus}, headroom
	if r.GPULayers > 0 {
		spare = leastHeadroom
	}
	for _, gpu := range gpus {
		free, err := gpu.FreeMemory()
		if err != nil {
			return nil, err
		}
		f.budgets = append(f.budgets, max(1, min(int(free)-spare, int(cmp.Or(r.GPUMemory, math.MaxInt64)))))
	}
	return f, nil
}

// fit keeps as much as it can on the GPUs at the shortest context, and then lengthens that as far as memory allows.
func (f *fitter) fit() (*Plan, error) {
	context, most := f.contexts()
	p, crowded := f.place(f.sizes(context, f.KVTokens))
	if f.err != nil || !p.fits() {
		return nil, cmp.Or(f.err, error(&FitError{p}))
	}
	share := 3 // quarters of what is left; the rest is for other programs
	if crowded {
		// The CPU sets the pace already, and a cache of an eighth of the weights slows it little.
		context = largest(context, most, contextStep, func(n int) bool {
			s := f.sizes(n, 0)
			return f.kvBytes(s) <= f.Config.WeightBytes()/8 && f.hostHoldsShare(p, s)
		})
		if context > p.Limits.Context {
			if roomier, _ := f.place(f.sizes(context, f.KVTokens)); roomier.fits() {
				p = roomier
			}
		}
		share = 4
	}
	grown := *p
	grown.Sizes = f.grow(p.Limits.Context, func(s Sizes) bool {
		grown.Sizes = s
		for i, now := range f.measure(&grown).Shares {
			if before := p.Shares[i]; now.isGPU() && now.Bytes-before.Bytes > (now.Budget-before.Bytes)/4*share {
				return false
			}
		}
		return f.hostHoldsShare(p, s)
	})
	return f.measure(&grown), f.err
}

func (f *fitter) hostHoldsShare(p *Plan, s Sizes) bool {
	weights := f.Config.WeightBytes()
	for _, budget := range f.budgets {
		weights -= budget
	}
	return f.hostHolds(s, max(weights, 0), f.Config.Layers-p.GPULayers())
}

// place returns the first of the splits that fits, or else the last. It reports whether layers or experts had to make way.
func (f *fitter) place(s Sizes) (p *Plan, crowded bool) {
	splits := f.splits()
	if p = f.spread(s, splits[0]); p.fits() {
		return p, false
	}
	at := len(splits) - 1
	for _, opOffload := range []bool{!f.NoOpOffload, false} { // its room may be all that does not fit
		plan := func(i int) *Plan {
			splits[i].opOffload = opOffload
			return f.spread(s, splits[i])
		}
		at = sort.Search(len(splits)-1, func(i int) bool { return plan(i).fits() })
		if p = plan(at); p.fits() || !opOffload {
			break
		}
	}
	return p, splits[at].layers+splits[at].experts > splits[0].layers+splits[0].experts
}

// splits lists those that the options allow, each with less on the GPUs than the one before. Experts go first: a token reads
// few of them, so they cost the CPU least for the memory that they free.
func (f *fitter) splits() []split {
	layers, moe := f.Config.Layers, f.hasExperts()
	s := split{layers: layers - min(cmp.Or(f.GPULayers, layers), layers), opOffload: !f.NoOpOffload}
	if moe {
		s.experts = min(f.CPUMoE, layers)
	}
	s.cpu = s.layers+s.experts > 0
	all := []split{s}
	if !s.cpu {
		s.cpu = true
		all = append(all, s)
	}
	if f.GPULayers > 0 {
		return all
	}
	for moe && f.CPUMoE == 0 && s.experts < layers {
		s.experts++
		all = append(all, s)
	}
	for s.layers < layers-1 {
		s.layers++
		all = append(all, s)
	}
	return all
}

// spread shares the GPUs' layers out in proportion to their memory. If that does not fit, it fills each from the last.
func (f *fitter) spread(sizes Sizes, s split) *Plan {
	p := &Plan{Sizes: sizes, CPUExperts: s.experts, opOffload: s.cpu && s.opOffload}
	if s.cpu {
		p.Shares = []Share{{Device: "cpu", Layers: s.layers}}
	}
	first, layers, memory := len(p.Shares), f.Config.Layers-s.layers, 0
	for _, budget := range f.budgets {
		memory += budget
	}
	for i, budget := range f.budgets {
		n := int(math.Round(float64(layers) * float64(budget) / float64(memory)))
		p.Shares = append(p.Shares, Share{Device: f.gpus[i].Name(), Layers: n, Budget: budget})
		layers, memory = layers-n, memory-budget
	}
	if p = f.measure(p); p.fits() || len(f.gpus) == 1 {
		return p
	}

	for i := len(p.Shares) - 1; i > first; i-- {
		left := 0
		for j := first; j <= i; j++ {
			left, p.Shares[j].Layers = left+p.Shares[j].Layers, 0
		}
		give := func(n int) bool {
			p.Shares[first].Layers, p.Shares[i].Layers = left-n, n
			p = f.measure(p)
			return !p.Shares[i].overflows()
		}
		give(largest(0, left, 1, give))
	}
	return p
}

// measure returns the plan with each share's bytes.
func (f *fitter) measure(of *Plan) *Plan {
	p := *of
	p.Shares = slices.Clone(of.Shares)
	f.err = cmp.Or(f.err, f.dryRun(&p, f.gpus))
	return &p
}
