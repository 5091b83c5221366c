package cuda

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda/emu"
	"github.com/lockstep/lockstep/internal/tensor"
)

// hollowLayer returns the forward pass of a layer that has no memory, so it can be planned at any size but never run.
func hollowLayer(be *Backend, s shape) func(*kernels.Batch) {
	weights := func(typ tensor.Type, rows, cols int) kernels.Matrix {
		return &matrix{Shape: kernels.NewShape(rows, cols), typ: typ, geometry: geometryOf(typ, cols)}
	}
	rows := func(cols int) kernels.Buffer { return &buffer{Shape: kernels.NewShape(s.rows, cols)} }
	queries, keys := s.heads*s.dim, s.kvHeads*s.dim
	table, up := weights(s.other, s.vocab, s.width), weights(s.main, s.hidden, s.width)
	x, qkv, mix, ff := rows(s.width), rows(queries+2*keys), rows(queries), rows(s.hidden)
	norm, kv := kernels.Norm{Weight: x}, &cache{heads: int32(s.kvHeads), headDim: int32(s.dim)}
	return func(b *kernels.Batch) {
		be.Embed(b, x, table)
		be.Project(b, qkv, x, norm, []kernels.Matrix{
			weights(s.main, queries, s.width), weights(s.main, keys, s.width), weights(s.other, keys, s.width),
		})
		be.Attend(b, mix, qkv, kv, &kernels.Attention{Heads: s.heads, Rope: x})
		be.ProjectAdd(b, x, mix, weights(s.main, s.width, queries))
		be.Gate(b, ff, x, norm, up, up, kernels.SiLU)
		be.ProjectAdd(b, x, ff, weights(s.other, s.width, s.hidden))
		be.Logits(b, rows(s.vocab), x, norm, table)
	}
}

// The emulator holds a launch to the GPU's limits on grids, threads and shared memory as soon as it is captured.
func TestLargeModelsStayWithinLaunchLimits(t *testing.T) {
	const rows, sequences, depth = 256, 256, 1 << 17
	models := map[string]shape{
		"8B":   {width: 4096, hidden: 14336, vocab: 128256, heads: 32, kvHeads: 8, dim: 128},
		"70B":  {width: 8192, hidden: 28672, vocab: 128256, heads: 64, kvHeads: 8, dim: 128},
		"405B": {width: 16384, hidden: 53248, vocab: kernels.MaxVocab, heads: 128, kvHeads: 8, dim: 128},
	}
	for name, s := range models {
		for _, profile := range []emu.Profile{emu.H100, emu.SM86} {
			s.rows, s.sequences, s.depth = rows, sequences, depth
			be, err := Open(emu.New(emu.Options{Profile: profile}), s.limits(), Options{FloatTensorCores: true})
			require.NoError(t, err)
			for _, s.main = range tensor.Supported {
				if s.other = s.main; s.main == tensor.Q4_K {
					s.other = tensor.Q6_K
				}
				p := be.Compile(hollowLayer(be, s)).(*program)
				for n := 1; n <= rows; n *= 2 {
					err := be.do(func() error { p.planFor(bucket{n, n}); return nil })
					require.NoError(t, err, fmt.Sprint(name, " as ", s.main, " with ", n, " rows on the ", be.Description()))
				}
			}
			require.NoError(t, be.Close())
		}
	}
}
