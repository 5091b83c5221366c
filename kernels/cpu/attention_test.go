//go:build amd64 || arm64

package cpu

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

// An attentionLayer is all that Attend takes, with a page table that gives each sequence its whole context.
type attentionLayer struct {
	*kernels.Attention
	attnOut, qkv, rope kernels.Buffer
	kv                 kernels.KV
	pages              [][]int32
}

func (s *stage) attentionLayer(limits kernels.Limits, heads int, layout kernels.KVLayout) *attentionLayer {
	dim, each := layout.HeadDim, kernels.Pages(limits.Context)
	kv, err := s.NewKV(layout, limits.Sequences*each)
	require.NoError(s.t, err)
	scale := 1 / exact.Sqrt(float32(dim))
	l := &attentionLayer{
		Attention: &kernels.Attention{Heads: heads, Scale: scale},
		rope:      s.randomBuffer(limits.Context, dim),
		attnOut:   s.randomBuffer(limits.Rows, heads*dim),
		qkv:       s.randomBuffer(limits.Rows, (heads+2*layout.Heads)*dim),
		kv:        kv,
		pages:     make([][]int32, limits.Sequences),
	}
	for i, page := range s.rng.Perm(limits.Sequences * each) {
		l.pages[i/each] = append(l.pages[i/each], int32(page))
	}
	return l
}

// batch adds counts[seq] rows to each sequence, which has lengths[seq] already.
func (l *attentionLayer) batch(lengths, counts []int) *kernels.Batch {
	b := &kernels.Batch{Pages: l.pages}
	for seq, n := range counts {
		for i := range n {
			b.Rows = append(b.Rows, kernels.Row{Pos: int32(lengths[seq] + i), Seq: int32(seq)})
		}
	}
	return b
}

var kvTypes = []kernels.KVType{kernels.KVF16, kernels.KVQ8_0}

// requireSameAttention takes, for each step, how many rows each sequence adds. It tries each type of cache.
func requireSameAttention(t *testing.T, heads int, layout kernels.KVLayout, steps ...[]int) {
	for _, layout.Type = range kvTypes {
		t.Run(layout.Type.String(), func(t *testing.T) { requireSameAttentionOn(t, heads, layout, steps) })
	}
}

func requireSameAttentionOn(t *testing.T, heads int, layout kernels.KVLayout, steps [][]int) {
	limits := kernels.Limits{Sequences: len(steps[0])}
	for _, counts := range steps {
		limits.Rows = max(limits.Rows, len(counts)*slices.Max(counts))
		limits.Context += slices.Max(counts)
	}
	requireSameAsRef(t, limits, func(s *stage) (results []float32) {
		l, lengths := s.attentionLayer(limits, heads, layout), make([]int, limits.Sequences)
		p := s.Compile(func(b *kernels.Batch) { s.Attend(b, l.attnOut, l.qkv, l.rope, l.kv, l.Attention) })
		for _, counts := range steps {
			b := l.batch(lengths, counts)
			require.NoError(s.t, s.Write(l.qkv, s.random(len(b.Rows)*l.qkv.Cols())))
			p.Run(b)
			results = append(results, s.read(l.attnOut, len(b.Rows))...)
			for seq, n := range counts {
				lengths[seq] += n
			}
		}
		return results
	})
}

func TestEveryHeadSize(t *testing.T) {
	for dim := kernels.HeadDimStep; dim <= kernels.MaxHeadDim; dim += kernels.HeadDimStep {
		t.Run(fmt.Sprint(dim), func(t *testing.T) {
			requireSameAttention(t, 4, kernels.KVLayout{Heads: 2, HeadDim: dim}, []int{3}, []int{1})
		})
	}
}

func TestGroupSizes(t *testing.T) {
	for _, group := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, blockQueries + 1} {
		t.Run(fmt.Sprint(group), func(t *testing.T) {
			requireSameAttention(t, group, kernels.KVLayout{Heads: 1, HeadDim: 8}, []int{60}, []int{9}, []int{1})
		})
	}
}

// A few rows deep in their sequences are split at spans, and their neighbours may see fewer of those.
func TestAttentionSplitAtSpans(t *testing.T) {
	requireSameAttention(t, 6, kernels.KVLayout{Heads: 2, HeadDim: 8},
		[]int{2*spanLen - 2, spanLen - 1, 0}, []int{1, 1, 1}, []int{3, 1, 2}, []int{1, 0, 0}, []int{12, 0, 1})
}

func TestAttentionOfManySequences(t *testing.T) {
	ones := slices.Repeat([]int{1}, 70)
	requireSameAttention(t, 2, kernels.KVLayout{Heads: 1, HeadDim: 16}, ones, slices.Repeat([]int{2, 0}, 35), ones)
}

// SiLU shows the vector exp at any argument, where a softmax shows only the negative ones.
func TestActivationsOverAllFloats(t *testing.T) {
	if !Supported() {
		t.Skip("this processor lacks the vector instructions")
	}
	var x []float32
	for bits := uint64(0); bits < 1<<32; bits += 8191 {
		x = append(x, math.Float32frombits(uint32(bits)))
	}
	for _, edge := range []float32{-exact.ExpMin, -exact.ExpMax, float32(math.Inf(1)), float32(math.Inf(-1))} {
		x = append(x, math.Nextafter32(edge, 0), edge, math.Nextafter32(edge, 2*edge))
	}
	x = append(x, make([]float32, roundUp(len(x), rowPadding)-len(x))...)
	want, got := make([]float32, len(x)), make([]float32, len(x))
	for _, f := range []kernels.Activation{kernels.SiLU, kernels.GELU, kernels.Sigmoid} {
		for i, v := range x {
			want[i] = f.Apply(v)
		}
		activate(f, got, x, slices.Repeat([]float32{1}, len(x)))
		requireSameBits(t, want, got, fmt.Sprint("function ", f))
	}
}

// BenchmarkAttend attends the last rows of 4096 positions, in more layers than any cache holds.
func BenchmarkAttend(b *testing.B) {
	eachISA(b, func(b *testing.B, set *isa) {
		for _, rows := range []int{1, 64} {
			for _, group := range []int{1, 3, 4, 8} {
				for _, typ := range kvTypes {
					b.Run(fmt.Sprintf("rows=%d/group=%d/%s", rows, group, typ), func(b *testing.B) {
						benchmarkAttend(b, set, rows, 8*group, kernels.KVLayout{Heads: 8, HeadDim: 64, Type: typ})
					})
				}
			}
		}
	})
}

func benchmarkAttend(b *testing.B, set *isa, rows, heads int, layout kernels.KVLayout) {
	const context = 4096
	limits := kernels.Limits{Rows: rows, Sequences: 1, Context: context}
	s, layers := benchStage(b, limits, set), make([]*attentionLayer, 32)
	noise := s.random(layout.PageBytes() / 2)
	for i := range layers {
		layers[i] = s.attentionLayer(limits, heads, layout)
		for page := range kernels.Pages(context) {
			toHalves(&asHalves(layers[i].kv.(*cache).tile(page, 0))[0], &noise[0], len(noise))
		}
		if layout.Type == kernels.KVQ8_0 {
			layers[i].Scale /= 64 // as bytes the noise is so much larger
		}
	}
	batch := layers[0].batch([]int{context - rows}, []int{rows})
	for i := 0; b.Loop(); i++ {
		l := layers[i%len(layers)]
		s.Attend(batch, l.attnOut, l.qkv, l.rope, l.kv, l.Attention)
	}
	reportRates(b, kernels.Pages(context)*layout.PageBytes(), 4*rows*heads*layout.HeadDim*context)
}
