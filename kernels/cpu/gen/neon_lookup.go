package main

// This is lookup.go and unpacked.go for NEON.

// neonLookups is the state of a kernel that reads a codebook. Its fields are those of lookups, but the indices stay in registers.
type neonLookups struct {
	entries      xreg
	indices      [panels][2]vreg // four of each row's, as uint16
	signs, entry [panels]vreg
}

func (k *neonKernel) holdCodebook() {
	k.entries = k.integer()
	k.line("MOVD $·%s(SB), %s", k.codebook.codes, k.entries)
	for p := range panels {
		k.indices[p], k.signs[p], k.entry[p] = [2]vreg{k.vector(), k.vector()}, k.vector(), k.vector()
	}
	_, mask := k.codebook.signBits(0)
	for _, bits := range []uint32{mask, 0x0f0f0f0f} {
		k.constants[bits] = k.constant(bits)
	}
}

func (k *neonKernel) lookUp(p, i int) vreg {
	c, entry := k.codebook, k.entry[p]
	if i%c.entryLen != 0 {
		return k.apply(and, k.op(shift(4), k.vector(), entry), k.constant(0x0f0f0f0f))
	}
	if i%32 == 0 {
		k.scope(func() { k.loadSigns(p, i/32) })
	}
	k.scope(func() { k.gather(p, i/c.entryLen) })
	if c.delta != nil {
		k.apply(orr, entry, k.signs[p])
	} else if c.signs != noSigns {
		count, mask := c.signBits(i)
		k.op(bit, entry, k.op(shift(count), k.vector(), k.signs[p]), k.constant(mask))
	}
	if c.entryLen == 4 {
		return entry
	}
	return k.op(and, k.vector(), entry, k.constant(0x0f0f0f0f))
}

func (k *neonKernel) loadSigns(p, g int) {
	c, signs := k.codebook, k.signs[p]
	if c.delta != nil {
		_, mask := c.signBits(0)
		k.op(imul, signs, k.assemble(p, c.delta(g)), k.constant(mask))
	} else if c.signs != noSigns {
		k.line("FMOVQ %s, F%d", k.field(p, c.signsAt(g)), signs)
	}
	if c.signs == evenSigns {
		parity := signs
		for _, distance := range []int{16, 8, 4} {
			parity = k.apply(eor, k.op(shift(-distance), k.vector(), parity), parity)
		}
		k.apply(eor, signs, k.apply(shift(-28), k.apply(shift(28), parity)))
	}
}

// gather sets a panel's entry.
func (k *neonKernel) gather(p, n int) {
	c := k.codebook
	if c.high != nil && n%4 == 0 {
		low, high := k.fill(p, u32, c.lowAt(n/4)), k.assemble(p, c.high(n/4))
		k.op(zip1, k.indices[p][0], low, high)
		k.op(zip2, k.indices[p][1], low, high)
	}
	index := k.integer()
	for lane := range neonLanes {
		if c.high == nil {
			k.line("MOVBU %s, %s", k.w[p].at(c.lowAt(n/4)*neonLanes+4*lane+n%4), index)
		} else {
			k.line("VMOV V%d.H[%d], %s", k.indices[p][lane/2], lane%2*4+n%4, index)
		}
		if lane == 0 { // which does not wait for the register's last value
			k.line("FMOVS (%s)(%s<<2), F%d", k.entries, index, k.entry[p])
			continue
		}
		k.line("ADD %s<<2, %s, %[1]s", index, k.entries)
		k.line("VLD1 (%s), V%d.S[%d]", index, k.entry[p], lane)
	}
}

func (k *neonKernel) emitUnpacking() {
	k.holdConstants()
	k.stream, k.xStride, k.x, k.y, k.yPanel = k.param("dst"), k.param("cols"), k.integer(), k.integer(), k.integer() // only the first is used
	k.rows()
	k.line("SUB %s, %s", k.param("dst"), k.stream)
	k.line("MOVD %s, ret+32(FP)", k.stream)
}

// derived is that of a kernel.
func (k *neonKernel) derived(compute func() vreg) (r vreg) {
	switch k.stage {
	case packed:
		return compute()
	case unpacking:
		r = compute()
		k.store(neonBytes, r, k.stream.at(k.streamed))
	case unpacked:
		r = k.load(neonBytes, k.stream.at(k.streamed))
	}
	k.streamed += neonBytes
	return r
}
