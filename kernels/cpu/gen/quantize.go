package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func init() {
	generators["quantize"] = func() {
		// Packing works within each half of a vector. This order of lanes undoes what that does to four vectors.
		order := table("packOrder", 0, 4, 1, 5, 2, 6, 3, 7)
		for _, target := range []isa{avx2, avx512} {
			emitQuantize("quantizeBlocks", target, 32, order, quantizer.blockRecord)
			emitQuantize("quantizeSuperblocks", target, 256, order, quantizer.superRecords)
		}
		emitQuantize("quantizeEights", avx2, 256, order, quantizer.eightRecords)
	}
}

// The matmuls read activations in records, whose sizes ../quantize.go repeats. Their sums have the form that dot's do.
const (
	// For float weights: a run of floats, and a cache line that keeps the tokens' records out of each other's cache sets.
	floatRecordBytes = 4*runLen + lineBytes

	// For 32-wide blocks: 32 int8, then
	blockSum         = 32 // minus their sum
	blockScale       = 36
	blockRecordBytes = 40

	// For a quarter of a superblock: 64 int8, then
	superRecordLen   = 64
	superSums        = 64 // minus the sum of each 16
	superTotals      = 80 // the sum of each 32, as int16
	superScale       = 84
	superGroups      = 88 // the sum of each 16, as int16
	superRecordBytes = 96

	// For a quarter of a superblock of IQ2 on AVX2: 64 int8, then
	eightSums        = 64 // minus the sum of each 8, times the weights' offset
	eightScale       = 96
	eightRecordBytes = 100
	eightOffset      = 64
)

const quantizeSignature = "func(dst *byte, stride int, x *float32, n int)"

// A block is zero if its largest magnitude is below the first of these, and a fault if above the second.
const (
	tinyBits          = (127 - 60) << 23
	largestFiniteBits = 0xff<<23 - 1
)

// A quantizer is the state of one block while it is emitted. It uses AVX2 whichever matmuls it serves.
type quantizer struct {
	target  isa
	dst, x  Mem
	stride  reg.Register
	order   reg.VecVirtual
	scale   reg.VecVirtual // of the block
	inverse reg.VecVirtual // what its values are multiplied by
	void    reg.VecVirtual // all ones if its integers are zero instead
}

// emitQuantize emits ref.quantize. A token's records are stride bytes apart.
func emitQuantize(name string, target isa, blockLen int, order Mem, write func(quantizer)) {
	v := avx2
	function(name+target.name, quantizeSignature)
	q := quantizer{target: target, dst: pointer("dst"), stride: param("stride"), x: pointer("x"), order: v.load(order)}
	signless, limit := v.load(v.bits(0x7fffffff)), v.load(v.float(127))
	repeat(param("n"), blockLen, func() {
		largest := v.zero()
		for i := 0; i < 4*blockLen; i += v.bytes() {
			magnitude := v.vector()
			VPAND(q.x.Offset(i), signless, magnitude)
			VPMAXSD(magnitude, largest, largest)
		}
		v.reduce(VPMAXSD, largest)

		q.scale, q.inverse, q.void = v.vector(), v.vector(), v.load(v.bits(tinyBits))
		fault := v.vector()
		VDIVPS(limit, largest, q.scale)
		VDIVPS(largest, limit, q.inverse)
		VPCMPGTD(largest, q.void, q.void)
		VPCMPGTD(v.bits(largestFiniteBits), largest, fault)
		VPANDN(q.scale, q.void, q.scale)
		VPOR(fault, q.scale, q.scale) // all ones is a NaN
		VPOR(fault, q.void, q.void)
		write(q)
	})
	finish()
}

func (q quantizer) blockRecord() {
	sums := q.next32(q.dst)
	avx2.combineHalves(VPADDW, sums)
	VMOVD(q.negate(sums).AsX(), q.dst.Offset(blockSum))
	VMOVD(q.scale.AsX(), q.dst.Offset(blockScale))
	ADDQ(q.stride, q.dst.Base)
}

func (q quantizer) superRecords() {
	left := GP64()
	MOVQ(U32(runLen), left)
	repeat(left, superRecordLen, func() {
		for half := range 2 {
			sums, upper := q.next32(q.dst.Offset(32*half)), XMM()
			negated := q.negate(sums)
			VEXTRACTI128(U8(1), negated, upper)
			VMOVD(negated.AsX(), q.dst.Offset(superSums+8*half))
			VMOVD(upper, q.dst.Offset(superSums+8*half+4))

			VEXTRACTI128(U8(1), avx2.widen(sums), upper)
			VPEXTRW(U8(0), sums.AsX(), q.dst.Offset(superGroups+4*half))
			VPEXTRW(U8(0), upper, q.dst.Offset(superGroups+4*half+2))
			VPADDD(upper, sums.AsX(), sums.AsX())
			VPEXTRW(U8(0), sums.AsX(), q.dst.Offset(superTotals+2*half))
		}
		VMOVD(q.scale.AsX(), q.dst.Offset(superScale))
		ADDQ(q.stride, q.dst.Base)
	})
}

func (q quantizer) eightRecords() {
	left := GP64()
	MOVQ(U32(runLen), left)
	repeat(left, superRecordLen, func() {
		first, second := q.pairSums(q.dst), q.pairSums(q.dst.Offset(32))
		even, odd := avx2.vector(), avx2.vector()
		VSHUFPS(U8(0b10_00_10_00), second, first, even)
		VSHUFPS(U8(0b11_01_11_01), second, first, odd)
		VPADDW(odd, even, even)
		VPERMQ(U8(0b11_01_10_00), even, even)
		VPMULLW(avx2.bits((1<<16-eightOffset)*wordOnes), even, even)
		VMOVDQU(even, q.dst.Offset(eightSums))
		VMOVD(q.scale.AsX(), q.dst.Offset(eightScale))
		ADDQ(q.stride, q.dst.Base)
	})
}

// next32 quantizes 32 values to dst. Each half of the result has the sum of 16 of them, as two int16 in every lane.
func (q quantizer) next32(dst Mem) reg.VecVirtual {
	sums := q.pairSums(dst)
	avx2.reduceQuads(VPADDW, sums)
	return sums
}

// pairSums quantizes 32 values to dst, and returns the sum of each two as int16.
func (q quantizer) pairSums(dst Mem) reg.VecVirtual {
	v := avx2
	var r [4]reg.VecVirtual
	for i := range r {
		r[i] = v.vector()
		VMULPS(q.x.Offset(i*v.bytes()), q.inverse, r[i])
		VCVTPS2DQ(r[i], r[i])
	}
	ADDQ(U32(4*v.bytes()), q.x.Base)
	packed := r[0]
	VPACKSSDW(r[1], r[0], r[0])
	VPACKSSDW(r[3], r[2], r[2])
	VPACKSSWB(r[2], r[0], packed)
	VPERMD(packed, q.order, packed)
	VPANDN(packed, q.void, packed)
	VMOVDQU(packed, dst)

	sums := v.load(v.bits(0x01010101))
	VPMADDUBSW(packed, sums, sums)
	return sums
}

// negate returns minus each lane's two int16, in the form that the target's sums have.
func (q quantizer) negate(sums reg.VecVirtual) reg.VecVirtual {
	multiply, r := VPMULLW, avx2.vector()
	if q.target == avx512 {
		multiply = VPMADDWD
	}
	multiply(avx2.bits(0xffffffff), sums, r)
	return r
}
