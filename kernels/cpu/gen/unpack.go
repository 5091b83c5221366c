package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// holdConstants puts in registers what unpacking uses at every step. signedDot has none to spare.
func (k *kernel) holdConstants() {
	k.masks = map[uint32]Op{}
	if k.number == bf16 && k.isa == avx2 {
		var order []uint32
		for lane := range uint32(k.lanes) {
			order = append(order, 0x01008080+lane*0x02020000) // two zeros, and then the weight's bytes
		}
		k.heldValues = k.load(table("widenBF16", order...))
	}
	if k.quad == nil && k.codebook == nil {
		return
	}
	if k.table != nil {
		k.values = GLOBL(fmt.Sprint("values", k.format.name, k.isa.name, int(k.stage)), RODATA|NOPTR)
		for i, value := range k.table {
			if !k.needsSignedDot() {
				value += int8(k.offset)
			}
			DATA(i, U8(value))
		}
	}
	if k.needsSignedDot() {
		return
	}
	if k.table != nil {
		k.heldValues = k.loadValues()
	}
	if k.codebook != nil {
		k.holdCodebook()
		return
	}
	for _, c := range k.quad(0) {
		if c.mask == 0 {
			c.mask = signBits
		}
		k.masks[c.mask] = k.load(k.bits(c.mask))
	}
}

const signBits = 0x80808080

func (k *kernel) mask(bits uint32) Op {
	if held, ok := k.masks[bits]; ok {
		return held
	}
	return k.bits(bits)
}

func (k *kernel) loadValues() reg.VecVirtual {
	r := k.vector()
	if k.isa == avx512 {
		VBROADCASTI32X4(k.values, r)
	} else {
		VBROADCASTI128(k.values, r)
	}
	return r
}

// weights returns weights i to i+3 of the chunk in each row of a panel: signed for signedDot, and else with their offset.
func (k *kernel) weights(p, i int) reg.VecVirtual {
	if k.codebook != nil {
		w := k.vector()
		VPSHUFB(k.lookUp(p, i), k.heldValues, w)
		return w
	}
	w := k.assemble(p, k.quad(i))
	switch {
	case k.heldValues != nil:
		VPSHUFB(w, k.heldValues, w)
	case k.table != nil:
		VPSHUFB(w, k.loadValues(), w)
	case k.offset == wholeBytes && !k.needsSignedDot():
		VXORPS(k.mask(signBits), w, w)
	}
	return w
}

// assemble returns a fresh register with a value for each row of a panel.
func (k *kernel) assemble(p int, cuts []cut) (value reg.VecVirtual) {
	for i, c := range cuts {
		r := shiftRight(k.fill(p, c.width, c.at), c.shift)
		if i > 0 {
			k.orMasked(value, r, k.mask(c.mask))
			continue
		}
		if value = r; c.mask != 0 {
			VANDPS(k.mask(c.mask), r, r)
		}
	}
	return value
}

// fill returns a fresh register with a field. A small tile loads each only once.
func (k *kernel) fill(p int, w width, offset int) reg.VecVirtual {
	key := [2]int{p, offset}
	if held := k.loaded[key]; held != nil {
		return k.load(held)
	}
	r := k.vector()
	[...]func(...Op){u32: VMOVUPS, u16: VPMOVZXWD, u8: VPMOVZXBD, s8: VPMOVSXBD, twoU8: VPMOVZXBW}[w](k.field(p, offset), r)
	if k.loaded == nil || !k.smallTile() {
		return r
	}
	k.loaded[key] = r
	return k.load(r)
}

// numbers loads a field of each panel as floats.
func (k *kernel) numbers(n number, offset int) [panels]reg.VecVirtual {
	return k.eachDerived(func(p int) reg.VecVirtual {
		switch n {
		case f32:
			return k.fill(p, u32, offset)
		case bf16:
			if k.heldValues == nil {
				return shiftRight(k.fill(p, u16, offset), -16)
			}
			r := k.vector() // one shuffle, where widening and shifting would take two turns from the multipliers
			VBROADCASTI128(k.field(p, offset), r)
			VPSHUFB(k.heldValues, r, r)
			return r
		case e8m0: // the bits are the greater of (e-1)<<23 and, for the two denormals, (e+1)<<21
			normal, denormal := k.fill(p, u8, offset), k.vector()
			VPADDD(k.bits(1), normal, denormal)
			VPSUBD(k.bits(1), normal, normal)
			VPMAXSD(shiftRight(denormal, -21), shiftRight(normal, -23), normal)
			return normal
		}
		r := k.vector()
		VCVTPH2PS(k.field(p, offset), r)
		if k.codebook != nil && k.codebook.unit != 1 {
			VMULPS(k.float(k.codebook.unit), r, r)
		}
		return r
	})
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

// orMasked sets dst |= src & mask. It may change src.
func (v isa) orMasked(dst, src reg.VecVirtual, mask Op) {
	if v == avx512 {
		const aOrBAndC = U8(0xf8)
		VPTERNLOGD(aOrBAndC, mask, src, dst)
		return
	}
	VANDPS(mask, src, src)
	VORPS(src, dst, dst)
}
