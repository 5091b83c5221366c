package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The offsets below are those of one row's chunk, as ../repack.go writes it.
var formats = []format{
	{"F32", 1, 4, 0, floatRecordBytes, nil, floatRun((*kernel).floats)},
	{"F16", 1, 2, 0, floatRecordBytes, nil, floatRun((*kernel).halves)},
	{"Q80", 32, 34, 0, blockRecordBytes, []uint32{0x80}, blockRun(dotQ80)},
	{"Q40", 32, 18, 0, blockRecordBytes, []uint32{0x0f}, blockRun(dotQ40)},
	{"Q50", 32, 22, 0, blockRecordBytes, []uint32{0x0f, 0x10}, blockRun(dotQ50)},
	{"Q4K", 64, 34, 8, superRecordBytes, []uint32{0x0f}, runQ4K},
	{"Q6K", 64, 52, 2, superRecordBytes, []uint32{0x3f}, runQ6K},
}

// floatRun is ref.floatRun. A chunk is one weight.
func floatRun(load func(k *kernel, p, offset int) reg.VecVirtual) func(*kernel) {
	return func(k *kernel) {
		sums, x := k.zeroGrid(k.tokens), Mem{Base: clone(k.x.Base)}
		k.eachChunk(func() {
			k.prefetch(1)
			k.addProducts(sums, perPanel(func(p int) reg.VecVirtual { return load(k, p, 0) }), x)
			ADDQ(U8(4), x.Base)
		})
		k.nextRecord()
		k.addRun(func(t, p int) reg.VecVirtual { return sums[t][p] })
	}
}

// blockRun is ref.blockRun. A chunk is a block, which ends with its scale.
func blockRun(dot func(*kernel) grid) func(*kernel) {
	return func(k *kernel) {
		partials := k.zeroRunSums()
		k.eachChunk(func() {
			sums := dot(k)
			d := perPanel(func(p int) reg.VecVirtual { return k.halves(p, k.chunkBytes-2) })
			for t := range sums {
				da := k.broadcast(k.record(t, blockScale))
				for p, sum := range sums[t] {
					scale := k.vector()
					VMULPS(d[p], da, scale)
					VCVTDQ2PS(sum, sum)
					k.update(partials[t][p], func(r Op) { VFMADD231PS(sum, scale, r) })
				}
			}
			k.nextRecord()
		})
		k.addRun(func(t, p int) reg.VecVirtual { return k.load(partials[t][p]) })
	}
}

// A Q8_0 chunk is 32 signed bytes, then d.
func dotQ80(k *kernel) grid {
	if k.isa == avx2 {
		return k.signedDot()
	}
	return k.dot(group{length: 32, offset: 128, sum: blockSum}, func(p, i int) reg.VecVirtual {
		w := k.vector()
		VXORPS(k.field(p, i), k.mask[0x80], w)
		return w
	})
}

// A Q4_0 chunk is 16 bytes of nibbles, then d.
func dotQ40(k *kernel) grid {
	return k.widen(k.dot(group{length: 32, offset: 8, sum: blockSum}, func(p, i int) reg.VecVirtual {
		return k.nibbles(p, i%16, i/16)
	}))
}

// A Q5_0 chunk is 16 bytes of nibbles, four bytes of fifth bits, then d. Weight i's is bit i/4 of byte i%4.
func dotQ50(k *kernel) grid {
	return k.widen(k.dot(group{length: 32, offset: 16, sum: blockSum}, func(p, i int) reg.VecVirtual {
		w := k.nibbles(p, i%16, i/16)
		k.orMasked(w, shiftRight(k.packed(p, 16), i/4-4), k.mask[0x10])
		return w
	}))
}

// A Q4_K chunk is 32 bytes of nibbles, then a byte for each 32 weights: its scale, under the top two bits of its minimum.
// The tail is d, dmin, and the minimums' low nibbles: those of chunk c are nibble c of two 16-bit words.
func runQ4K(k *kernel) {
	const chunks = 4
	header := func(p, offset int) reg.VecVirtual { // its two bytes, as words
		r := k.vector()
		VPMOVZXBW(k.field(p, offset+32), r)
		return r
	}
	products := k.zeroRunSums()
	k.eachChunk(func() {
		for half := range 2 {
			sums := k.dot(group{first: 32 * half, length: 32}, func(p, i int) reg.VecVirtual {
				return k.nibbles(p, i, half)
			})
			k.addScaled(products, sums, func(p int) reg.VecVirtual { return extract(header(p, 0), 16*half, k.bits(63)) })
		}
		k.nextRecord()
	})

	offsets, x := k.zeroGrid(k.tokens), Mem{Base: clone(k.x.Base)}
	for c := chunks - 1; c >= 0; c-- {
		SUBQ(k.xStride, x.Base)
		mins := perPanel(func(p int) reg.VecVirtual {
			r := extract(header(p, (c-chunks)*k.chunkBytes), 2, k.bits(0x00300030))
			k.orMasked(r, shiftRight(k.load(k.field(p, 4)), 4*c), k.bits(0x000f000f))
			return r
		})
		for t := range offsets {
			totals := k.broadcast(x.Offset(t*k.recordBytes + superTotals))
			for p, sum := range offsets[t] {
				k.addWordProducts(mins[p], totals, sum)
			}
		}
	}
	dmin := perPanel(func(p int) reg.VecVirtual { return k.halves(p, 2) })
	k.addSuperblock(products, func(sum, d reg.VecVirtual, t, p int) {
		offset := offsets[t][p]
		VCVTDQ2PS(offset, offset)
		VMULPS(dmin[p], offset, offset)
		VFMSUB213PS(offset, d, sum)
	})
}

// A Q6_K chunk is four groups of 16 weights, then their scales. The tail is d. A group is 12 bytes, whose low six bits
// are its first 12 weights. Each of the other four is in the top bits of three bytes, four apart.
func runQ6K(k *kernel) {
	products := k.zeroRunSums()
	k.eachChunk(func() {
		for g := range 4 {
			sums := k.dot(group{first: 16 * g, length: 16, offset: 32, sum: superSums + 4*g}, func(p, i int) reg.VecVirtual {
				if i < 12 {
					return extract(k.packed(p, 12*g+i), 0, k.mask[0x3f])
				}
				top := func(third int) reg.VecVirtual {
					r := k.packed(p, 12*g+4*third)
					VANDNPS(r, k.mask[0x3f], r)
					return shiftRight(r, 6-2*third)
				}
				w := top(0)
				VORPS(top(1), w, w)
				VORPS(top(2), w, w)
				return w
			})
			k.addScaled(products, sums, func(p int) reg.VecVirtual {
				scale := k.vector()
				VPMOVSXBD(k.field(p, 48+g), scale)
				return scale
			})
		}
		k.nextRecord()
	})
	k.addSuperblock(products, func(sum, d reg.VecVirtual, _, _ int) { VMULPS(d, sum, sum) })
}

// addSuperblock ends a K type's run. applyScales turns the products, in sum, into what the activations' scale multiplies.
func (k *kernel) addSuperblock(products runSums, applyScales func(sum, d reg.VecVirtual, t, p int)) {
	d := perPanel(func(p int) reg.VecVirtual { return k.halves(p, 0) })
	SUBQ(k.xStride, k.x.Base) // the scale is in the run's last record
	k.addRun(func(t, p int) reg.VecVirtual {
		sum := k.vector()
		VCVTDQ2PS(products[t][p], sum)
		applyScales(sum, d[p], t, p)
		VMULPS(k.broadcast(k.record(t, superScale)), sum, sum)
		return sum
	})
	k.nextRecord()
}
