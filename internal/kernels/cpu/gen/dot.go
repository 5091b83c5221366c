package main

import (
	"math/bits"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A group is weights whose products with the activations are summed as integers before anything scales them.
type group struct {
	first, length int // within the activations' record
	offset        int // a weight is its unsigned bits less this power of two; 0 if it is unsigned
	sum           int // where the record holds minus the sum of the group's activations, which the offset multiplies
}

// dot returns the sums of a group. unpack returns, as unsigned bytes, weights i to i+3 of the group in each row of a panel.
//
// With VNNI a lane's sum is an int32. With AVX2 it is two int16, each over half of the weights. Those may wrap on the way,
// but they start from the offset's share, so they end at true sums, and these fit: the largest are 16 weights of 5 bits
// or 8 of 6 bits, at 32512. VPMADDUBSW itself saturates only for weights above 127.
func (k *kernel) dot(g group, unpack func(p, i int) reg.VecVirtual) grid {
	sums := make(grid, k.tokens)
	for t := range sums {
		sums[t] = k.startSums(g, t)
	}
	for i := 0; i < g.length; i += 4 {
		k.prefetch(4)
		w := perPanel(func(p int) reg.VecVirtual { return unpack(p, i) })
		for t := range sums {
			k.addByteProducts(sums[t], w, k.record(t, g.first+i))
		}
	}
	return sums
}

// addByteProducts multiplies each panel's weights by the four activations at x.
func (k *kernel) addByteProducts(sums, w [panels]reg.VecVirtual, x Mem) {
	if k.isa == avx512 && !k.smallTile() {
		for p, sum := range sums {
			VPDPBUSD_BCST(x, w[p], sum)
		}
		return
	}
	a := k.broadcast(x)
	for p, sum := range sums {
		if k.isa == avx512 {
			VPDPBUSD(a, w[p], sum)
			continue
		}
		pairs := k.vector()
		VPMADDUBSW(a, w[p], pairs)
		VPADDW(pairs, sum, sum)
	}
}

func (k *kernel) startSums(g group, t int) [panels]reg.VecVirtual {
	if g.offset == 0 {
		return k.zeroGrid(1)[0]
	}
	start, shift := k.broadcast(k.record(t, g.sum)), U8(bits.TrailingZeros(uint(g.offset)))
	if k.isa == avx512 {
		VPSLLD(shift, start, start)
	} else {
		VPSLLW(shift, start, start)
	}
	return [panels]reg.VecVirtual{start, k.load(start)}
}

// signedDot returns the int32 sums of 32 signed bytes without VNNI. It moves each weight's sign to its activation,
// which is never -128, so that a pair of products is at most 2*128*127 and does not saturate.
func (k *kernel) signedDot() grid {
	sums, ones := k.zeroGrid(k.tokens), k.load(k.bits(wordOnes))
	for i := 0; i < 32; i += 4 {
		k.prefetch(4)
		w := perPanel(func(p int) reg.VecVirtual { return k.load(k.field(p, i)) })
		magnitude := perPanel(func(p int) reg.VecVirtual {
			r := k.vector()
			VPABSB(w[p], r)
			return r
		})
		for t := range sums {
			a := k.broadcast(k.record(t, i))
			for p, sum := range sums[t] {
				r := k.vector()
				VPSIGNB(w[p], a, r)
				VPMADDUBSW(r, magnitude[p], r)
				VPMADDWD(ones, r, r)
				VPADDD(r, sum, sum)
			}
		}
	}
	return sums
}

// wordOnes has VPMADDWD add the two halves of a lane.
const wordOnes = 0x00010001

// widen turns the result of dot into int32.
func (k *kernel) widen(sums grid) grid {
	if k.isa == avx2 {
		for t := range sums {
			for _, sum := range sums[t] {
				VPMADDWD(k.bits(wordOnes), sum, sum)
			}
		}
	}
	return sums
}

// addScaled multiplies the result of dot by each row's small int32 scale, and adds it to the run's products.
func (k *kernel) addScaled(products runSums, sums grid, load func(p int) reg.VecVirtual) {
	for p := range panels {
		scale, multiply := load(p), VPMULLD
		if k.isa == avx2 {
			const evenWords = U8(0b10_10_00_00)
			VPSHUFLW(evenWords, scale, scale)
			VPSHUFHW(evenWords, scale, scale)
			multiply = VPMADDWD
		}
		for t := range sums {
			multiply(scale, sums[t][p], sums[t][p])
			k.update(products[t][p], func(r Op) { VPADDD(sums[t][p], r, r) })
		}
	}
}

// addWordProducts multiplies two pairs of int16 in each lane, and adds both products to sum.
func (v isa) addWordProducts(a, b, sum reg.VecVirtual) {
	if v == avx512 {
		VPDPWSSD(a, b, sum)
		return
	}
	r := v.vector()
	VPMADDWD(a, b, r)
	VPADDD(r, sum, sum)
}

// shiftRight shifts each lane of r, to the left if the count is negative, and returns r.
func shiftRight(r reg.VecVirtual, count int) reg.VecVirtual {
	if count > 0 {
		VPSRLD(U8(count), r, r)
	} else if count < 0 {
		VPSLLD(U8(-count), r, r)
	}
	return r
}

// extract is shiftRight and then a mask.
func extract(r reg.VecVirtual, count int, mask Op) reg.VecVirtual {
	VANDPS(mask, shiftRight(r, count), r)
	return r
}

// nibbles returns the low (0) or high (1) nibble of each byte.
func (k *kernel) nibbles(p, offset, which int) reg.VecVirtual {
	return extract(k.packed(p, offset), 4*which, k.mask[0x0f])
}

// orMasked sets dst |= src & mask. It may change src.
func (v isa) orMasked(dst, src reg.VecVirtual, mask Op) {
	if v == avx512 {
		const aOrBAndC = U8(0xf8)
		VPTERNLOGD(aOrBAndC, mask, src, dst)
		return
	}
	VORPS(extract(src, 0, mask), dst, dst)
}
