package main

import "slices"

// holdConstants puts in registers the masks of the weights and of their scales, and the table.
func (k *neonKernel) holdConstants() {
	k.constants = map[uint32]vreg{}
	if k.stage == unpacked {
		return
	}
	if k.codebook != nil {
		k.holdCodebook()
	}
	wanted := []uint32{uint32(k.scaleOffset)}
	for i := 0; k.depth > 0 && i < k.chunkLen; i += 4 {
		var cuts []cut
		if k.quad != nil {
			cuts = k.quad(i)
		} else if k.codebook.high != nil {
			cuts = k.codebook.high(i / k.codebook.entryLen / 4)
		}
		if k.scale != nil {
			cuts = slices.Concat(cuts, k.scale(i/k.groupLen))
		}
		for _, c := range cuts {
			wanted = append(wanted, c.mask)
		}
	}
	for _, bits := range wanted {
		if bits != 0 {
			k.constants[bits] = k.constant(bits)
		}
	}
	if k.table != nil {
		var halves [2]uint64
		for i, value := range k.table {
			halves[i/8] |= uint64(uint8(value)) << (i % 8 * 8)
		}
		k.values = k.vector()
		k.line("VMOVQ $%#x, $%#x, V%d", halves[0], halves[1], k.values)
	}
}

// constant returns a register, not to be changed, with the same bits in every lane.
func (k *neonKernel) constant(bits uint32) vreg {
	if held, ok := k.constants[bits]; ok {
		return held
	}
	return k.bits(bits)
}

// signed reports whether weights come without their offset, as SDOT can take them.
func (k *neonKernel) signed() bool { return k.table != nil || k.offset == wholeBytes }

func (k *neonKernel) weights(p, i int) vreg {
	if k.codebook != nil {
		return k.op(tbl, k.vector(), k.values, k.lookUp(p, i))
	}
	w := k.assemble(p, k.quad(i))
	if k.table != nil {
		k.op(tbl, w, k.values, w)
	}
	return w
}

func (k *neonKernel) assemble(p int, cuts []cut) (value vreg) {
	for i, c := range cuts {
		r := k.fill(p, c.width, c.at)
		if c.shift != 0 {
			k.apply(shift(c.shift), r)
		}
		if i > 0 {
			k.op(bit, value, r, k.constant(c.mask))
		} else if value = r; c.mask != 0 {
			k.apply(and, r, k.constant(c.mask))
		}
	}
	return value
}

func (k *neonKernel) fill(p int, w width, offset int) vreg {
	r := k.load(neonLanes*[...]int{u32: 4, u16: 2, u8: 1, s8: 1, twoU8: 2}[w], k.field(p, offset))
	for _, widen := range [...][]instruction{u16: {uxtlPairs}, u8: {uxtlBytes, uxtlPairs}, s8: {sxtlBytes, sxtlPairs}, twoU8: {uxtlBytes}}[w] {
		k.apply(widen, r)
	}
	return r
}

func (k *neonKernel) numbers(n number, offset int) []vreg {
	load := func(p int) vreg {
		switch n {
		case f32:
			return k.fill(p, u32, offset)
		case bf16:
			return k.apply(shift(-16), k.fill(p, u16, offset))
		case e8m0:
			e, one := k.fill(p, u8, offset), k.bits(1)
			denormal := k.apply(shift(-21), k.op(iadd, k.vector(), e, one))
			return k.apply(smax, k.apply(shift(-23), k.apply(isub, e, one)), denormal)
		}
		r := k.apply(fcvtl, k.load(8, k.field(p, offset)))
		if k.codebook != nil && k.codebook.unit != 1 {
			k.apply(fmul, r, k.float(k.codebook.unit))
		}
		return r
	}
	return []vreg{k.derived(func() vreg { return load(0) }), k.derived(func() vreg { return load(1) })}
}
