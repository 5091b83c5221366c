package ggml

import (
	"fmt"
	"math"
	"runtime"
	"structs"
	"unsafe"
)

// Stages are settings for libllama's samplers, which run in llama.cpp's usual order. Each is off at llama.cpp's own value for that.
type Stages struct {
	DRYMultiplier, DRYBase float32
	DRYAllowed, DRYLastN   int32
	// DRYBreakers are texts, so they need the vocabulary of a Model: the path of a small one, which is loaded whole.
	DRYBreakers []string
	Model       string

	TopNSigma                    float32
	TopK                         int32
	Typical, TopP, MinP          float32
	XTCProbability, XTCThreshold float32
	Temperature                  float32

	History []int32
}

// A StageChain is a sampler with [Stages]. It is for comparisons, and draws as [Sampler] does.
type StageChain struct {
	chain
	freeModel func()
}

// modelParams is ample for a llama_model_params, which is passed on the stack.
type modelParams struct {
	_     structs.HostLayout
	words [16]uint64
}

// oldDRY is in the builds whose llama_sampler_init_dry takes the length of the context too.
const oldDRY = "_Z30llama_sampler_init_dry_testingiffiiRKSt6vectorIS_IiSaIiEESaIS1_EE"

// Start makes the chain for a row of logits.
func (s Stages) Start(d *Device, logits []float32) (*StageChain, error) {
	l, err := openLibrary(d.dir, "libllama")
	if err != nil {
		return nil, fmt.Errorf("loading libllama: %w", err)
	}
	c := &StageChain{chain: chain{Sampler: Sampler{Logits: logits, Sequences: 1}, all: make([]candidate, len(logits))}, freeModel: func() {}}
	var (
		newChain            func(noPerf bool) uintptr
		add                 func(chain, sampler uintptr)
		accept              func(chain uintptr, token int32)
		temperature, sigma  func(float32) uintptr
		topK, dist          func(int32) uintptr
		typical, topP, minP func(p float32, minKeep uintptr) uintptr
		xtc                 func(p, threshold float32, minKeep uintptr, seed uint32) uintptr
		dry                 func(vocab uintptr, multiplier, base float32, allowed, lastN int32, breakers **byte, n int) uintptr
		dryInContext        func(vocab uintptr, context int32, multiplier, base float32, allowed, lastN int32, breakers **byte, n int) uintptr
	)
	if err := l.bind("llama_sampler_", map[string]any{
		"chain_init": &newChain, "chain_add": &add, "accept": &accept, "apply": &c.apply, "free": &c.free, "init_dist": &dist,
		"init_temp": &temperature, "init_top_n_sigma": &sigma, "init_top_k": &topK, "init_typical": &typical, "init_top_p": &topP,
		"init_min_p": &minP, "init_xtc": &xtc, "init_dry": &dry,
	}); err != nil {
		return nil, err
	}
	if l(oldDRY) != 0 && l.bind("llama_sampler_", map[string]any{"init_dry": &dryInContext}) == nil {
		dry = func(vocab uintptr, multiplier, base float32, allowed, lastN int32, breakers **byte, n int) uintptr {
			return dryInContext(vocab, math.MaxInt32, multiplier, base, allowed, lastN, breakers, n)
		}
	}

	var vocab uintptr
	if s.Model != "" {
		if vocab, err = c.loadVocabulary(l, s.Model); err != nil {
			return nil, err
		}
	}
	var breakers []*byte
	for _, text := range s.DRYBreakers {
		breakers = append(breakers, &[]byte(text + "\x00")[0])
	}
	c.handle = newChain(true)
	for _, stage := range []uintptr{
		dry(vocab, s.DRYMultiplier, s.DRYBase, s.DRYAllowed, s.DRYLastN, unsafe.SliceData(breakers), len(breakers)),
		sigma(s.TopNSigma), topK(s.TopK), typical(s.Typical, 0), topP(s.TopP, 0), minP(s.MinP, 0),
		xtc(s.XTCProbability, s.XTCThreshold, 0, 1), temperature(s.Temperature), dist(1),
	} {
		add(c.handle, stage)
	}
	runtime.KeepAlive(breakers)
	for _, token := range s.History {
		accept(c.handle, token)
	}
	return c, nil
}

func (c *StageChain) loadVocabulary(l library, path string) (uintptr, error) {
	var (
		defaults func() modelParams
		load     func(path string, params modelParams) uintptr
		vocabOf  func(model uintptr) uintptr
		free     func(model uintptr)
		setLog   func(callback, data uintptr)
	)
	if err := l.bind("llama_", map[string]any{
		"model_default_params": &defaults, "model_load_from_file": &load, "model_get_vocab": &vocabOf, "model_free": &free, "log_set": &setLog,
	}); err != nil {
		return 0, err
	}
	setLog(logCallback(), 0)
	model := load(path, defaults())
	if model == 0 {
		return 0, fmt.Errorf("libllama could not load %s", path)
	}
	c.freeModel = func() { free(model) }
	return vocabOf(model), nil
}

// Kept runs the chain once, and returns the logits of the tokens that it leaves above -Inf.
func (c *StageChain) Kept() (map[int32]float32, error) {
	err, kept := c.Run(1), map[int32]float32{}
	for _, each := range unsafe.Slice(c.left.first, c.left.size) {
		if each.logit >= -math.MaxFloat32 {
			kept[each.token] = each.logit
		}
	}
	return kept, err
}

// Close frees the chain.
func (c *StageChain) Close() {
	c.chain.Close()
	c.freeModel()
}
