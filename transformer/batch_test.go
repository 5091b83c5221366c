package transformer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/ref"
	"github.com/lockstep/lockstep/transformer"
)

func TestABadBatchIsRefused(t *testing.T) {
	f, err := gguf.Open(testmodel.Tiny.Build().File(t))
	require.NoError(t, err)
	defer f.Close()
	_, err = transformer.Load(f, ref.New(kernels.Limits{Rows: 1}), transformer.Options{})
	assert.ErrorContains(t, err, "must each be 1 or more")
	m, err := transformer.Load(f, ref.New(kernels.Limits{Rows: 4, Outputs: 2, Sequences: 2, Context: 128}), transformer.Options{})
	require.NoError(t, err)

	good := func() *kernels.Batch {
		return &kernels.Batch{Rows: []kernels.Row{{}, {Pos: 1}, {Seq: 1}}, Outputs: []int32{1, 2}, Pages: [][]int32{{0}, {3}}}
	}
	require.NoError(t, m.Forward(good()))
	for want, spoil := range map[string]func(*kernels.Batch){
		"has 0 rows":                 func(b *kernels.Batch) { b.Rows = nil },
		"has 5 rows":                 func(b *kernels.Batch) { b.Rows = make([]kernels.Row, 5) },
		"and 3 outputs":              func(b *kernels.Batch) { b.Outputs = []int32{0, 1, 2} },
		"outputs are [1 3]":          func(b *kernels.Batch) { b.Outputs[1] = 3 },
		"outputs are [1 1]":          func(b *kernels.Batch) { b.Outputs[1] = 1 },
		"names token 9999":           func(b *kernels.Batch) { b.Rows[0].Token = 9999 },
		"names token -1":             func(b *kernels.Batch) { b.Rows[0].Token = kernels.Drawn },
		"position 128 of sequence 1": func(b *kernels.Batch) { b.Rows[2].Pos = 128 },
		"position 0 of sequence 2":   func(b *kernels.Batch) { b.Rows[2].Seq = 2 },
		"consecutive positions":      func(b *kernels.Batch) { b.Rows[1].Pos = 2 },
		"must stand together":        func(b *kernels.Batch) { b.Rows[1], b.Rows[2] = b.Rows[2], b.Rows[1] },
		"must list 2 pages":          func(b *kernels.Batch) { b.Rows[2].Pos = 64 },
		"Pages[1], must list":        func(b *kernels.Batch) { b.Pages = b.Pages[:1] },
		"outside the cache's 4":      func(b *kernels.Batch) { b.Pages[1][0] = 4 },
	} {
		b := good()
		spoil(b)
		assert.ErrorContains(t, m.Forward(b), want)
	}
}

func TestABadWindowTableIsRefused(t *testing.T) {
	f, err := gguf.Open("../testdata/families/gemma4-moe.gguf") // its window has 40 positions
	require.NoError(t, err)
	defer f.Close()
	be := ref.New(kernels.Limits{Rows: 2, Outputs: 1, Sequences: 1, Context: 256})
	m, err := transformer.Load(f, be, transformer.Options{WindowPages: 2})
	require.NoError(t, err)
	for want, tables := range map[string][][]int32{
		"WindowPages[0], must list 2 pages":    nil,
		"WindowPages[0], names a page outside": {{kernels.NoPage, 0}}, // the first row still sees position 63
		"outside the cache's 2":                {{0, 2}},
	} {
		b := &kernels.Batch{Rows: []kernels.Row{{Pos: 102}, {Pos: 103}}, Pages: [][]int32{{2, 3}}, WindowPages: tables}
		assert.ErrorContains(t, m.Forward(b), want)
	}
}
