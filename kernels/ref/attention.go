package ref

import (
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

// A cache is one layer's pool of pages.
type cache struct {
	base.Seal
	layout kernels.KVLayout
	pages  [][kernels.PageLen]entry
}

// An entry is one position's keys and values, [kvHeads] each.
type entry struct{ k, v []stored }

// stored is a key or a value as the cache holds it: its dimension d is scales[d/blockLen] * x[d].
// F16 is one block with a scale of 1. In Q8_0, x is whole numbers.
type stored struct {
	x, scales []float32
	blockLen  int
}

// block returns the dimensions that have scale b.
func (s stored) block(b int) (first, end int) { return b * s.blockLen, min((b+1)*s.blockLen, len(s.x)) }

func (c *cache) Layout() kernels.KVLayout { return c.layout }

// NewKV implements [kernels.Allocator].
func (*backend) NewKV(layout kernels.KVLayout, pages int) (kernels.KV, error) {
	return &cache{layout: layout, pages: make([][kernels.PageLen]entry, pages)}, nil
}

// Attend implements [kernels.Operations].
func (*backend) Attend(b *kernels.Batch, attnOut, qkv, rope kernels.Buffer, kv kernels.KV, a *kernels.Attention) {
	c := kv.(*cache)
	dim := c.layout.HeadDim
	queries, keys := a.Heads*dim, c.layout.Heads*dim

	// Every row is stored before any attends, so a token reads the same rounded keys however the prompt was chunked.
	for i, r := range b.Rows {
		x := row(qkv, i)
		rotate(x[:queries], row(rope, int(r.Pos)))
		if a.Shared {
			continue
		}
		rotate(x[queries:][:keys], row(rope, int(r.Pos)))
		page := &c.pages[a.Page(b, r, int(r.Pos)/kernels.PageLen)]
		page[r.Pos%kernels.PageLen] = entry{c.encode(x[queries:][:keys]), c.encode(x[queries+keys:][:keys])}
	}

	for i, r := range b.Rows {
		first, end := a.FirstVisible(r), int(r.Pos)+1
		for h := range a.Heads {
			q, kvHead := row(qkv, i)[h*dim:][:dim], h/(a.Heads/c.layout.Heads)
			var tiles, spans []partial
			for t := first / kernels.TileLen; t < kernels.Pages(end); t++ {
				start := t * kernels.TileLen
				entries := c.pages[a.Page(b, r, t)][max(0, first-start):min(kernels.TileLen, end-start)]
				tiles = append(tiles, attendTile(q, entries, kvHead, a.Scale))
				if (t+1)%kernels.SpanTiles == 0 || t+1 == kernels.Pages(end) {
					spans, tiles = append(spans, fold(tiles)), nil
				}
			}
			if a.Sinks != nil {
				spans = append(spans, sink(row(a.Sinks, 0)[h], dim))
			}
			all := fold(spans)
			for d, v := range all.out {
				row(attnOut, i)[h*dim+d] = v / all.sum
			}
		}
	}
}

// rotate is RoPE: it rotates each adjacent pair of each head. cosSin holds one head's cosines and sines, interleaved.
func rotate(heads, cosSin []float32) {
	for i := 0; i < len(heads); i += 2 {
		x, y, cos, sin := heads[i], heads[i+1], cosSin[i%len(cosSin)], cosSin[i%len(cosSin)+1]
		heads[i] = float32(x*cos) - float32(y*sin)
		heads[i+1] = float32(x*sin) + float32(y*cos)
	}
}

// encode rounds each head to the cache's type.
func (c *cache) encode(heads []float32) (all []stored) {
	for head := range slices.Chunk(heads, c.layout.HeadDim) {
		if c.layout.Type == kernels.KVF16 {
			all = append(all, stored{roundToHalf(head), []float32{1}, len(head)})
			continue
		}
		padded := make([]float32, (len(head)+kernels.KVBlockLen-1)/kernels.KVBlockLen*kernels.KVBlockLen)
		copy(padded, head)
		a := quantize(padded, kernels.KVBlockLen)
		for d, q := range a.q {
			padded[d] = float32(q)
		}
		all = append(all, stored{padded[:len(head)], roundToHalf(a.scales), kernels.KVBlockLen})
	}
	return all
}

func roundToHalf(x []float32) []float32 {
	rounded := make([]float32, len(x))
	for i, v := range x {
		rounded[i] = float16.Fromfloat32(v).Float32()
	}
	return rounded
}

// A partial is a softmax over some of the keys, not yet divided by its sum.
type partial struct {
	max float32   // the best score
	sum float32   // of the weights, exp(score - max)
	out []float32 // [headDim] the values times their weights
}

// sink is the partial of a logit that has no value. Its output is -0, since adding that changes no bit.
func sink(logit float32, dim int) partial {
	return partial{max: logit, sum: 1, out: slices.Repeat([]float32{float32(math.Copysign(0, -1))}, dim)}
}

// attendTile attends one query to one head of each entry. A block's scale multiplies a key's dot product or a value's
// weight, and not each dimension, so Q8_0 takes hardly more multiplications than F16.
// A NaN score makes the sum NaN whatever the maximum is, so other back ends' max need not treat NaN as Go's does.
func attendTile(q []float32, entries []entry, head int, scale float32) partial {
	scores := make([]float32, len(entries))
	for j, e := range entries {
		k := e.k[head]
		for b, blockScale := range k.scales {
			var dot float32
			for d, end := k.block(b); d < end; d++ {
				dot = exact.FMA(q[d], k.x[d], dot)
			}
			scores[j] = exact.FMA(dot, blockScale, scores[j])
		}
		scores[j] = float32(scores[j] * scale)
	}
	p := partial{max: slices.Max(scores), out: make([]float32, len(q))}
	for j, e := range entries {
		weight, v := exact.Exp(scores[j]-p.max), e.v[head]
		p.sum += weight
		for b, blockScale := range v.scales {
			for d, end := v.block(b); d < end; d++ {
				p.out[d] = exact.FMA(weight*blockScale, v.x[d], p.out[d])
			}
		}
	}
	return p
}

// fold is online softmax (Milakov and Gimelshein, 2018). It merges partials into the first, in order, each time rescaling
// both sides to the greater maximum.
func fold(parts []partial) partial {
	p := parts[0]
	for _, next := range parts[1:] {
		best := max(p.max, next.max)
		keep, add := exact.Exp(p.max-best), exact.Exp(next.max-best)
		p.max, p.sum = best, exact.FMA(next.sum, add, p.sum*keep)
		for d := range p.out {
			p.out[d] = exact.FMA(next.out[d], add, p.out[d]*keep)
		}
	}
	return p
}
