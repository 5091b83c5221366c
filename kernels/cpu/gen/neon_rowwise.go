package main

import "math"

// These are the twins of pool.go, rowwise.go, quantize.go, exp.go and the sampler's one costly kernel.

func init() {
	neonGenerators["pool"] = func(a *neon) { a.function("pause", "func()", func() { a.line("YIELD") }) }
	neonGenerators["rowwise"] = (*neon).rowwise
	neonGenerators["quantize"] = func(a *neon) {
		a.quantize("quantizeBlocksNEON", 32)
		a.quantize("quantizeSuperblocksNEON", runLen)
	}
	neonGenerators["sample"] = (*neon).sampleWeigh
}

// mapRow emits y = f(x, others...) along n floats. The others are the names of parameters.
func (a *neon) mapRow(f func(x vreg, others []vreg) vreg, others ...string) {
	pointers := []xreg{a.param("y"), a.param("x")}
	for _, name := range others {
		pointers = append(pointers, a.param(name))
	}
	a.repeat(a.param("n"), neonLanes, func() {
		var values []vreg
		for _, p := range pointers[1:] {
			values = append(values, a.load(neonBytes, p.at(0)))
		}
		a.store(neonBytes, f(values[0], values[1:]), pointers[0].at(0))
		a.advance(neonBytes, pointers...)
	})
}

func (a *neon) rowwise() {
	a.function("add", "func(y, x *float32, n int)", func() {
		a.mapRow(func(x vreg, y []vreg) vreg { return a.apply(fadd, y[0], x) }, "y")
	})
	a.function("addSquares", "func(y, x *float32, n int)", func() {
		a.mapRow(func(x vreg, y []vreg) vreg { return a.op(fmla, y[0], x, x) }, "y")
	})
	a.function("rescale", "func(y, x, weight *float32, scale float32, n int)", func() {
		scale := a.broadcast(a.argument("scale"))
		a.mapRow(func(x vreg, weight []vreg) vreg { return a.apply(fmul, a.apply(fmul, x, scale), weight[0]) }, "weight")
	})
	for _, f := range activations {
		a.function(f.name, activationSignature, func() { a.activation(f) })
	}
	a.function("addProducts", "func(y, x, weight *float32, n int)", func() {
		a.mapRow(func(x vreg, o []vreg) vreg { return a.op(fmla, o[0], x, o[1]) }, "y", "weight")
	})
	a.function("affine", affineSignature, func() {
		scale, shift := a.broadcast(a.argument("scale")), a.broadcast(a.argument("shift"))
		a.mapRow(func(x vreg, _ []vreg) vreg { return a.op(fmla, a.move(a.vector(), shift), x, scale) })
	})
	a.function("clamp", clampSignature, func() {
		low, high := a.broadcast(a.argument("low")), a.broadcast(a.argument("high"))
		a.mapRow(func(x vreg, _ []vreg) vreg { return a.apply(fmax, a.apply(fmin, x, high), low) })
	})
	a.function("deltaRule", deltaSignature, a.deltaRule)
	a.function("rotate", "func(y, x, turns *float32, n int)", func() {
		evenSigns := a.apply(trn1, a.bits(1<<31), a.zero())
		a.mapRow(func(x vreg, turns []vreg) vreg {
			cos, sin := a.op(trn1, a.vector(), turns[0], turns[0]), a.op(trn2, a.vector(), turns[0], turns[0])
			crossed := a.apply(eor, a.apply(fmul, a.op(rev64, a.vector(), x), sin), evenSigns)
			return a.apply(fadd, a.apply(fmul, x, cos), crossed)
		}, "turns")
	})
	a.function("divide", "func(y, x *float32, by float32, n int)", func() {
		by := a.broadcast(a.argument("by"))
		a.mapRow(func(x vreg, _ []vreg) vreg { return a.apply(fdiv, x, by) })
	})
	a.function("toHalves", "func(y *uint16, x *float32, n int)", func() {
		y, x := a.param("y"), a.param("x")
		a.repeat(a.param("n"), neonLanes, func() {
			a.store(8, a.apply(fcvtn, a.load(neonBytes, x.at(0))), y.at(0))
			a.advance(8, y)
			a.advance(neonBytes, x)
		})
	})
}

func (a *neon) activation(f activation) {
	exp, one, linear, cubic := a.newExp(), a.float(1), a.float(geluLinear), a.float(geluCubic)
	a.mapRow(func(x vreg, o []vreg) vreg {
		if f.cubic {
			a.scope(func() { a.apply(fmul, x, a.op(fmla, a.move(a.vector(), linear), a.op(fmul, a.vector(), x, x), cubic)) })
		} else {
			a.apply(fneg, x)
		}
		exp(x)
		return a.apply(fmul, a.apply(fdiv, o[0], a.apply(fadd, x, one)), o[1])
	}, "top", "up")
}

// newExp puts exact.Exp's constants in 13 registers, and returns a function that emits it in place.
func (a *neon) newExp() func(x vreg) {
	low, high, infinity := a.float(expMin), a.float(expMax), a.float(float32(math.Inf(1)))
	rounding, log2, one := a.float(roundingShift), a.float(log2E), a.float(1)
	ln2 := []vreg{a.float(-ln2High), a.float(-ln2Low)}
	var polynomial []vreg
	for _, c := range expPolynomial {
		polynomial = append(polynomial, a.float(c))
	}
	fma := func(b, c, addend vreg) vreg { return a.op(fmla, a.move(a.vector(), addend), b, c) }

	return func(x vreg) {
		a.scope(func() {
			under, over := a.op(fcmgt, a.vector(), low, x), a.op(fcmgt, a.vector(), x, high)
			shifted := fma(x, log2, rounding)
			n, r := a.op(fsub, a.vector(), shifted, rounding), x
			for _, part := range ln2 {
				a.op(fmla, r, n, part)
			}
			p := polynomial[0]
			for _, c := range polynomial[1:] {
				p = fma(p, r, c)
			}
			a.op(fmla, r, a.op(fmul, n, r, r), p)
			power := a.apply(iadd, a.apply(shift(-23), shifted), one)
			a.apply(fmul, a.apply(fadd, x, one), power)
			a.op(bit, a.apply(bic, x, under), infinity, over)
		})
	}
}

func (a *neon) quantize(name string, blockLen int) {
	a.function(name, quantizeSignature, func() {
		dst, stride, x := a.param("dst"), a.param("stride"), a.param("x")
		signless, limit, minusOnes := a.bits(0x7fffffff), a.float(127), a.bits(0xffffffff)
		tiny, finite := a.bits(tinyBits), a.bits(largestFiniteBits)
		a.repeat(a.param("n"), blockLen, func() {
			largest := a.zero()
			for i := 0; i < 4*blockLen; i += neonBytes {
				a.scope(func() { a.apply(smax, largest, a.apply(and, a.load(neonBytes, x.at(i)), signless)) })
			}
			a.apply(dup, a.apply(smaxv, largest))
			scale, inverse := a.op(fdiv, a.vector(), largest, limit), a.op(fdiv, a.vector(), limit, largest)
			void, fault := a.op(cmgt, a.vector(), tiny, largest), a.op(cmgt, a.vector(), largest, finite)
			a.apply(orr, a.apply(bic, scale, void), fault) // all ones is a NaN
			a.apply(orr, void, fault)

			// next16 quantizes 16 values into the record, and returns minus their sum.
			next16 := func(offset int) vreg {
				sum := a.zero()
				a.scope(func() {
					var r [4]vreg
					for i := range r {
						r[i] = a.apply(fcvtns, a.apply(fmul, a.load(neonBytes, x.at(i*neonBytes)), inverse))
					}
					packed := a.apply(evenBytes, a.apply(evenPairs, r[0], r[1]), a.apply(evenPairs, r[2], r[3]))
					a.store(neonBytes, a.apply(bic, packed, void), dst.at(offset))
					a.op(sdot, sum, packed, minusOnes)
				})
				a.advance(4*neonBytes, x)
				return a.apply(addv, sum)
			}
			if blockLen == 32 {
				a.store(4, a.apply(iadd, next16(0), next16(16)), dst.at(blockSum))
				a.store(4, scale, dst.at(blockScale))
				a.line("ADD %s, %s", stride, dst)
				return
			}
			a.repeat(a.copyOf("$256"), superRecordLen, func() {
				for half := range 2 {
					first, second, total := next16(32*half), next16(32*half+16), a.integer()
					storeNegated := func(sum vreg, at int) {
						a.line("VMOV V%d.S[0], %s", sum, total)
						a.line("NEG %s, %[1]s", total)
						a.line("MOVH %s, %s", total, dst.at(at))
					}
					a.store(4, first, dst.at(superSums+8*half))
					a.store(4, second, dst.at(superSums+8*half+4))
					storeNegated(first, superGroups+4*half)
					storeNegated(second, superGroups+4*half+2)
					storeNegated(a.apply(iadd, first, second), superTotals+2*half)
				}
				a.store(4, scale, dst.at(superScale))
				a.line("ADD %s, %s", stride, dst)
			})
		})
	})
}

func (a *neon) sampleWeigh() {
	a.function("sampleWeigh", "func(sums *[2][8]uint32, z *float32, n int, best, invTemp float32)", func() {
		best, invTemp := a.broadcast(a.argument("best")), a.broadcast(a.argument("invTemp"))
		exp, twentyBits, z := a.newExp(), a.float(1<<20), a.param("z")
		lows, highs := several(2, a.zero), several(2, a.zero)
		a.repeat(a.param("n"), 2*neonLanes, func() {
			for i := range 2 {
				a.scope(func() {
					x := a.apply(fmul, a.apply(fsub, a.load(neonBytes, z.at(i*neonBytes)), best), invTemp)
					exp(x)
					// First the whole part of exp * 2^20, and then 20 bits of its fraction. No step rounds.
					whole := a.op(fcvtzs, a.vector(), a.apply(fmul, x, twentyBits))
					a.apply(iadd, highs[i], whole)
					a.apply(fmul, a.apply(fsub, x, a.apply(scvtf, whole)), twentyBits)
					a.apply(iadd, lows[i], a.apply(fcvtzs, x))
				})
			}
			a.advance(2*neonBytes, z)
		})
		sums := a.param("sums")
		for i, r := range append(lows, highs...) {
			a.store(neonBytes, r, sums.at(i*neonBytes))
		}
	})
}
