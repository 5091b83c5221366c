package main

import "math/bits"

// This is runs.go and dot.go for NEON.

func (k *neonKernel) run() {
	switch k.chunkLen {
	case 1:
		k.floatRun()
	case 32:
		k.blockRun()
	default:
		k.superblockRun()
	}
}

func (k *neonKernel) floatRun() {
	sums, x := k.grid(k.tokens, panels, k.zero), k.copyOf(k.x)
	k.eachChunk(func() { k.addProducts(sums, k.numbers(k.number, 0), x, floatRecordBytes) })
	k.nextRecord()
	k.addRun(sums)
}

// dot returns the sums of a group, as a kernel's does with VNNI.
func (k *neonKernel) dot(g group) neonGrid {
	sums := make(neonGrid, k.tokens)
	for t := range sums {
		if g.offset == 0 || k.signed() {
			sums[t] = several(panels, k.zero)
			continue
		}
		start := k.apply(shift(-bits.TrailingZeros(uint(g.offset))), k.broadcast(k.record(t, g.sums[0])))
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
					w := k.derived(func() vreg { return k.weights(p, g.weight+first+4*lane) })
					for t := range sums {
						k.op(sdotLane.lane(lane), sums[t][p], w, x[t])
					}
				})
			}
		})
	}
	return sums
}

func (k *neonKernel) blockRun() {
	partials, scaleAt := k.grid(k.tokens, panels, k.zero), k.chunkBytes-k.number.bytes()
	k.eachChunk(func() {
		sums := k.dot(group{length: 32, offset: k.offset, sums: []int{blockSum}})
		d, scale := k.numbers(k.number, scaleAt), k.vector()
		var m []vreg
		if k.addend {
			m = k.numbers(f16, scaleAt-2)
		}
		for t := range sums {
			k.scope(func() {
				da := k.load(4, k.record(t, blockScale))
				for p, sum := range sums[t] {
					k.op(fmla, partials[t][p], k.apply(scvtf, sum), k.op(fmulLane.lane(0), scale, d[p], da))
				}
				if k.addend {
					total := k.apply(fmulLane.lane(0), k.apply(scvtf, k.broadcast(k.record(t, blockSum))), da)
					for p := range panels {
						k.op(fmls, partials[t][p], m[p], total)
					}
				}
			})
		}
		k.nextRecord()
	})
	k.addRun(partials)
}

func (k *neonKernel) superblockRun() {
	products := k.grid(k.tokens, panels, k.zero)
	k.eachChunk(func() {
		for first := 0; first < k.chunkLen; first += k.groupLen {
			k.scope(func() { k.addScaled(products, k.groupAt(first, k.groupLen)) })
			if (first+k.groupLen)%superRecordLen == 0 {
				k.nextRecord()
			}
		}
	})

	var offsets neonGrid
	var dmin []vreg
	if k.minimums != nil {
		offsets, dmin = k.offsets(), k.numbers(f16, 2)
	}
	d := k.numbers(k.number, 0)
	k.previousRecord()
	for t := range products {
		scale := k.load(4, k.record(t, superScale))
		for p, sum := range products[t] {
			scaled := k.apply(scvtf, sum)
			if k.minimums == nil {
				k.apply(fmul, scaled, d[p])
			} else {
				scaled = k.op(fmla, k.apply(fneg, k.apply(fmul, k.apply(scvtf, offsets[t][p]), dmin[p])), d[p], sum)
			}
			k.op(fmulLane.lane(0), sum, scaled, scale)
		}
	}
	k.nextRecord()
	k.addRun(products)
}

func (k *neonKernel) addScaled(products neonGrid, g group) {
	sums := k.dot(g)
	for p := range panels {
		scale := k.derived(func() vreg {
			scale := k.assemble(p, k.scale(g.weight/k.groupLen))
			if k.scaleOffset != 0 {
				k.apply(isub, scale, k.constant(uint32(k.scaleOffset)))
			}
			return scale
		})
		for t := range sums {
			k.op(mla, products[t][p], sums[t][p], scale)
		}
	}
}

func (k *neonKernel) offsets() neonGrid {
	offsets := k.grid(k.tokens, panels, k.zero)
	for c := runLen/superRecordLen - 1; c >= 0; c-- {
		k.previousRecord()
		for pair, cuts := range k.minimums(c) {
			for p := range panels {
				k.scope(func() {
					mins := k.assemble(p, cuts)
					second := k.op(shift(16), k.vector(), mins)
					first := k.apply(shift(16), k.apply(shift(-16), mins))
					for t := range offsets {
						totals := k.apply(sxtlPairs, k.load(4, k.record(t, k.totalsAt(pair))))
						k.op(mlaLane.lane(0), offsets[t][p], first, totals)
						k.op(mlaLane.lane(1), offsets[t][p], second, totals)
					}
				})
			}
		}
	}
	k.line("ADD %s<<2, %s", k.xStride, k.x)
	return offsets
}
