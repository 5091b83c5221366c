package cuda

import (
	goflag "flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/gpu/timing"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// These benchmarks report what the timing model makes of one layer of real models. They measure no time.
// With -v they list each launch.

// A design is the shape of a real model's layer. As in Q4_K_M, the values and down have the other type.
type design struct {
	main, other         tensor.Type
	width, hidden       int
	heads, kvHeads, dim int
	bias, qkNorm        bool
	experts, used       int
}

var (
	llama8B   = design{main: tensor.Q4_K, other: tensor.Q6_K, width: 4096, hidden: 14336, heads: 32, kvHeads: 8, dim: 128}
	llama1B   = design{main: tensor.Q4_K, other: tensor.Q6_K, width: 2048, hidden: 8192, heads: 32, kvHeads: 8, dim: 64}
	llama7B   = design{main: tensor.Q4_0, other: tensor.Q4_0, width: 4096, hidden: 11008, heads: 32, kvHeads: 32, dim: 128}
	qwenHalfB = design{main: tensor.Q8_0, other: tensor.Q8_0, width: 896, hidden: 4864, heads: 14, kvHeads: 2, dim: 64, bias: true}
	qwenMoE   = design{
		main: tensor.Q4_K, other: tensor.Q6_K, width: 2048, hidden: 768, heads: 32, kvHeads: 4, dim: 128, qkNorm: true, experts: 128, used: 8,
	}
)

// A scenario is one step of a design.
type scenario struct {
	design
	rows, depth                int // of one sequence, and the keys before them
	onlyAttention, noAttention bool
	kvType                     kernels.KVType
	options                    Options
}

// A modelled step has a time for each of its launches.
type modelled struct {
	launches []*timing.Launch
	times    []timing.Range
	total    timing.Range
	floor    float64 // µs to read the weights, keys and values at the nominal bandwidth
}

func (m modelled) String() string {
	var text strings.Builder
	for i, l := range m.launches {
		fmt.Fprintf(&text, "\n%-18s %5d blocks of %4d, %3d registers, %3d KB: %5.1f µs",
			l.Name, len(l.Blocks), l.Threads, l.Registers, l.SharedBytes>>10, m.times[i].Nominal)
	}
	return text.String()
}

// model runs the step in the middle of a graph: from the end of its layer's QKV matmul to the end of the next layer's.
func (s scenario) model(t testing.TB) (m modelled) {
	d := emu.New(emu.Options{})
	be, err := open(d, kernels.Limits{Rows: s.rows, Outputs: s.rows, Sequences: 1, Context: max(8192, s.depth+s.rows)}, s.options)
	require.NoError(t, err)
	defer func() { require.NoError(t, be.Close()) }()
	lead, rest, out, bytes := s.build(t, be)
	program := be.Compile(func(b *kernels.Batch) { lead(b); rest(b) })

	b := batchAt(s.depth, s.rows)
	for i := range int32(s.rows) {
		b.Outputs = append(b.Outputs, i)
	}
	wait := func() error { return be.Read(nil, out, 0) }
	require.NoError(t, wait())
	m.launches, err = d.Record(func() error { program.Run(b); return wait() })
	require.NoError(t, err)
	timing.AsOneGraph(m.launches)
	first := 0
	require.NoError(t, be.do(func() error { first = len(be.newPlan(be.bucketOf(b), lead).steps); return nil }))
	m.launches, m.times, m.floor = m.launches[first:], replay(t, nil, m.launches)[first:], float64(bytes)/timing.Nominal.DRAM/1e6
	m.total = timing.Sum(m.times)
	return m
}

// build returns that first matmul and the rest, as package transformer would call them, and the bytes that a step must read.
func (s scenario) build(t testing.TB, be *backend) (lead, rest func(*kernels.Batch), x kernels.Buffer, bytes int) {
	rng := rand.New(rand.NewPCG(5, 6))
	matrix := func(typ tensor.Type, copies, rows, cols int) kernels.Matrix {
		w := tensor.Random(typ, 32, cols, rng, float32(2/math.Sqrt(float64(cols))))
		if typ == tensor.F32 { // a router, whose rows must differ
			w = tensor.Random(typ, rows, cols, rng, 1)
		}
		w.Data, w.Shape = slices.Repeat(w.Data, copies*rows/w.Rows()), []int{cols, copies * rows}
		m, err := be.NewMatrix(w)
		require.NoError(t, err)
		bytes += len(w.Data) / copies * min(copies, s.rows*max(s.used, 1))
		return m
	}
	buffer := func(rows, cols int) kernels.Buffer {
		b, err := be.NewBuffer(rows, cols)
		require.NoError(t, err)
		require.NoError(t, be.Write(b, tensor.Random(tensor.F32, rows, cols, rng, 1).Floats()))
		return b
	}
	queries, keys, experts := s.heads*s.dim, s.kvHeads*s.dim, max(s.experts, 1)
	newQKV := func() []kernels.Matrix {
		return []kernels.Matrix{matrix(s.main, 1, queries, s.width), matrix(s.main, 1, keys, s.width), matrix(s.other, 1, keys, s.width)}
	}
	wqkv := newQKV()
	bytes = 0
	var nextQKV []kernels.Matrix
	var wo, gate, up, down kernels.Matrix
	if !s.onlyAttention {
		nextQKV = newQKV()
		wo, down = matrix(s.main, 1, s.width, queries), matrix(s.other, experts, s.width, s.hidden)
		gate, up = matrix(s.main, experts, s.hidden, s.width), matrix(s.main, experts, s.hidden, s.width)
	}
	x, qkv, out, hidden := buffer(s.rows, s.width), buffer(s.rows, queries+2*keys), buffer(s.rows, queries), buffer(s.rows*max(s.used, 1), s.hidden)
	norm, rope := kernels.Norm{Weight: buffer(1, s.width), Epsilon: 1e-5}, buffer(be.limits.Context, s.dim)
	bias := kernels.AddBias("", kernels.All(qkv), buffer(1, qkv.Cols()))
	qkNorm := kernels.RMSNorm("", kernels.Columns{Buffer: qkv, Count: queries + keys}, kernels.Norm{Weight: buffer(1, queries+keys)}, s.dim)

	var kv kernels.KV
	if !s.noAttention {
		kv = s.filledCache(t, be)
		bytes += (s.depth + s.rows) * kv.Layout().PageBytes() / kernels.PageLen
	}
	ffn := func(b *kernels.Batch) {
		be.GLU(b, hidden, x, norm, gate, up, kernels.SiLU)
		be.MatMulAdd(b, x, hidden, down)
	}
	if s.experts > 0 {
		router, logits, y := []kernels.Matrix{matrix(tensor.F32, 1, s.experts, s.width)}, buffer(s.rows, s.experts), buffer(s.rows, s.width)
		e := &kernels.Experts{
			Count: s.experts, Used: s.used, Gate: gate, Up: up, Down: down, Activation: kernels.SiLU,
			Scales: buffer(1, s.experts), Hidden: hidden, Out: buffer(s.rows*s.used, s.width),
		}
		ffn = func(b *kernels.Batch) {
			be.MatMul(b, logits, x, norm, router)
			be.MoE(b, y, x, norm, logits, e)
			be.RowWise(b, kernels.Add("", kernels.All(x), kernels.All(y)))
		}
	}
	lead = func(b *kernels.Batch) { be.MatMul(b, qkv, x, norm, wqkv) }
	return lead, func(b *kernels.Batch) {
		if s.bias {
			be.RowWise(b, bias)
		}
		if s.qkNorm {
			be.RowWise(b, qkNorm)
		}
		if !s.noAttention {
			be.Attend(b, out, qkv, rope, kv, &kernels.Attention{Heads: s.heads, Scale: 0.1})
		}
		if !s.onlyAttention {
			be.MatMulAdd(b, x, out, wo)
			ffn(b)
			be.MatMul(b, qkv, x, norm, nextQKV)
		}
	}, x, bytes
}

// filledCache returns pages of ordinary values, which no step had to compute.
func (s scenario) filledCache(t testing.TB, be *backend) kernels.KV {
	pages := kernels.Pages(s.depth + s.rows)
	kv, err := be.NewKV(kernels.KVLayout{Heads: s.kvHeads, HeadDim: s.dim, Type: s.kvType}, pages)
	require.NoError(t, err)
	page := tensor.Random(tensor.F16, 1, kv.Layout().PageBytes()/2, rand.New(rand.NewPCG(7, 8)), 1)
	require.NoError(t, be.do(func() error {
		be.upload(kv.(*cache).pool, slices.Repeat(page.Data, pages))
		return nil
	}))
	return kv
}

// replay leaves out all but the nominal constants in a test and with -short, which takes a third of the time.
func replay(t testing.TB, before *timing.Launch, launches []*timing.Launch) (times []timing.Range) {
	if _, benchmark := t.(*testing.B); benchmark && !testing.Short() {
		return timing.Model(before, launches)
	}
	for _, time := range timing.Replay(timing.Nominal, before, launches) {
		times = append(times, timing.Range{Nominal: time})
	}
	return times
}

func reportModelled(b *testing.B, r timing.Range) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(r.Nominal, "modelled-nominal-µs")
	if !testing.Short() {
		b.ReportMetric(r.Fast, "modelled-fast-µs")
		b.ReportMetric(r.Slow, "modelled-slow-µs")
	}
}

var modelledTuning = map[string]int{}

func init() {
	goflag.Func("tune", "NAME=VALUE, for the modelled benchmarks", func(text string) (err error) {
		name, value, _ := strings.Cut(text, "=")
		modelledTuning[name], err = strconv.Atoi(value)
		return err
	})
}

func (s scenario) bench(b *testing.B, name string) {
	b.Run(name, func(b *testing.B) {
		s.options.Tuning = modelledTuning
		var m modelled
		for b.Loop() {
			m = s.model(b)
		}
		reportModelled(b, m.total)
		b.ReportMetric(m.floor, "floor-µs")
		b.ReportMetric(float64(len(m.launches)), "launches")
		if testing.Verbose() {
			fmt.Println(m)
		}
	})
}

// The model is deterministic, so this is no timed test.
func TestAModelledLayerOfEightBillionStaysNearItsFloor(t *testing.T) {
	m := scenario{design: llama8B, rows: 1, depth: 127}.model(t)
	require.Equal(t, "attention_1", m.launches[0].Name)
	require.LessOrEqual(t, m.times[0].Nominal, 7.0, "%s", m)
	require.LessOrEqual(t, m.total.Nominal, 60.0, "%s", m)
	require.Greater(t, m.total.Nominal, m.floor)
}

func BenchmarkModelledLayer(b *testing.B) {
	for i, d := range []design{llama8B, llama7B, llama1B, qwenHalfB, qwenMoE} {
		scenario{design: d, rows: 1, depth: 127}.bench(b, []string{"8B-Q4_K_M", "7B-Q4_0", "1B-Q4_K_M", "0.5B-Q8_0", "30B-A3B"}[i])
	}
}

func BenchmarkModelledAttention(b *testing.B) {
	for _, depth := range []int{128, 1024, 2048, 8192, 32768} {
		scenario{design: llama8B, rows: 1, depth: depth - 1, onlyAttention: true}.bench(b, fmt.Sprint("depth=", depth))
		scenario{design: llama8B, rows: 1, depth: depth - 1, onlyAttention: true, kvType: kernels.KVQ8_0}.bench(b, fmt.Sprint("q8_0-depth=", depth))
	}
}

func BenchmarkModelledMatMuls(b *testing.B) {
	for _, rows := range []int{1, 2, 4, 8, 16} {
		scenario{design: llama8B, rows: rows, noAttention: true}.bench(b, fmt.Sprint("rows=", rows))
	}
}
