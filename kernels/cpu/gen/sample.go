package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The sampler's loops. Each takes a positive multiple of sampleStep logits, which is one word of a mask.
const (
	sampleVectors = 4
	sampleStep    = 8 * sampleVectors
)

func init() {
	generators["sample"] = func() {
		emitSampleMask()
		emitSampleExtent()
		emitSampleKeep()
		emitSampleWeigh("Weigh", "Weight")
		emitSampleWeigh("Surprise", "Surprise")
		emitSampleMoments()
	}
}

// A sampleGroup is the vectors of one step, in memory or in registers.
type sampleGroup [sampleVectors]Op

func sampleEach(emit func(i int)) {
	for i := range sampleVectors {
		emit(i)
	}
}

// load returns a copy in fresh registers.
func (g sampleGroup) load() (copies sampleGroup) {
	sampleEach(func(i int) { copies[i] = avx2.load(g[i]) })
	return copies
}

// apply sets each vector to the result of an instruction on itself and a constant, which is loaded once.
func (g sampleGroup) apply(instruction func(...Op), constant Op) { g.fuse(instruction, constant, g) }

// fuse is apply with another source.
func (g sampleGroup) fuse(instruction func(...Op), constant Op, src sampleGroup) {
	c := avx2.load(constant)
	sampleEach(func(i int) { instruction(c, src[i], g[i]) })
}

// sampleLoop emits a loop over the n logits at z.
func sampleLoop(body func(z sampleGroup)) {
	z := pointer("z")
	repeat(param("n"), sampleStep, func() {
		var vectors sampleGroup
		for i := range vectors {
			vectors[i] = z.Offset(i * avx2.bytes())
		}
		body(vectors)
		ADDQ(U32(4*sampleStep), z.Base)
	})
}

// sampleFloat returns a fresh register with a float parameter in every lane.
func sampleFloat(name string) reg.VecVirtual {
	at, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return avx2.broadcast(at.Addr)
}

func emitSampleMask() {
	function("sampleMask", "func(z *float32, n int, mask *uint32)",
		"sampleMask sets to -Inf each logit whose bit is clear.")
	v, mask := avx2, pointer("mask")
	toSign := v.load(table("sampleToSign", 31, 30, 29, 28, 27, 26, 25, 24))
	minusInf := v.load(v.float(float32(math.Inf(-1))))
	sampleLoop(func(z sampleGroup) {
		word := v.broadcast(mask)
		for _, at := range z {
			x := v.vector()
			VPSLLVD(toSign, word, x)
			VBLENDVPS(x, at, minusInf, x)
			VMOVUPS(x, at)
			VPSRLD(U8(v.lanes), word, word)
		}
		ADDQ(U8(4), mask.Base)
	})
	finish()
}

func emitSampleExtent() {
	const unordered = U8(3)
	function("sampleExtent", "func(z *float32, n int) (low, high float32, nan bool)",
		"sampleExtent returns the lowest finite logit and the highest logit, and whether any is NaN.")
	v := avx2
	zero, nan := v.zero(), v.zero()
	var low, high [sampleVectors]reg.VecVirtual
	for i := range low {
		low[i], high[i] = v.load(v.float(float32(math.Inf(1)))), v.load(v.float(float32(math.Inf(-1))))
	}
	sampleLoop(func(z sampleGroup) {
		for i, at := range z {
			x, isNaN := v.load(at), v.vector()
			VCMPPS(unordered, x, x, isNaN)
			VORPS(isNaN, nan, nan)
			VMAXPS(high[i], x, high[i])
			VFMADD231PS(zero, x, x) // x*0 + x turns -Inf into NaN, which the minimum passes over
			VMINPS(low[i], x, low[i])
		}
	})
	for i := 1; i < sampleVectors; i++ {
		VMINPS(low[i], low[0], low[0])
		VMAXPS(high[i], high[0], high[0])
	}
	v.reduce(VMINPS, low[0])
	v.reduce(VMAXPS, high[0])
	found := GP8()
	VPTEST(nan, nan)
	SETNE(found)
	VZEROUPPER() // before the stores, which are SSE instructions
	Store(low[0].AsX(), Return("low"))
	Store(high[0].AsX(), Return("high"))
	Store(found, Return("nan"))
	RET()
}

func emitSampleKeep() {
	const atLeast, atMost = U8(0x1d), U8(0x12)
	function("sampleKeep", "func(dst, z *float32, n int, low, high float32, packs *[256][8]uint8) (kept int)",
		"sampleKeep copies the logits from low to high to dst, which may be z. It may write up to n values.",
		"packs lists the set bits of each byte.")
	v, dst, packs, kept := avx2, pointer("dst"), pointer("packs"), GP64()
	low, high := sampleFloat("low"), sampleFloat("high")
	XORQ(kept, kept)
	sampleLoop(func(z sampleGroup) {
		x, highest, skip := z.load(), v.vector(), label("skip")
		VMAXPS(x[0], x[1], highest)
		VMAXPS(x[2], highest, highest)
		VMAXPS(x[3], highest, highest)
		VCMPPS(atLeast, low, highest, highest)
		VTESTPS(highest, highest)
		JZ(LabelRef(skip)) // as nearly always in a peaked row
		for i := range x {
			over, under, lanes, order := v.vector(), v.vector(), GP64(), v.vector()
			VCMPPS(atLeast, low, x[i], over)
			VCMPPS(atMost, high, x[i], under)
			VANDPS(over, under, under)
			VMOVMSKPS(under, lanes.As32())
			VPMOVZXBD(packs.Idx(lanes, 8), order)
			VPERMPS(x[i], order, order)
			VMOVUPS(order, dst.Idx(kept, 4))
			POPCNTQ(lanes, lanes)
			ADDQ(lanes, kept)
		}
		Label(skip)
	})
	Store(kept, Return("kept"))
	finish()
}

// emitSampleWeigh has its own version of exp. A weight is a chain of twenty dependent steps, and one chain after another
// fills the processor's queues with work that must wait. Taking each step in four vectors at once keeps it busy.
func emitSampleWeigh(name, term string) {
	function("sample"+name, "func(sums *[2][8]uint32, z *float32, n int, best, invTemp float32)",
		"sample"+name+" adds up exact."+term+" in eight lanes: its low 20 bits in sums[0], and the rest in sums[1].")
	v := avx2
	best, invTemp, lows, highs := AllocLocal(v.bytes()), AllocLocal(v.bytes()), v.zero(), v.zero()
	VMOVUPS(sampleFloat("best"), best)
	VMOVUPS(sampleFloat("invTemp"), invTemp)
	shift := v.float(roundingShift + 20) // rounds as exp's does, and leaves n + 20 in the low bits

	exponent := func(z sampleGroup) sampleGroup {
		x := z.load()
		x.apply(VSUBPS, best)
		x.apply(VMULPS, invTemp)
		x.apply(VMAXPS, v.float(-32)) // the weight is 0 either way, and exp stays in range
		return x
	}

	sampleLoop(func(z sampleGroup) {
		x := exponent(z)

		log2, shifted, n := v.load(v.float(log2E)), sampleGroup{shift, shift, shift, shift}.load(), sampleGroup{}
		sampleEach(func(i int) { VFMADD231PS(log2, x[i], shifted[i]) })
		sampleEach(func(i int) { n[i] = v.vector(); VSUBPS(shift, shifted[i], n[i]) })
		r := x
		r.fuse(VFMADD231PS, v.float(-ln2High), n)
		r.fuse(VFMADD231PS, v.float(-ln2Low), n)

		first := v.load(v.float(expPolynomial[0]))
		p := sampleGroup{first, first, first, first}.load()
		for _, c := range expPolynomial[1:] {
			p.fuse(VFMADD213PS, v.float(c), r)
		}
		sampleEach(func(i int) { square := v.vector(); VMULPS(r[i], r[i], square); VFMADD213PS(r[i], square, p[i]) })
		p.apply(VADDPS, v.float(1))
		sampleEach(func(i int) { VPSLLD(U8(23), shifted[i], shifted[i]); VPADDD(shifted[i], p[i], p[i]) }) // exp * 2^20
		if term == "Surprise" {
			depth := exponent(z) // again, since there was no register to keep it in
			depth.apply(VMULPS, v.float(-1))
			sampleEach(func(i int) { VMULPS(depth[i], p[i], p[i]) })
		}

		// AVX2 converts only to 32 bits: so first the whole part, and then 20 bits of the fraction. No step rounds.
		whole := r
		sampleEach(func(i int) { VCVTTPS2DQ(p[i], whole[i]) })
		sampleEach(func(i int) { VPADDD(whole[i], highs, highs); VCVTDQ2PS(whole[i], whole[i]) })
		sampleEach(func(i int) { VSUBPS(whole[i], p[i], p[i]) })
		p.apply(VMULPS, v.float(1<<20))
		sampleEach(func(i int) { VCVTTPS2DQ(p[i], p[i]) })
		sampleEach(func(i int) { VPADDD(p[i], lows, lows) })
	})
	sums := pointer("sums")
	VMOVDQU(lows, sums)
	VMOVDQU(highs, sums.Offset(v.bytes()))
	finish()
}

func emitSampleMoments() {
	const greater = U8(0x1e)
	function("sampleMoments", "func(sums *[4][4]uint64, z *float32, n int, best float32)",
		"sampleMoments adds up each field of exact.Moments in four lanes, over the logits above -Inf.")
	v, best := avx2, sampleFloat("best")
	minusInf, scale, most := v.load(v.float(float32(math.Inf(-1)))), v.load(v.float(1<<14)), v.load(v.float(1<<31-128))
	lowHalf := v.load(table("sampleLowHalf", math.MaxUint32, 0, math.MaxUint32, 0, math.MaxUint32, 0, math.MaxUint32, 0))
	count, sum, high, low := v.zero(), v.zero(), v.zero(), v.zero()
	// addHalves adds the two halves of each 64 bits of x to two sums, and changes x.
	addHalves := func(x, highs, lows reg.VecVirtual) {
		upper := v.vector()
		VPSRLQ(U8(32), x, upper)
		VPAND(lowHalf, x, x)
		VPADDQ(upper, highs, highs)
		VPADDQ(x, lows, lows)
	}
	sampleLoop(func(z sampleGroup) {
		for _, at := range z {
			gap, counts, squares, odd := v.load(at), v.vector(), v.vector(), v.vector()
			VCMPPS(greater, minusInf, gap, counts)
			VPSUBD(counts, count, count)
			VSUBPS(gap, best, gap)
			VMULPS(scale, gap, gap)
			VMINPS(most, gap, gap)
			VCVTTPS2DQ(gap, gap)
			VPAND(counts, gap, gap)

			VPSRLQ(U8(32), gap, odd)
			VPMULUDQ(gap, gap, squares)
			VPADDD(odd, gap, gap) // two gaps fit in 32 bits, and two squares in 64
			VPAND(lowHalf, gap, gap)
			VPADDQ(gap, sum, sum)
			VPMULUDQ(odd, odd, odd)
			VPADDQ(odd, squares, squares)
			addHalves(squares, high, low)
		}
	})
	counted, sums := v.zero(), pointer("sums")
	addHalves(count, counted, counted)
	for i, x := range []reg.VecVirtual{counted, sum, high, low} {
		VMOVDQU(x, sums.Offset(i*v.bytes()))
	}
	finish()
}
