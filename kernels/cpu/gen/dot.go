package main

import (
	"math/bits"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A group is weights whose products with the activations are summed as integers before anything scales them.
type group struct {
	weight        int   // its first, within the chunk
	first, length int   // within the activations' record
	offset        int   // a weight is its unsigned bits less this power of two; 0 if it is unsigned
	sums          []int // where the record holds the parts of minus the activations' sum, which the offset multiplies
}

// dot returns the sums of a group.
//
// With VNNI a lane's sum is an int32. With AVX2 it is two int16, each over half of the weights. Those may wrap on the way,
// but they start from the offset's share, so they end at true sums, and these fit: the largest are 16 weights of 5 bits
// or 8 of 6 bits, at 32512. VPMADDUBSW itself saturates only for weights above 127.
func (k *kernel) dot(g group) grid {
	sums := make(grid, k.tokens)
	for t := range sums {
		sums[t] = k.startSums(g, t)
	}
	for i := 0; i < g.length; i += 4 {
		k.prefetch(4)
		w := k.eachDerived(func(p int) reg.VecVirtual { return k.weights(p, g.weight+i) })
		for t := range sums {
			k.addByteProducts(&sums[t], w, k.record(t, g.first+i))
		}
	}
	return sums
}

// overflowsWords reports whether 32 weights are too many for dot, since no offset centres their sums.
func (k *kernel) overflowsWords() bool { return k.isa == avx2 && k.depth == 5 && k.offset == 0 }

// needsSignedDot reports whether the weights are too large for dot.
func (k *kernel) needsSignedDot() bool { return k.isa == avx2 && k.offset == wholeBytes }

// addByteProducts multiplies each panel's weights by the four activations at x. On AVX2, a sum that is nil starts with them.
func (k *kernel) addByteProducts(sums *[panels]reg.VecVirtual, w [panels]reg.VecVirtual, x Mem) {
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
		if sum == nil {
			sums[p] = pairs
		} else {
			VPADDW(pairs, sum, sum)
		}
	}
}

func (k *kernel) startSums(g group, t int) (none [panels]reg.VecVirtual) {
	if g.offset == 0 && k.isa == avx2 {
		return none
	} else if g.offset == 0 {
		return k.zeroGrid(1)[0]
	}
	start, shift := k.broadcast(k.record(t, g.sums[0])), U8(bits.TrailingZeros(uint(g.offset)))
	add, shiftLeft := VPADDW, VPSLLW
	if k.isa == avx512 {
		add, shiftLeft = VPADDD, VPSLLD
	}
	for _, at := range g.sums[1:] {
		add(k.broadcast(k.record(t, at)), start, start)
	}
	shiftLeft(shift, start, start)
	return [panels]reg.VecVirtual{start, k.load(start)}
}

// signedDot returns the int32 sums of 32 signed bytes without VNNI. It moves each weight's sign to its activation,
// which is never -128, so that a pair of products is at most 2*128*127 and does not saturate.
func (k *kernel) signedDot(g group) grid {
	if k.stage != packed {
		return k.complementDot(g)
	}
	sums, ones := k.zeroGrid(k.tokens), k.load(k.bits(wordOnes))
	for i := 0; i < 32; i += 4 {
		k.prefetch(4)
		w := perPanel(func(p int) reg.VecVirtual { return k.weights(p, g.weight+i) })
		magnitude := perPanel(func(p int) reg.VecVirtual {
			r := k.vector()
			VPABSB(w[p], r)
			return r
		})
		for t := range sums {
			a := k.broadcast(k.record(t, g.first+i))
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

// widen turns one of dot's sums, or a record's, into int32.
func (v isa) widen(sum reg.VecVirtual) reg.VecVirtual {
	if v == avx2 {
		VPMADDWD(v.bits(wordOnes), sum, sum)
	}
	return sum
}

// addScaled multiplies a group's sums by each row's scale, and adds them to the run's products.
func (k *kernel) addScaled(products runSums, g group) {
	if k.codebook != nil && k.isa == avx2 {
		k.addLookedUp(products, g.weight)
		return
	}
	dot, multiply, subtract := k.dot, VPMULLD, VPSUBD
	// Multiplying words is cheaper. AVX2 has two in a lane, and with VNNI the sums of small weights fit in the lower.
	twoWords, oneWord := k.isa == avx2 && !k.needsSignedDot(), k.isa == avx512 && k.depth < 4
	if k.needsSignedDot() {
		dot = k.signedDot
	} else if twoWords || oneWord {
		multiply, subtract = VPMADDWD, VPSUBW
	}
	sums := dot(g)
	for p := range panels {
		scale := k.derived(func() reg.VecVirtual {
			scale := k.assemble(p, k.scale(g.weight/k.groupLen))
			if k.scaleOffset != 0 {
				subtract(k.bits(uint32(k.scaleOffset)), scale, scale)
			}
			if twoWords {
				const evenWords = U8(0b10_10_00_00)
				VPSHUFLW(evenWords, scale, scale)
				VPSHUFHW(evenWords, scale, scale)
			}
			return scale
		})
		for t := range sums {
			if oneWord {
				VPDPWSSD(scale, sums[t][p], products[t][p])
				continue
			}
			multiply(scale, sums[t][p], sums[t][p])
			k.addTo(products[t][p], sums[t][p])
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
