package model

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/verify/effort"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cuda"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/transformer"
)

const gib = 1 << 30

// A shape is a published model's.
type shape struct {
	architecture                                               string
	vocab, width, hidden, layers, heads, kvHeads, dim, context int
	experts                                                    int
	more                                                       gguf.Metadata
}

var shapes = map[string]shape{
	"8B":      {"llama", 128256, 4096, 14336, 32, 32, 8, 128, 131072, 0, nil},
	"27B":     {"gemma3", 262144, 5376, 21504, 62, 32, 16, 128, 131072, 0, gguf.Metadata{"gemma3.attention.sliding_window": uint32(1024)}},
	"30B-A3B": {"qwen3moe", 151936, 2048, 768, 48, 32, 4, 128, 262144, 128, gguf.Metadata{"qwen3moe.expert_used_count": uint32(8)}},
	"70B":     {"llama", 128256, 8192, 28672, 80, 64, 8, 128, 131072, 0, nil},
}

// head returns a model with about the types of Q4_K_M, and no data.
func (s shape) head(t *testing.T, extra ...tensor.Tensor) *Model {
	md := gguf.Metadata{"general.architecture": s.architecture, s.architecture + ".attention.layer_norm_rms_epsilon": float32(1e-6)}
	for key, n := range map[string]int{
		"embedding_length": s.width, "feed_forward_length": s.hidden, "block_count": s.layers, "context_length": s.context, "expert_count": s.experts,
		"attention.head_count": s.heads, "attention.head_count_kv": s.kvHeads, "attention.key_length": s.dim,
	} {
		md[s.architecture+"."+key] = uint32(n)
	}
	maps.Copy(md, s.more)
	tensors := extra
	add := func(name string, typ tensor.Type, shape ...int) {
		tensors = append(tensors, tensor.Tensor{Name: name + ".weight", Type: typ, Shape: shape})
	}
	add("token_embd", tensor.Q6_K, s.width, s.vocab)
	add("output_norm", tensor.F32, s.width)
	norms := map[string]int{"attn_norm": s.width, "ffn_norm": s.width}
	if s.architecture != "llama" {
		norms["attn_q_norm"], norms["attn_k_norm"] = s.dim, s.dim
	}
	if s.architecture == "gemma3" {
		norms["post_attention_norm"], norms["post_ffw_norm"] = s.width, s.width
	} else {
		add("output", tensor.Q6_K, s.width, s.vocab)
	}
	for i := range s.layers {
		blk, exps, wider := fmt.Sprint("blk.", i, "."), "", []tensor.Type{tensor.Q4_K, tensor.Q6_K}[i%2]
		for name, n := range norms {
			add(blk+name, tensor.F32, n)
		}
		add(blk+"attn_q", tensor.Q4_K, s.width, s.heads*s.dim)
		add(blk+"attn_k", tensor.Q4_K, s.width, s.kvHeads*s.dim)
		add(blk+"attn_v", wider, s.width, s.kvHeads*s.dim)
		add(blk+"attn_output", tensor.Q4_K, s.heads*s.dim, s.width)
		if s.experts > 0 {
			exps = "_exps"
			add(blk+"ffn_gate_inp", tensor.F32, s.width, s.experts)
		}
		add(blk+"ffn_gate"+exps, tensor.Q4_K, s.width, s.hidden, max(s.experts, 1))
		add(blk+"ffn_up"+exps, tensor.Q4_K, s.width, s.hidden, max(s.experts, 1))
		add(blk+"ffn_down"+exps, wider, s.hidden, s.width, max(s.experts, 1))
	}
	var written bytes.Buffer
	_, err := gguf.NewWriter(&written, md, tensors)
	require.NoError(t, err)
	f, err := gguf.ReadHead(&written)
	require.NoError(t, err)
	config, err := transformer.ReadConfig(f)
	require.NoError(t, err)
	return &Model{File: f, Config: config}
}

// A card is an emulated GPU that keeps count of its memory as NVIDIA's driver does, but has none, and runs nothing.
type card struct {
	*emu.Driver
	size, used int
}

func (c *card) MemoryInfo() (free, total uint64, err error) {
	return uint64(c.size - c.used), uint64(c.size), nil
}

func (*card) DeviceCount() (int, error) { return 3, nil }

func (c *card) Alloc(n int) (driver.Ptr, error) {
	if n > 1<<20 {
		n = (n + 2<<20 - 1) &^ (2<<20 - 1)
	}
	if c.used += n; c.used > c.size {
		return 0, driver.ErrOutOfMemory
	}
	return driver.Ptr(c.used), nil
}

func (*card) Free(driver.Ptr) error                                    { return nil }
func (*card) Upload(driver.Ptr, []byte, driver.Stream) error           { return nil }
func (*card) Download(dst []byte, _ driver.Ptr, _ driver.Stream) error { clear(dst); return nil }
func (*card) Memset(driver.Ptr, byte, int, driver.Stream) error        { return nil }
func (*card) LaunchKernel(*driver.Launch, driver.Stream) error         { return nil }

// cards returns the name of a list of them. Each starts with 200 MiB taken, as by a context.
func cards(t *testing.T, sizes ...int) (list string, all []*card) {
	var names []string
	for i, size := range sizes {
		c := &card{emu.New(emu.Options{Profile: emu.SM86}), size, 200 << 20}
		own, name := driver.Register(func() (driver.Driver, error) { return c, nil }), fmt.Sprint(t.Name(), "#", i)
		device.Register(name, func(limits kernels.Limits, _ device.Options) (kernels.Backend, error) {
			return cuda.Open(limits, cuda.Options{Driver: own, FloatTensorCores: true})
		})
		names, all = append(names, name), append(all, c)
	}
	return strings.Join(names, ","), all
}

// withoutWeights is the real CUDA back end, but that a matrix only takes its size in the file from the card.
type withoutWeights struct{ device.GPU }

func (w withoutWeights) NewMatrix(t tensor.Tensor) (kernels.Matrix, error) {
	if _, err := w.Driver().Alloc(t.Bytes()); err != nil {
		return nil, err
	}
	return w.DryRun(w.Limits()).NewMatrix(t)
}

// loadHead plans as an engine would, and then has the GPUs allocate all that decoding and scoring can need.
func loadHead(t *testing.T, m *Model, o Options) *Plan {
	r := m.speculative(o)
	p, opened, err := r.open(m.DeviceOptions(o))
	require.NoError(t, err)
	defer func() { assert.NoError(t, closeAll(opened)) }()
	host := newDryHost(p.Limits)
	var devices []kernels.Backend
	for _, be := range opened {
		if gpu, ok := be.(device.GPU); ok {
			devices = append(devices, withoutWeights{gpu})
		} else {
			devices = append(devices, host)
		}
	}
	be := r.join(p, devices)
	loaded, err := r.loadOn(struct {
		kernels.Backend
		base.DryRun
	}{be, host}, p.Sizes, nil)
	require.NoError(t, err)
	sampler, err := be.NewSampler(m.Config.Vocab)
	require.NoError(t, err)
	for slot := range p.Limits.Sequences {
		require.NoError(t, sampler.Start(slot, &kernels.Sampling{Greedy: true, Repeat: 1, Presence: 1, LogProb: true}, nil, nil))
	}
	require.NoError(t, sampler.Score(loaded.Logits, make([]kernels.Given, p.Limits.Outputs), make([]kernels.Result, p.Limits.Outputs)))
	for _, gpu := range opened[len(opened)-len(strings.Split(o.Device, ",")):] {
		require.NoError(t, gpu.Read(nil, must(gpu.NewBuffer(1, 1)), 0), "it has run out of memory")
	}
	return p
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func withHostMemory(t *testing.T, bytes int) {
	before := totalMemory
	totalMemory = func() int { return bytes }
	t.Cleanup(func() { totalMemory = before })
}

func TestPlansFitAndFillTheCard(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	withHostMemory(t, 64*gib)
	for name, s := range shapes {
		m := s.head(t)
		for _, sizes := range [][]int{{8 * gib}, {12 * gib}, {24 * gib}, {8 * gib, 12 * gib}} {
			if len(sizes) > 1 && !effort.Takes(name, 4) {
				continue
			}
			t.Run(fmt.Sprint(name, " on ", len(sizes), " of up to ", sizes[len(sizes)-1]/gib), func(t *testing.T) {
				list, gpus := cards(t, sizes...)
				p, memory := loadHead(t, m, Options{Device: list, Batch: 8}), 0
				for _, gpu := range gpus {
					memory += gpu.size
				}
				for i, gpu := range gpus {
					planned := p.Shares[len(p.Shares)-len(gpus)+i].Bytes
					assert.LessOrEqual(t, gpu.used-200<<20, planned)
					if m.Config.WeightBytes() > memory {
						assert.GreaterOrEqual(t, gpu.used-200<<20, gpu.size/100*85)
					}
					t.Logf("%.1f%% of GPU %d is taken", 100*float64(gpu.used-200<<20)/float64(gpu.size), i)
				}
				if m.Config.WeightBytes() < memory*3/4 {
					assert.Len(t, p.Shares, len(gpus), "the CPU has no share of a model that fits")
				}
				if s.experts > 0 {
					assert.Equal(t, s.layers, p.GPULayers(), "only experts leave")
				}
				t.Log(p)
			})
		}
	}
}

func TestWhatCannotFitIsRefusedWithTheNumbers(t *testing.T) {
	list, gpus := cards(t, 8*gib)
	m := shapes["27B"].head(t)
	_, err := m.Load(Options{Device: list, GPULayers: 40, Progress: func(_, _ int64) { t.Error("it began to load") }})
	assert.Regexp(t, `^with 40 layers and a context of 8192 tokens, cuda:0 needs 1\d\.\d GiB, which is .* more than the 7\.6\d GiB that it can give`, err)
	assert.Less(t, gpus[0].used, 201<<20)

	_, err = m.Plan(Options{Device: list, GPUMemory: 1 << 30})
	assert.Regexp(t, `^with 1 layer .* more than the 1\.00 GiB`, err)
}

func TestAutoTakesAsManyGPUsAsItNeeds(t *testing.T) {
	plan := func(model string, sizes ...int) (p *Plan, warnings string) {
		list, _ := cards(t, sizes...)
		for i, name := range strings.Split(list, ",") {
			device.Register([]string{"auto", "cuda:1", "cuda:2"}[i], func(limits kernels.Limits, o device.Options) (kernels.Backend, error) {
				if sizes[i] == 0 {
					return nil, driver.ErrOutOfMemory
				}
				return device.Open(name, limits, o)
			})
		}
		return must(shapes[model].head(t).Plan(Options{Warn: func(message string) { warnings += message }})), warnings
	}
	p, _ := plan("8B", 12*gib, 12*gib, 12*gib)
	assert.Len(t, p.Shares, 1)
	p, _ = plan("8B", 4*gib, 4*gib, 4*gib)
	assert.Len(t, p.Shares, 2)
	assert.Equal(t, 32, p.GPULayers())

	p, warnings := plan("8B", 4*gib, 0, 4*gib)
	assert.Equal(t, 32, p.GPULayers())
	assert.Contains(t, warnings, "GPU 1 cannot be used")
	p, warnings = plan("8B", 4*gib, 400<<20, 0)
	assert.Len(t, p.Shares, 2, "a GPU that another program has filled is left out")
	assert.Positive(t, p.GPULayers(), warnings)

	p, warnings = plan("8B", 400<<20, 12*gib, 0)
	assert.Len(t, p.Shares, 1, "even if it is the first")
	assert.Equal(t, 32, p.GPULayers())
	assert.Contains(t, warnings, "is left out")

	p, warnings = plan("8B", gib, 0, 0)
	assert.False(t, p.usesGPU())
	assert.Contains(t, warnings, "using the CPU, because not even one layer fits")
}

func TestNothingLeavesTheGPUsWithoutNeed(t *testing.T) {
	withHostMemory(t, 128*gib)
	list, _ := cards(t, 80*gib)
	m := shapes["70B"].head(t)
	whole := must(m.Plan(Options{Device: list, Context: leastContext})).Shares[0].Bytes
	p := must(m.Plan(Options{Device: list, GPUMemory: int64(whole) - 100<<20}))
	assert.Equal(t, 80, p.GPULayers(), "the embeddings make room enough")

	list, _ = cards(t, 800<<20, 12*gib)
	p = must(shapes["30B-A3B"].head(t).Plan(Options{Device: list}))
	assert.False(t, p.opOffload, "the first GPU has no room for a layer's experts")
	assert.Equal(t, 48, p.GPULayers())
}

func TestGPUMemoryIsTheMostThatIsTaken(t *testing.T) {
	list, gpus := cards(t, 24*gib)
	p := loadHead(t, shapes["8B"].head(t), Options{Device: list, GPUMemory: 3 * gib, Batch: 8})
	assert.InDelta(t, 3*gib*0.95, gpus[0].used-200<<20, 3*gib*0.05)
	assert.Less(t, p.GPULayers(), 32)
}

func TestTheDefaultContextIsTheModelsAsFarAsMemoryAllows(t *testing.T) {
	context := func(m *Model, o Options) int {
		o.Device = "ref"
		return must(m.Plan(o)).Limits.Context
	}
	llama := shapes["8B"].head(t) // a token's keys and values take 128 KiB
	for memory, want := range map[int]int{64 * gib: 131072, llama.Config.WeightBytes() + 8*gib: 32768, 4 * gib: 8192} {
		withHostMemory(t, memory)
		assert.Equal(t, want, context(llama, Options{}))
		assert.Equal(t, 200000, context(llama, Options{Context: 200000}))
	}
	withHostMemory(t, 64*gib)
	assert.Equal(t, 20000, context(llama, Options{KVTokens: 20000}))

	// LongRoPE's factors must be those that a context of 8,192 has.
	for original, want := range map[uint32]int{4096: 131072, 8192: 8192, 32768: 32768} {
		s := shapes["8B"]
		s.more = gguf.Metadata{"llama.rope.scaling.original_context_length": original}
		m := s.head(t, tensor.Tensor{Name: "rope_factors_long.weight", Shape: []int{64}}, tensor.Tensor{Name: "rope_factors_short.weight", Shape: []int{64}})
		assert.Equal(t, want, context(m, Options{}))
	}
}
