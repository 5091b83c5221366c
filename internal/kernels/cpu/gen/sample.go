package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The sampler's four loops. Each takes a positive multiple of sampleStep logits, which is one word of a mask.
const (
	sampleVectors = 4
	sampleStep    = 8 * sampleVectors
)

func init() {
	generators["sample"] = func() {
		emitSampleMask()
		emitSampleExtent()
		emitSampleKeep()
		emitSampleWeigh()
	}
}

// sampleLoop emits a loop over the n logits at z.
func sampleLoop(body func(z [sampleVectors]Mem)) {
	z := pointer("z")
	repeat(param("n"), sampleStep, func() {
		var vectors [sampleVectors]Mem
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
	sampleLoop(func(z [sampleVectors]Mem) {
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
	sampleLoop(func(z [sampleVectors]Mem) {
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
	sampleLoop(func(z [sampleVectors]Mem) {
		var x, inside [sampleVectors]reg.VecVirtual
		some, skip := v.zero(), label("skip")
		for i, at := range z {
			x[i], inside[i] = v.load(at), v.vector()
			under := v.vector()
			VCMPPS(atLeast, low, x[i], inside[i])
			VCMPPS(atMost, high, x[i], under)
			VANDPS(under, inside[i], inside[i])
			VORPS(inside[i], some, some)
		}
		VTESTPS(some, some)
		JZ(LabelRef(skip)) // as nearly always in a peaked row
		for i := range z {
			lanes, order := GP64(), v.vector()
			VMOVMSKPS(inside[i], lanes.As32())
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

func emitSampleWeigh() {
	function("sampleWeigh", "func(sums *[2][8]uint32, z *float32, n int, best, invTemp float32)",
		"sampleWeigh adds up kernels.Weight in eight lanes: its low 20 bits in sums[0], and the rest in sums[1].")
	v := avx2
	best, invTemp, lows, highs := sampleFloat("best"), sampleFloat("invTemp"), v.zero(), v.zero()
	sampleLoop(func(z [sampleVectors]Mem) {
		for _, at := range z {
			x := v.load(at)
			VSUBPS(best, x, x)
			VMULPS(invTemp, x, x)
			VMAXPS(v.float(-32), x, x) // the weight is 0 either way, and this keeps slow denormals out of exp

			// AVX2 converts only to 32 bits. Both products and the difference are exact.
			w, whole := v.exp(x), v.vector()
			VMULPS(v.float(1<<20), w, w)
			VCVTTPS2DQ(w, whole)
			VPADDD(whole, highs, highs)
			VCVTDQ2PS(whole, whole)
			VSUBPS(whole, w, w)
			VMULPS(v.float(1<<20), w, w)
			VCVTTPS2DQ(w, w)
			VPADDD(w, lows, lows)
		}
	})
	sums := pointer("sums")
	VMOVDQU(lows, sums)
	VMOVDQU(highs, sums.Offset(v.bytes()))
	finish()
}
