package main

import "math/bits"

// This is product.go for NEON, over the same layouts with four lanes. SDOT takes four activations from any lane of a
// register, so one load serves 16 weights of both panels. It multiplies signed bytes, which Q8_0's are already.

func init() {
	neonGenerators["product"] = func(a *neon) {
		runs := map[string]func(*neonKernel){
			"F32": func(k *neonKernel) { k.floatRun(func(p int) vreg { return k.fourBytes(p, 0) }) },
			"F16": func(k *neonKernel) { k.floatRun(func(p int) vreg { return k.halves(p, 0) }) },
			"Q80": func(k *neonKernel) { k.blockRun(0, k.unpackQ80) },
			"Q40": func(k *neonKernel) { k.blockRun(8, k.unpackQ40) },
			"Q50": func(k *neonKernel) { k.blockRun(16, k.unpackQ50) },
			"Q4K": (*neonKernel).runQ4K,
			"Q6K": (*neonKernel).runQ6K,
		}
		for _, f := range formats {
			k := &neonKernel{neon: a, format: f}
			a.function("product"+f.name+"NEON", productSignature, func() { k.emit(runs[f.name]) })
		}
	}
}

// A neonKernel is the state of one product while it is emitted. Its fields are those of a kernel.
type neonKernel struct {
	*neon
	format
	tokens int

	w                  [panels]xreg
	x, xStride, chunks xreg
	y, yPanel, yStride xreg
	mask               map[uint32]vreg
}

// A neonGrid has one accumulator for each token and panel.
type neonGrid [][]vreg

func (a *neon) grid(tokens, width int, f func() vreg) neonGrid {
	return several(tokens, func() []vreg { return several(width, f) })
}

func (k *neonKernel) emit(run func(*neonKernel)) {
	k.mask = map[uint32]vreg{}
	for _, m := range k.masks {
		k.mask[m] = k.bits(m * 0x01010101)
	}
	k.y, k.yPanel, k.yStride, k.xStride = k.param("y"), k.param("yPanel"), k.param("yStride"), k.integer()
	x, tokens := k.param("x"), k.param("tokens")
	k.line("MOVD $%d, %s", k.recordBytes, k.xStride)
	k.line("MUL %s, %s", tokens, k.xStride)
	for k.tokens = neonTile; k.tokens > 0; k.tokens /= 2 {
		k.unless(tokens, "LT", k.tokens, func() {
			k.x, k.w, k.chunks = k.copyOf(x), [panels]xreg{k.param("w"), k.param("wPanel")}, k.integer()
			k.line("ADD %s, %s", k.w[0], k.w[1])
			k.eachOutput(func(_, _ int, y string) { k.store(neonBytes, k.zero(), y) })
			cols := k.param("cols")
			k.repeat(cols, runLen, func() {
				k.line("MOVD $%d, %s", runLen, k.chunks)
				k.line("CMP %s, %s", k.chunks, cols)
				k.line("CSEL LT, %s, %[2]s, %[2]s", cols, k.chunks)
				run(k)
				k.prefetch(k.tailBytes)
				k.advance(k.tailBytes*neonLanes, k.w[:]...)
			})
			k.line("SUB $%d, %s", k.tokens, tokens)
			k.advance(k.tokens*k.recordBytes, x)
			k.line("ADD %s<<%d, %s", k.yStride, bits.TrailingZeros(uint(k.tokens)), k.y)
		})
	}
}

// prefetch fetches ahead of so many bytes of each row.
func (k *neonKernel) prefetch(bytes int) {
	for _, w := range k.w {
		for line := 0; line < bytes*neonLanes; line += lineBytes {
			k.line("PRFM %s, PLDL1KEEP", w.at(prefetchBytes+line))
		}
	}
}

func (k *neonKernel) eachChunk(body func()) {
	k.repeat(k.chunks, k.chunkLen, func() {
		k.prefetch(k.chunkBytes)
		body()
		k.advance(k.chunkBytes*neonLanes, k.w[:]...)
	})
}

func (k *neonKernel) field(p, offset int) string   { return k.w[p].at(offset * neonLanes) }
func (k *neonKernel) record(t, offset int) string  { return k.x.at(t*k.recordBytes + offset) }
func (k *neonKernel) nextRecord()                  { k.line("ADD %s, %s", k.xStride, k.x) }
func (k *neonKernel) previousRecord()              { k.line("SUB %s, %s", k.xStride, k.x) }
func (k *neonKernel) fourBytes(p, offset int) vreg { return k.load(neonBytes, k.field(p, offset)) }
func (k *neonKernel) halves(p, offset int) vreg    { return k.apply(fcvtl, k.load(8, k.field(p, offset))) }

// eachOutput emits body, as a scope, for each token and panel.
func (k *neonKernel) eachOutput(body func(t, p int, y string)) {
	k.scope(func() {
		y := []xreg{k.copyOf(k.y), k.copyOf(k.y)}
		k.line("ADD %s, %s", k.yPanel, y[1])
		for t := range k.tokens {
			for p := range panels {
				k.scope(func() { body(t, p, y[p].at(0)) })
				k.line("ADD %s, %s", k.yStride, y[p])
			}
		}
	})
}

func (k *neonKernel) addRun(partials neonGrid) {
	k.eachOutput(func(t, p int, y string) { k.store(neonBytes, k.apply(fadd, partials[t][p], k.load(neonBytes, y)), y) })
}

// addProducts adds to each token's sums the weights w times its float. The tokens' floats are a float record apart.
func (a *neon) addProducts(sums neonGrid, w []vreg, x xreg) {
	for t := range sums {
		value := a.load(4, x.at(t*floatRecordBytes))
		for i, sum := range sums[t] {
			a.op(fmlaLane.lane(0), sum, w[i], value)
		}
	}
	a.advance(4, x)
}

func (k *neonKernel) floatRun(load func(p int) vreg) {
	sums, x := k.grid(k.tokens, panels, k.zero), k.copyOf(k.x)
	k.eachChunk(func() { k.addProducts(sums, []vreg{load(0), load(1)}, x) })
	k.nextRecord()
	k.addRun(sums)
}

// dot returns the sums of a group, as a kernel's does with VNNI.
func (k *neonKernel) dot(g group, unpack func(p, i int) vreg) neonGrid {
	sums := make(neonGrid, k.tokens)
	for t := range sums {
		if g.offset == 0 {
			sums[t] = several(panels, k.zero)
			continue
		}
		start := k.apply(shift(-bits.TrailingZeros(uint(g.offset))), k.broadcast(k.record(t, g.sum)))
		sums[t] = []vreg{start, k.move(k.vector(), start)}
	}
	for first := 0; first < g.length; first += neonBytes {
		k.scope(func() {
			var x []vreg
			for t := range sums {
				x = append(x, k.load(neonBytes, k.record(t, g.first+first)))
			}
			for step := range neonLanes * panels {
				k.scope(func() {
					lane, p := step/panels, step%panels
					w := unpack(p, first+4*lane)
					for t := range sums {
						k.op(sdotLane.lane(lane), sums[t][p], w, x[t])
					}
				})
			}
		})
	}
	return sums
}

func (k *neonKernel) blockRun(offset int, unpack func(p, i int) vreg) {
	partials := k.grid(k.tokens, panels, k.zero)
	k.eachChunk(func() {
		sums := k.dot(group{length: 32, offset: offset, sum: blockSum}, unpack)
		d, scale := []vreg{k.halves(0, k.chunkBytes-2), k.halves(1, k.chunkBytes-2)}, k.vector()
		for t := range sums {
			da := k.load(4, k.record(t, blockScale))
			for p, sum := range sums[t] {
				k.op(fmla, partials[t][p], k.apply(scvtf, sum), k.op(fmulLane.lane(0), scale, d[p], da))
			}
		}
		k.nextRecord()
	})
	k.addRun(partials)
}

// extract shifts each lane of r to the right, and masks it.
func (a *neon) extract(r vreg, count int, mask vreg) vreg {
	if count != 0 {
		a.apply(shift(count), r)
	}
	return a.apply(and, r, mask)
}

func (k *neonKernel) unpackQ80(p, i int) vreg { return k.fourBytes(p, i) }

func (k *neonKernel) unpackQ40(p, i int) vreg {
	return k.extract(k.fourBytes(p, i%16), i/16*4, k.mask[0x0f])
}

func (k *neonKernel) unpackQ50(p, i int) vreg {
	return k.op(bit, k.unpackQ40(p, i), k.apply(shift(i/4-4), k.fourBytes(p, 16)), k.mask[0x10])
}

// addScaled adds the sums of a group, times each row's scale, to the run's products.
func (k *neonKernel) addScaled(products neonGrid, g group, unpack func(p, i int) vreg, load func(p int) vreg) {
	k.scope(func() {
		sums := k.dot(g, unpack)
		for p := range panels {
			scale := load(p)
			for t := range sums {
				k.op(mla, products[t][p], sums[t][p], scale)
			}
		}
	})
}

func (k *neonKernel) runQ4K() {
	const chunks = 4
	header := func(p, offset int) vreg { return k.apply(uxtlBytes, k.load(8, k.field(p, offset+32))) }
	products, sixBits := k.grid(k.tokens, panels, k.zero), k.bits(63)
	k.eachChunk(func() {
		for half := range 2 {
			k.addScaled(products, group{first: 32 * half, length: 32},
				func(p, i int) vreg { return k.extract(k.fourBytes(p, i), 4*half, k.mask[0x0f]) },
				func(p int) vreg { return k.extract(header(p, 0), 16*half, sixBits) })
		}
		k.nextRecord()
	})

	offsets, topPairs := k.grid(k.tokens, panels, k.zero), k.bits(0x00300030)
	for c := chunks - 1; c >= 0; c-- {
		k.previousRecord()
		for p := range panels {
			k.scope(func() {
				mins := k.extract(k.fourBytes(p, 4), 4*c, k.mask[0x0f])
				k.op(bit, mins, k.apply(shift(2), header(p, (c-chunks)*k.chunkBytes)), topPairs)
				first, second := k.op(and, k.vector(), mins, sixBits), k.extract(mins, 16, sixBits)
				for t := range offsets {
					totals := k.apply(sxtlPairs, k.load(4, k.record(t, superTotals)))
					k.op(mlaLane.lane(0), offsets[t][p], first, totals)
					k.op(mlaLane.lane(1), offsets[t][p], second, totals)
				}
			})
		}
	}
	k.line("ADD %s<<2, %s", k.xStride, k.x)
	dmin := []vreg{k.halves(0, 2), k.halves(1, 2)}
	k.addSuperblock(products, func(sum, d vreg, t, p int) vreg {
		return k.op(fmla, k.apply(fneg, k.apply(fmul, k.apply(scvtf, offsets[t][p]), dmin[p])), d, sum)
	})
}

func (k *neonKernel) runQ6K() {
	products := k.grid(k.tokens, panels, k.zero)
	k.eachChunk(func() {
		for g := range 4 {
			unpack := func(p, i int) vreg {
				if i < 12 {
					return k.apply(and, k.fourBytes(p, 12*g+i), k.mask[0x3f])
				}
				top := func(third int) vreg {
					return k.apply(shift(6-2*third), k.apply(bic, k.fourBytes(p, 12*g+4*third), k.mask[0x3f]))
				}
				return k.apply(orr, k.apply(orr, top(0), top(1)), top(2))
			}
			k.addScaled(products, group{first: 16 * g, length: 16, offset: 32, sum: superSums + 4*g}, unpack,
				func(p int) vreg { return k.apply(sxtlPairs, k.apply(sxtlBytes, k.load(4, k.field(p, 48+g)))) })
		}
		k.nextRecord()
	})
	k.addSuperblock(products, func(sum, d vreg, _, _ int) vreg { return k.apply(fmul, sum, d) })
}

func (k *neonKernel) addSuperblock(products neonGrid, applyScales func(sum, d vreg, t, p int) vreg) {
	d := []vreg{k.halves(0, 0), k.halves(1, 0)}
	k.previousRecord()
	for t := range products {
		scale := k.load(4, k.record(t, superScale))
		for p, sum := range products[t] {
			k.op(fmulLane.lane(0), sum, applyScales(k.apply(scvtf, sum), d[p], t, p), scale)
		}
	}
	k.nextRecord()
	k.addRun(products)
}
