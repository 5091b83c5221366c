//go:build amd64 || arm64

package cpu

import (
	"unsafe"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
)

// A cache is one layer's pool of pages, in F16. For each page and head it holds the keys, [headDim][PageLen] so that
// a vector's lanes are keys, and then the values, [PageLen][headDim].
type cache struct {
	base.Seal
	layout kernels.KVLayout
	halves []uint16
}

func (c *cache) Layout() kernels.KVLayout { return c.layout }

// NewKV implements [kernels.Allocator]. The pool is on small pages, so that only the part in use takes memory.
func (be *backend) NewKV(layout kernels.KVLayout, pages int) (kernels.KV, error) {
	// The kernels read values in whole vectors, which may reach a little past the last head.
	region, err := be.memory.region(pages*layout.PageBytes()+lineBytes, false)
	if err != nil {
		return nil, err
	}
	return &cache{layout: layout, halves: unsafe.Slice((*uint16)(unsafe.Pointer(&region[0])), len(region)/2)}, nil
}

// tile returns one head's part of a page.
func (c *cache) tile(page, head int) (keys, values []uint16) {
	n := kernels.PageLen * c.layout.HeadDim
	both := c.halves[(page*c.layout.Heads+head)*2*n:]
	return both[:n], both[n : 2*n]
}

// storing is the job that rotates a batch's keys, and stores them and its values. Its items are those of attention.
type storing attention

func (s *storing) do(thread, item int) {
	heads, dim := s.cache.layout.Heads, s.cache.layout.HeadDim
	block, head := s.blocks[item/heads], item%heads
	rounded := s.scratch[thread].key[:dim]
	for i := block.first; i < block.end; i++ {
		r, x := s.batch.Rows[i], row(s.qkv, i)[(s.Heads+head)*dim:]
		keys, values := s.cache.tile(s.Page(s.batch, r, int(r.Pos)/kernels.PageLen), head)
		slot := int(r.Pos) % kernels.PageLen

		toHalves(&values[slot*dim], &x[heads*dim], dim)
		rotate(&x[0], &x[0], &row(s.rope, int(r.Pos))[0], dim)
		toHalves(&rounded[0], &x[0], dim)
		for d, half := range rounded {
			keys[d*kernels.PageLen+slot] = half
		}
	}
}
