package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// run emits the product of one run, and adds it to the output.
func (k *kernel) run() {
	switch k.chunkLen {
	case 1:
		k.floatRun()
	case 32:
		k.blockRun()
	default:
		k.superblockRun()
	}
}

// floatRun is ref.floatRun. A chunk is one weight.
func (k *kernel) floatRun() {
	sums, x := k.zeroGrid(k.tokens), Mem{Base: clone(k.x.Base)}
	k.eachChunk(func() {
		k.prefetch(1)
		k.addProducts(sums, k.numbers(k.number, 0), x, floatRecordBytes)
		ADDQ(U8(4), x.Base)
	})
	k.nextRecord()
	k.addRun(func(t, p int) reg.VecVirtual { return sums[t][p] })
}

// blockRun is ref.blockRun. A chunk is a block.
func (k *kernel) blockRun() {
	partials, scaleAt := k.zeroRunSums(), k.chunkBytes-k.number.bytes()
	k.eachChunk(func() {
		sums, d := k.blockSums(), k.numbers(k.number, scaleAt)
		for t := range sums {
			da := k.broadcast(k.record(t, blockScale))
			for p, sum := range sums[t] {
				scale := k.vector()
				VMULPS(d[p], da, scale)
				VCVTDQ2PS(sum, sum)
				k.addProductTo(partials[t][p], sum, scale)
			}
		}
		if k.addend {
			m := k.numbers(f16, scaleAt-2)
			for t := range sums {
				total := k.widen(k.broadcast(k.record(t, blockSum)))
				VCVTDQ2PS(total, total)
				VMULPS(k.broadcast(k.record(t, blockScale)), total, total)
				for p := range panels {
					k.update(partials[t][p], func(r Op) { VFNMADD231PS(m[p], total, r) })
				}
			}
		}
		k.nextRecord()
	})
	k.addRun(func(t, p int) reg.VecVirtual { return k.load(partials[t][p]) })
}

// blockSums returns a block's products as int32.
func (k *kernel) blockSums() grid {
	g := group{length: 32, offset: k.offset, sums: []int{blockSum}}
	if k.needsSignedDot() {
		return k.signedDot(g)
	}
	if k.overflowsWords() {
		g.offset = 16 // which is given back below
	}
	sums := k.dot(g)
	for t := range sums {
		for _, sum := range sums[t] {
			k.widen(sum)
		}
		if k.overflowsWords() {
			taken := shiftRight(k.widen(k.broadcast(k.record(t, blockSum))), -4)
			for _, sum := range sums[t] {
				VPSUBD(taken, sum, sum)
			}
		}
	}
	return sums
}

// superblockRun is ref.superblockRun.
func (k *kernel) superblockRun() {
	products, step := k.zeroRunSums(), k.groupLen
	if k.overflowsWords() {
		step /= 2
	}
	k.eachChunk(func() {
		for first := 0; first < k.chunkLen; first += step {
			k.addScaled(products, k.groupAt(first, step))
			if (first+step)%superRecordLen == 0 {
				k.nextRecord()
			}
		}
	})

	var offsets grid
	var dmin [panels]reg.VecVirtual
	if k.minimums != nil {
		offsets, dmin = k.offsets(), k.numbers(f16, 2)
	}
	d := k.numbers(k.number, 0)
	SUBQ(k.xStride, k.x.Base) // the scale is in the run's last record
	k.addRun(func(t, p int) reg.VecVirtual {
		sum := k.vector()
		VCVTDQ2PS(products[t][p], sum)
		if k.minimums == nil {
			VMULPS(d[p], sum, sum)
		} else {
			offset := offsets[t][p]
			VCVTDQ2PS(offset, offset)
			VMULPS(dmin[p], offset, offset)
			VFMSUB213PS(offset, d[p], sum)
		}
		VMULPS(k.broadcast(k.record(t, k.recordScale())), sum, sum)
		return sum
	})
	k.nextRecord()
}

// offsets goes back over a run, and multiplies each group's minimum by the sum of its activations.
func (k *kernel) offsets() grid {
	offsets, x := k.zeroGrid(k.tokens), Mem{Base: clone(k.x.Base)}
	for c := runLen/superRecordLen - 1; c >= 0; c-- {
		SUBQ(k.xStride, x.Base)
		for pair, cuts := range k.minimums(c) {
			mins := k.eachDerived(func(p int) reg.VecVirtual { return k.assemble(p, cuts) })
			for t := range offsets {
				totals := k.broadcast(x.Offset(t*superRecordBytes + k.totalsAt(pair)))
				for p, sum := range offsets[t] {
					k.addWordProducts(mins[p], totals, sum)
				}
			}
		}
	}
	return offsets
}
