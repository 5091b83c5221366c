package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const attendBlocksSignature = "func(dst, q, scores *float32, keys, values *byte, scales *uint16, next *byte, queries, count, dim int, scale float32)"

// The layout of a Q8_0 tile, as ../cache.go has it.
const (
	kvBlockLen    = 32 // kernels.KVBlockLen
	kvBlockBytes  = kvBlockLen * tileLen
	kvScalesBytes = 2 * tileLen

	scaledWeights = 4 * tileLen // where a query's record of scores holds its weights times one block's scales
)

// withScales is the size of some bytes of blocks together with their scales.
func withScales(bytes int) int { return bytes + 2*bytes/kvBlockLen }

// emitAttendBlocks is emitAttendTile for Q8_0. Widening a byte takes one instruction more than a half does, but not on the
// ports that multiply, and the scales stay out of the inner loop.
func emitAttendBlocks(v isa, laneNumbers Mem) {
	function("attendBlocks"+v.name, attendBlocksSignature)
	next := pointer("next")
	v.forQueries(func(queries int) { v.scoreBlocks(queries, next) })
	v.softmax(laneNumbers)
	v.forQueries(func(queries int) {
		sumWeights(queries)
		v.sumValueBlocks(queries, next)
	})
	finish()
}

// stripeLen is how many keys or dimensions are summed side by side: as many as a block has, if their sums fit in registers.
func (v isa) stripeLen(queries int) int {
	if v == avx2 && queries == v.tile {
		return kvBlockLen / 2
	}
	return kvBlockLen
}

// byteProduct emits the sum over i < depth, in order, of x[t][i] * w[i][j], for each j of a stripe. The rows of w are signed
// bytes, wStep apart. It moves x and w past what it reads, and prefetches as much at next. The depth is a multiple of unroll.
// Then it calls use with each sum, and its offset among the stripe's floats.
func (v isa) byteProduct(queries int, x, w, next Mem, wStep int, depth reg.Register, unroll int, use func(t, offset int, sum reg.VecVirtual)) {
	width := v.stripeLen(queries)
	grids := several(width/(panels*v.lanes), func() grid { return v.zeroGrid(queries) })
	repeat(depth, unroll, func() {
		for i := range unroll {
			PREFETCHT1(next.Offset(i * withScales(width)))
			for g, sums := range grids {
				v.addProducts(sums, perPanel(func(p int) reg.VecVirtual {
					r := v.vector()
					VPMOVSXBD(w.Offset(i*wStep+(g*panels+p)*v.lanes), r)
					VCVTDQ2PS(r, r)
					return r
				}), x.Offset(4*i), headRecordBytes)
			}
		}
		ADDQ(U32(unroll*withScales(width)), next.Base)
		ADDQ(U32(unroll*wStep), w.Base)
		ADDQ(U32(unroll*4), x.Base)
	})
	for g, sums := range grids {
		for t := range sums {
			for p, sum := range sums[t] {
				use(t, (g*panels+p)*v.bytes(), sum)
			}
		}
	}
}

func (v isa) widenHalves(src Mem) reg.VecVirtual {
	r := v.vector()
	VCVTPH2PS(src, r)
	return r
}

// scoreBlocks sets each query's scores to the sum, over a key's blocks, of the dot product times the scale.
func (v isa) scoreBlocks(queries int, next Mem) {
	width, scores, firstKeys, firstScales := v.stripeLen(queries), pointer("scores"), param("keys"), param("scales")
	repeat(param("count"), width, func() {
		zero := v.zero()
		for t := range queries {
			for offset := 0; offset < 4*width; offset += v.bytes() {
				VMOVUPS(zero, scores.Offset(t*headRecordBytes+offset))
			}
		}
		q, keys, scales := pointer("q"), Mem{Base: clone(firstKeys)}, Mem{Base: clone(firstScales)}
		repeat(param("dim"), kvBlockLen, func() {
			depth := GP64()
			MOVQ(U32(kvBlockLen), depth)
			v.byteProduct(queries, q, keys, next, tileLen, depth, 1, func(t, offset int, dot reg.VecVirtual) {
				score := scores.Offset(t*headRecordBytes + offset)
				VFMADD213PS(score, v.widenHalves(scales.Offset(offset/2)), dot)
				VMOVUPS(dot, score)
			})
			ADDQ(U32(kvScalesBytes), scales.Base)
		})
		ADDQ(U32(width), firstKeys)
		ADDQ(U32(2*width), firstScales)
		ADDQ(U32(4*width), scores.Base)
	})
}

// sumValueBlocks sets each query's output a block at a time, from its weights times that block's scales.
func (v isa) sumValueBlocks(queries int, next Mem) {
	width, weights, out, block, scales := v.stripeLen(queries), pointer("scores"), pointer("dst").Offset(partialOut), pointer("values"), pointer("scales")
	LEAQ(scales.Idx(param("dim"), kvScalesBytes/kvBlockLen), scales.Base) // past those of the keys
	repeat(param("dim"), kvBlockLen, func() {
		key := GP64()
		XORQ(key, key)
		repeat(param("count"), v.lanes, func() {
			scale := v.widenHalves(scales.Idx(key, 2))
			for t := range queries {
				weight, scaled := weights.Offset(t*headRecordBytes).Idx(key, 4), v.vector()
				VMULPS(weight, scale, scaled)
				VMOVUPS(scaled, weight.Offset(scaledWeights))
			}
			ADDQ(U8(v.lanes), key)
		})
		for first := 0; first < kvBlockLen; first += width {
			scaled, values := pointer("scores").Offset(scaledWeights), Mem{Base: clone(block.Base), Disp: first}
			v.byteProduct(queries, scaled, values, next, kvBlockLen, param("count"), 1, func(t, offset int, sum reg.VecVirtual) {
				VMOVUPS(sum, out.Offset(t*headRecordBytes+4*first+offset))
			})
		}
		ADDQ(U32(kvBlockBytes), block.Base)
		ADDQ(U32(kvScalesBytes), scales.Base)
		ADDQ(U32(4*kvBlockLen), out.Base)
	})
}
