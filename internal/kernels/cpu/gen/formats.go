package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The offsets below are those of one row's chunk, as ../repack.go writes it.
var formats = []format{
	{"F32", 1, 4, 0, floatRecordBytes, floatRun(func(k *kernel, p int) reg.VecVirtual { return k.load(k.field(p, 0)) })},
	{"F16", 1, 2, 0, floatRecordBytes, floatRun(func(k *kernel, p int) reg.VecVirtual { return k.halves(p, 0) })},
	{"Q80", 32, 34, 0, blockRecordBytes, blockRun(dotQ80)},
	{"Q40", 32, 18, 0, blockRecordBytes, blockRun(dotQ40)},
	{"Q50", 32, 22, 0, blockRecordBytes, blockRun(dotQ50)},
	{"Q4K", 64, 35, 4, superRecordBytes, runQ4K},
	{"Q6K", 128, 104, 2, superRecordBytes, runQ6K},
}

// floatRun is ref.floatRun. A chunk is one weight.
func floatRun(load func(k *kernel, p int) reg.VecVirtual) func(*kernel) {
	return func(k *kernel) {
		sums, x := k.zeroGrid(k.tokens), Mem{Base: clone(k.x.Base)}
		k.eachChunk(func() {
			k.addProducts(sums, perPanel(func(p int) reg.VecVirtual { return load(k, p) }), x)
			ADDQ(U8(4), x.Base)
		})
		k.nextRecord()
		k.addRun(func(t, p int) reg.VecVirtual { return sums[t][p] })
	}
}

// blockRun is ref.blockRun. A chunk is a block, which ends with its scale.
func blockRun(dot func(*kernel) grid) func(*kernel) {
	return func(k *kernel) {
		k.clearSlots(1)
		k.eachChunk(func() {
			sums := dot(k)
			d := perPanel(func(p int) reg.VecVirtual { return k.halves(p, k.chunkBytes-2) })
			for t := range sums {
				da := k.broadcast(k.record(t, blockScale))
				for p, sum := range sums[t] {
					scale := k.vector()
					VMULPS(d[p], da, scale)
					VCVTDQ2PS(sum, sum)
					VFMADD213PS(k.slot(0, t, p), scale, sum)
					VMOVUPS(sum, k.slot(0, t, p))
				}
			}
			k.nextRecord()
		})
		k.addRun(func(t, p int) reg.VecVirtual { return k.load(k.slot(0, t, p)) })
	}
}

// A Q8_0 chunk is 32 signed bytes, then d.
func dotQ80(k *kernel) grid {
	if k.isa == avx2 {
		return k.signedDot()
	}
	return k.dot(group{length: 32, offset: 128, sum: blockSum}, func(p, i int) reg.VecVirtual {
		w := k.vector()
		VXORPS(k.field(p, i), k.bits(0x80808080), w)
		return w
	})
}

// A Q4_0 chunk is 16 bytes of nibbles, then d.
func dotQ40(k *kernel) grid {
	return k.widen(k.dot(group{length: 32, offset: 8, sum: blockSum}, func(p, i int) reg.VecVirtual {
		return k.extract(k.field(p, i%16), i/16*4, 0, 0x0f)
	}))
}

// A Q5_0 chunk is 16 bytes of nibbles, four bytes of fifth bits, then d. Weight i's is bit i/4 of byte i%4.
func dotQ50(k *kernel) grid {
	return k.widen(k.dot(group{length: 32, offset: 16, sum: blockSum}, func(p, i int) reg.VecVirtual {
		return k.or(k.extract(k.field(p, i%16), i/16*4, 0, 0x0f), k.extract(k.field(p, 16), i/4, 4, 0x10))
	}))
}

// The grids in memory of a K type's run, as ref.superblockRun names them.
const (
	products = iota
	offsets
)

// A Q4_K chunk is 32 bytes of nibbles, then two scales and two minimums of 6 bits, as a 16-bit field and an 8-bit one.
// The tail is d and dmin.
func runQ4K(k *kernel) {
	sixBits := func(p, n int) reg.VecVirtual {
		r := k.vector()
		VPMOVZXWD(k.field(p, 32), r)
		if n >= 2 {
			high := k.vector()
			VPMOVZXBD(k.field(p, 34), high)
			VPSLLD(U8(16), high, high)
			k.or(r, high)
		}
		if n > 0 {
			VPSRLD(U8(6*n), r, r)
		}
		VANDPS(k.bits(63), r, r)
		return r
	}
	k.clearSlots(2)
	k.eachChunk(func() {
		for half := range 2 {
			sums := k.dot(group{first: 32 * half, length: 32}, func(p, i int) reg.VecVirtual {
				return k.extract(k.field(p, i), 4*half, 0, 0x0f)
			})
			k.addScaled(sums, func(p int) reg.VecVirtual { return sixBits(p, half) })
		}
		mins := perPanel(func(p int) reg.VecVirtual {
			second := sixBits(p, 3)
			VPSLLD(U8(16), second, second)
			return k.or(sixBits(p, 2), second)
		})
		for t := range k.tokens {
			totals := k.broadcast(k.record(t, superTotals))
			for p := range panels {
				sum := k.vector()
				VPMADDWD(mins[p], totals, sum)
				addToSlot(sum, k.slot(offsets, t, p))
			}
		}
		k.nextRecord()
	})
	dmin := perPanel(func(p int) reg.VecVirtual { return k.halves(p, 2) })
	k.addSuperblock(func(sum, d reg.VecVirtual, t, p int) {
		offset := k.vector()
		VCVTDQ2PS(k.slot(offsets, t, p), offset)
		VMULPS(dmin[p], offset, offset)
		VFMSUB213PS(offset, d, sum)
	})
}

// A Q6_K chunk is half of a block: 64 bytes of low nibbles, 32 of top bit pairs, then 8 scales. The tail is d.
func runQ6K(k *kernel) {
	k.clearSlots(1)
	k.eachChunk(func() {
		for first := 0; first < k.chunkLen; first += 16 {
			g := group{first: first % superRecordLen, length: 16, offset: 32}
			g.sum = superSums + g.first/4
			sums := k.dot(g, func(p, i int) reg.VecVirtual {
				i += first
				low := k.extract(k.field(p, i%64), i/64*4, 0, 0x0f)
				return k.or(low, k.extract(k.field(p, 64+i%32), i/32*2, 4, 0x30))
			})
			k.addScaled(sums, func(p int) reg.VecVirtual {
				scale := k.vector()
				VPMOVSXBD(k.field(p, 96+first/16), scale)
				return scale
			})
			if g.first+g.length == superRecordLen {
				k.nextRecord()
			}
		}
	})
	k.addSuperblock(func(sum, d reg.VecVirtual, _, _ int) { VMULPS(d, sum, sum) })
}

// addSuperblock ends a K type's run. applyScales turns the products, in sum, into what the activations' scale multiplies.
func (k *kernel) addSuperblock(applyScales func(sum, d reg.VecVirtual, t, p int)) {
	d := perPanel(func(p int) reg.VecVirtual { return k.halves(p, 0) })
	SUBQ(k.xStride, k.x.Base) // the scale is in the run's last record
	k.addRun(func(t, p int) reg.VecVirtual {
		sum := k.vector()
		VCVTDQ2PS(k.slot(products, t, p), sum)
		applyScales(sum, d[p], t, p)
		VMULPS(k.broadcast(k.record(t, superScale)), sum, sum)
		return sum
	})
	k.nextRecord()
}
