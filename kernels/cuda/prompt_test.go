package cuda

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/verify/effort"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/transformer"
)

// batchAt returns one sequence's rows from a position on, with its pages in order.
func batchAt(pos, rows int) *kernels.Batch {
	b := &kernels.Batch{Pages: [][]int32{nil}}
	for page := range int32(kernels.Pages(pos + rows)) {
		b.Pages[0] = append(b.Pages[0], page)
	}
	for i := range int32(rows) {
		b.Rows = append(b.Rows, kernels.Row{Pos: int32(pos) + i})
	}
	return b
}

func TestEveryFamilysPromptRunsOnTensorCores(t *testing.T) {
	paths, err := filepath.Glob("../../testdata/families/*.gguf")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		if !effort.Takes(filepath.Base(path), 3) {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			f, err := gguf.Open(path)
			require.NoError(t, err)
			defer f.Close()
			d := emu.New(emu.Options{})
			be, err := open(d, kernels.Limits{Rows: 128, Outputs: 128, Sequences: 1, Context: 128}, Options{FloatTensorCores: true})
			require.NoError(t, err)
			m, err := transformer.Load(f, be, transformer.Options{})
			require.NoError(t, err)
			require.NoError(t, m.Forward(batchAt(0, 128)))
			require.NoError(t, be.Close())

			for line := range strings.Lines(be.Report()) { // only F32 is left to the kernels of decoding
				assert.NotRegexp(t, `_(tile|row):`, strings.NewReplacer("f32/matmul_tile", "", "f32/glu_tile", "", "f32/moe_tile", "").Replace(line))
			}
			var onTensorCores []string
			for name, c := range d.Counters() {
				assert.NotRegexp(t, `^attention`, name)
				if c.MMA > 0 {
					onTensorCores = append(onTensorCores, name)
				}
			}
			assert.Contains(t, onTensorCores, "flash_attention")
			assert.Greater(t, len(onTensorCores), 1, "no matmul is on them")
		})
	}
}

// cacheBytes runs a design's exact attention on a prompt, and returns the bytes of keys and values that it asks for.
func (d design) cacheBytes(t testing.TB, rows int) uint64 {
	gpu := emu.New(emu.Options{})
	be, err := open(gpu, kernels.Limits{Rows: rows, Sequences: 1, Context: rows}, Options{})
	require.NoError(t, err)
	kv, traffic := scenario{design: d, rows: rows}.filledCache(t, be), new(emu.Traffic)
	require.NoError(t, gpu.Watch(kv.(*cache).pool, traffic))
	qkv, out, rope := randomBuffer(t, be, rows, (d.heads+2*d.kvHeads)*d.dim), randomBuffer(t, be, rows, d.heads*d.dim), randomBuffer(t, be, rows, d.dim)
	be.Compile(func(b *kernels.Batch) {
		be.Attend(b, out, qkv, rope, kv, &kernels.Attention{Heads: d.heads, Scale: 0.1})
	}).Run(batchAt(0, rows))
	require.NoError(t, be.Close())
	assert.Zero(t, gpu.Counters()["attention_prompt"].BankConflicts)
	return traffic.Bytes.Load()
}

// rowByRowBytes is what a kernel needs that reads the cache once for each row.
func (d design) rowByRowBytes(rows int) float64 {
	return float64(rows * (rows + 1) / 2 * d.kvHeads * d.dim * 4)
}

func randomBuffer(t testing.TB, be *backend, rows, cols int) kernels.Buffer {
	b, err := be.NewBuffer(rows, cols)
	require.NoError(t, err)
	require.NoError(t, be.Write(b, tensor.Random(tensor.F32, rows, cols, rand.New(rand.NewPCG(uint64(cols), 1)), 1).Floats()))
	return b
}

func TestExactAttentionSharesTheCacheAmongRows(t *testing.T) {
	for _, group := range []int{1, 4, 8} {
		d := design{heads: group, kvHeads: 1, dim: 8}
		assert.LessOrEqual(t, float64(d.cacheBytes(t, 192)), d.rowByRowBytes(192)/8, group)
	}
}

// expertCosts runs a design's experts on a prompt, and a dense network of one expert's shape. It returns how often the experts'
// weights were read, and all of their instructions for each multiply-add, routing included, over those of the dense one's wide tiles.
func (d design) expertCosts(t testing.TB, rows int) (readings, instructions float64) {
	gpu := emu.New(emu.Options{})
	be, err := open(gpu, kernels.Limits{Rows: rows, Sequences: 1, Context: rows}, Options{Tuning: map[string]int{minWideFill.Name: 0, largePatches.Name: 0}})
	require.NoError(t, err)
	defer func() { require.NoError(t, be.Close()) }()
	traffic, bytes := new(emu.Traffic), 0
	matrix := func(typ tensor.Type, copies, rows, cols int) kernels.Matrix {
		w := tensor.Random(typ, 32, cols, rand.New(rand.NewPCG(5, 6)), 0.1)
		w.Data, w.Shape = slices.Repeat(w.Data, copies*rows/32), []int{cols, copies * rows}
		m, err := quickMatrix(be, w)
		require.NoError(t, err)
		if copies > 1 {
			bytes += w.Bytes()
			require.NoError(t, gpu.Watch(m.(*matrix).lines, traffic))
		}
		return m
	}
	network := func(n int) *kernels.Experts {
		return &kernels.Experts{
			Count: n, Used: d.used, Activation: kernels.SiLU, Scales: randomBuffer(t, be, 1, n),
			Gate: matrix(d.main, n, d.hidden, d.width), Up: matrix(d.main, n, d.hidden, d.width), Down: matrix(d.other, n, d.width, d.hidden),
			Hidden: randomBuffer(t, be, rows*d.used, d.hidden), Out: randomBuffer(t, be, rows*d.used, d.width),
		}
	}
	x, logits, norm := randomBuffer(t, be, rows, d.width), randomBuffer(t, be, rows, d.experts), kernels.Norm{Weight: randomBuffer(t, be, 1, d.width)}
	y, experts, dense := randomBuffer(t, be, rows, d.width), network(d.experts), network(1)
	count := func(prefix string, forward func(*kernels.Batch)) float64 {
		total := func() (sum float64) {
			require.NoError(t, be.Read(nil, y, 0))
			for name, c := range gpu.Counters() {
				if strings.HasPrefix(name, prefix) {
					sum += float64(c.Instructions)
				}
			}
			return sum
		}
		before := total()
		be.Compile(forward).Run(batchAt(0, rows))
		return total() - before
	}
	all := count("", func(b *kernels.Batch) { be.MoE(b, y, x, norm, logits, experts) })
	one := count(wide.kernel, func(b *kernels.Batch) {
		be.GLU(b, dense.Hidden, x, norm, dense.Gate, dense.Up, dense.Activation)
		be.MatMulAdd(b, y, dense.Hidden, dense.Down)
	})
	return float64(traffic.Bytes.Load()) / float64(bytes), all / float64(d.used) / one
}

// As in a 30B-A3B at 512 rows, an expert has 32 rows on average.
func TestExpertsCostLittleMoreThanADenseMatMul(t *testing.T) {
	readings, instructions := design{main: tensor.Q4_K, other: tensor.Q6_K, width: 1024, hidden: 256, experts: 8, used: 4}.expertCosts(t, 64)
	assert.Equal(t, 1.0, readings)
	assert.Less(t, instructions, 2.0)
}

// These count, and measure no time.

func BenchmarkCountedExperts(b *testing.B) {
	for b.Loop() {
		readings, instructions := qwenMoE.expertCosts(b, 512)
		b.ReportMetric(readings, "readings")
		b.ReportMetric(instructions, "instructions/dense")
	}
	b.ReportMetric(0, "ns/op")
}

func BenchmarkCountedExactAttention(b *testing.B) {
	for _, d := range []design{llama8B, qwenMoE} {
		b.Run(fmt.Sprint("group=", d.heads/d.kvHeads), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(d.cacheBytes(b, 512))/d.rowByRowBytes(512), "bytes/row-by-row")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
