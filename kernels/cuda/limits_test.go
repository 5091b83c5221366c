package cuda

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// Hollow matrices and buffers have no memory, so a pass over them can be planned at any size but never run.
func hollowMatrix(typ tensor.Type, rows, cols int) kernels.Matrix {
	return &matrix{Matrix: base.NewMatrix(tensor.Tensor{Type: typ, Shape: []int{cols, rows}}), geometry: geometryOf(typ, cols)}
}

func hollowBuffer(cols int) kernels.Buffer { return &buffer{Shape: base.NewShape(1, cols)} }

func hollowLayer(be *backend, s shape) func(*kernels.Batch) {
	queries, keys := s.heads*s.dim, s.kvHeads*s.dim
	table, up := hollowMatrix(s.other, s.vocab, s.width), hollowMatrix(s.main, s.hidden, s.width)
	x, qkv, attnOut, ff := hollowBuffer(s.width), hollowBuffer(queries+2*keys), hollowBuffer(queries), hollowBuffer(s.hidden)
	norm, kv := kernels.Norm{Weight: x}, &cache{heads: int32(s.kvHeads), headDim: int32(s.dim)}
	return func(b *kernels.Batch) {
		be.Embed(b, x, table)
		be.MatMul(b, qkv, x, norm, []kernels.Matrix{
			hollowMatrix(s.main, queries, s.width), hollowMatrix(s.main, keys, s.width), hollowMatrix(s.other, keys, s.width),
		})
		be.Attend(b, attnOut, qkv, x, kv, &kernels.Attention{Heads: s.heads})
		be.MatMulAdd(b, x, attnOut, hollowMatrix(s.main, s.width, queries))
		be.GLU(b, ff, x, norm, up, up, kernels.SiLU)
		be.MatMulAdd(b, x, ff, hollowMatrix(s.other, s.width, s.hidden))
		be.Logits(b, hollowBuffer(s.vocab), x, norm, table)
	}
}

// hollowHybrid has the operations that hollowLayer lacks, with as many experts and as large heads as there may be.
func hollowHybrid(be *backend, s shape) func(*kernels.Batch) {
	x, inputs, logits := hollowBuffer(s.width), hollowBuffer(4*s.heads*s.dim), kernels.All(hollowBuffer(s.vocab))
	up := hollowMatrix(s.main, kernels.MaxExperts*s.hidden, s.width)
	experts := &kernels.Experts{
		Count: kernels.MaxExperts, Used: kernels.MaxExpertsUsed, Hidden: hollowBuffer(s.hidden), Out: x,
		Gate: up, Up: up, Down: hollowMatrix(s.other, kernels.MaxExperts*s.width, s.hidden),
	}
	kv := &cache{heads: int32(s.kvHeads), headDim: kernels.MaxHeadDim}
	return func(b *kernels.Batch) {
		be.Conv1D(b, inputs, inputs, &kernels.Conv{Filter: inputs})
		be.GatedDeltaRule(b, x, inputs, inputs, &kernels.DeltaNet{KeyHeads: s.kvHeads, ValueHeads: s.heads, Dim: kernels.MaxStateDim})
		be.Attend(b, x, inputs, x, kv, &kernels.Attention{Heads: s.heads, Window: 1024})
		be.MoE(b, x, x, kernels.Norm{Weight: x}, hollowBuffer(experts.Count), experts)
		be.RowWise(b, &kernels.RowOp{Y: logits, X: logits, Outputs: true, Cap: 30})
	}
}

// The most that package model asks of a back end.
const mostRows, mostSequences, mostDepth = 8192 + 255, 256, 1 << 20

// roomless gives every allocation a single byte, for plans that are never run.
type roomless struct{ driver.Driver }

func (d roomless) Alloc(int) (driver.Ptr, error)                   { return d.Driver.Alloc(1) }
func (roomless) Memset(driver.Ptr, byte, int, driver.Stream) error { return nil }

// planAll plans each bucket of rows. The emulator holds a launch to the GPU's limits on grids, threads and shared memory
// as soon as it is captured.
func planAll(be *backend, forward func(*kernels.Batch)) error {
	p := be.Compile(forward).(*program)
	return be.do(func() error {
		for n := 1; n < be.limits.Rows; n *= 2 {
			p.planFor(be.fullBucket(n))
		}
		return nil
	})
}

func openRoomless(t *testing.T, profile emu.Profile, depth int, options Options) *backend {
	limits := kernels.Limits{Rows: mostRows, Outputs: mostRows, Sequences: mostSequences, Context: depth}
	be, err := open(roomless{emu.New(emu.Options{Profile: profile})}, limits, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, be.Close()) })
	return be
}

var hybrid = shape{width: 7168, hidden: 2048, vocab: kernels.MaxVocab, heads: 64, kvHeads: 4, dim: 128}

func TestLargeModelsStayWithinLaunchLimits(t *testing.T) {
	models := map[string]struct {
		forward func(*backend, shape) func(*kernels.Batch)
		shape
	}{
		"8B":     {hollowLayer, shape{width: 4096, hidden: 14336, vocab: 128256, heads: 32, kvHeads: 8, dim: 128}},
		"70B":    {hollowLayer, shape{width: 8192, hidden: 28672, vocab: 128256, heads: 64, kvHeads: 8, dim: 128}},
		"405B":   {hollowLayer, shape{width: 16384, hidden: 53248, vocab: kernels.MaxVocab, heads: 128, kvHeads: 8, dim: 128}},
		"widest": {hollowLayer, shape{width: maxCols, hidden: maxCols, vocab: kernels.MaxVocab, heads: 128, kvHeads: 2, dim: 128}},
		"hybrid": {hollowHybrid, hybrid},
	}
	for _, profile := range []emu.Profile{emu.H100, emu.SM86, emu.A100, emu.T4} {
		for _, depth := range []int{1 << 17, mostDepth} { // attention is split at the first, and seldom at the second
			be := openRoomless(t, profile, depth, Options{FloatTensorCores: true})
			for name, m := range models {
				for _, m.main = range tensor.SupportedTypes() {
					if m.other = m.main; m.main == tensor.Q4_K {
						m.other = tensor.Q6_K
					}
					s := m.shape
					s.width, s.hidden = min(s.width, mostCols(s.main)), min(s.hidden, mostCols(s.main))
					require.NoError(t, planAll(be, m.forward(be, s)), "%s as %s", name, m.main)
				}
			}
		}
	}
}

func TestWhatNoGPUCanLaunchIsRefusedWithARemedy(t *testing.T) {
	be := openRoomless(t, emu.SM86, 1, Options{Tuning: map[string]int{maxTileRows.Name: 4}})
	_, err := be.NewMatrix(tensor.Tensor{Name: "w", Type: tensor.Q4_0, Shape: []int{maxCols + 32, 1}})
	assert.EqualError(t, err, "tensor w has rows of 262176 weights, and a GPU takes up to 262144: use the CPU")
	assert.EqualError(t, planAll(be, hollowHybrid(be, hybrid)),
		"kernel moe_tile needs a grid 68600 blocks high, and a GPU allows 65535: lower --chunk, or use the CPU")
}
