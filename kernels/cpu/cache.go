//go:build amd64 || arm64

package cpu

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
)

// A cache is one layer's pool of pages.
type cache struct {
	base.Seal
	layout    kernels.KVLayout
	tileBytes int
	tiles     []byte // [pages, heads]
}

func (c *cache) Layout() kernels.KVLayout { return c.layout }

// NewKV implements [kernels.Allocator]. The pool is on small pages, so that only the part in use takes memory.
func (be *backend) NewKV(layout kernels.KVLayout, pages int) (kernels.KV, error) {
	if err := layout.Check(); err != nil {
		return nil, err
	}
	// The kernels read in whole vectors, which may reach a little past the last head.
	region, err := be.memory.region(pages*layout.PageBytes()+lineBytes, false)
	if err != nil {
		return nil, err
	}
	return &cache{layout: layout, tileBytes: layout.PageBytes() / layout.Heads, tiles: region}, nil
}

// A tile is one head's part of a page. Its keys are transposed, so that a vector's lanes are keys.
type tile []byte

func (c *cache) tile(page, head int) tile {
	return c.tiles[(page*c.layout.Heads+head)*c.tileBytes:][:c.tileBytes]
}

// halves returns an F16 tile's keys, [headDim][PageLen], and values, [PageLen][headDim].
func (t tile) halves() (keys, values []uint16) { return asHalves(t[:len(t)/2]), asHalves(t[len(t)/2:]) }

// blocks returns a Q8_0 tile's keys, [blocks][KVBlockLen][PageLen], its values, [blocks][PageLen][KVBlockLen], and the
// scales of both, [2][blocks][PageLen].
func (t tile) blocks() (keys, values []byte, scales []uint16) {
	n := len(t) / (2 * (kernels.KVBlockLen + 2)) * kernels.KVBlockLen
	return t[:n], t[n : 2*n], asHalves(t[2*n:])
}

func asHalves(b []byte) []uint16 { return unsafe.Slice((*uint16)(unsafe.Pointer(&b[0])), len(b)/2) }

// storing is the job that rotates a batch's keys, and stores them and its values. Its items are those of attention.
type storing attention

func (s *storing) do(thread, item int) {
	heads, dim := s.cache.layout.Heads, s.cache.layout.HeadDim
	block, head, e := s.blocks[item/heads], item%heads, &s.scratch[thread].encoder
	for i := block.first; i < block.end; i++ {
		r, x := s.batch.Rows[i], row(s.qkv, i)[(s.Heads+head)*dim:]
		t, slot := s.cache.tile(s.Page(s.batch, r, int(r.Pos)/kernels.PageLen), head), int(r.Pos)%kernels.PageLen
		key, value := x[:dim], x[heads*dim:][:dim]
		rotate(&key[0], &key[0], &row(s.rope, int(r.Pos))[0], dim)
		if s.cache.layout.Type == kernels.KVQ8_0 {
			e.storeBlocks(s.isa, t, slot, key, value)
		} else {
			e.storeHalves(t, slot, key, value)
		}
	}
}

const (
	maxKVBlocks = kernels.MaxHeadDim / kernels.KVBlockLen
	// The size of the record that a quantizeKernel makes of a block, and where its scale lies.
	blockRecordBytes, blockScale = 40, 36
)

// An encoder is the scratch for rounding a key and a value. Its size is a multiple of a cache line's.
type encoder struct {
	halves  [kernels.MaxHeadDim]uint16
	padded  [2 * kernels.MaxHeadDim]float32
	records [2 * maxKVBlocks][blockRecordBytes]byte
	scales  [2 * maxKVBlocks]float32
}

func (e *encoder) storeHalves(t tile, slot int, key, value []float32) {
	keys, values := t.halves()
	toHalves(&values[slot*len(value)], &value[0], len(value))
	toHalves(&e.halves[0], &key[0], len(key))
	for d, half := range e.halves[:len(key)] {
		keys[d*kernels.PageLen+slot] = half
	}
}

func (e *encoder) storeBlocks(set *isa, t tile, slot int, key, value []float32) {
	const blockLen = kernels.KVBlockLen
	n := ceilDiv(len(key), blockLen)
	clear(e.padded[copy(e.padded[:], key) : n*blockLen])
	clear(e.padded[n*blockLen+copy(e.padded[n*blockLen:], value) : 2*n*blockLen])
	set.quantizers[blocks](&e.records[0][0], blockRecordBytes, &e.padded[0], 2*n*blockLen)

	keys, values, scales := t.blocks()
	for b := range n {
		for d, q := range e.records[b][:blockLen] {
			keys[(b*blockLen+d)*kernels.PageLen+slot] = q
		}
		copy(values[(b*kernels.PageLen+slot)*blockLen:], e.records[n+b][:blockLen])
	}
	for b := range 2 * n {
		e.scales[b] = math.Float32frombits(binary.LittleEndian.Uint32(e.records[b][blockScale:]))
	}
	toHalves(&e.halves[0], &e.scales[0], len(e.scales))
	for b, half := range e.halves[:2*n] {
		scales[b*kernels.PageLen+slot] = half
	}
}
