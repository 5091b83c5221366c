package main

import "fmt"

// These are the twins of attention_blocks.go.

func (a *neon) attendBlocks() {
	queries, next := a.param("queries"), a.param("next")
	a.forQueries(queries, func(n int) { a.scoreBlocks(n, next) })
	a.scope(a.softmax)
	a.forQueries(queries, func(n int) {
		a.scope(func() { a.sumWeights(n) })
		a.sumValueBlocks(n, next)
	})
}

const neonStripeLen = 4 * neonLanes

func (a *neon) byteProduct(queries int, x, w, next xreg, wStep int, depth xreg, use func(t, offset int, sum vreg)) {
	sums := a.grid(queries, neonStripeLen/neonLanes, a.zero)
	a.repeat(depth, 1, func() {
		a.line("PRFM %s, PLDL2KEEP", next.at(0))
		var row []vreg
		for i := 0; i < neonStripeLen; i += 8 {
			pairs := a.apply(sxtlBytes, a.load(8, w.at(i)))
			row = append(row, a.apply(scvtf, a.op(sxtlPairs, a.vector(), pairs)), a.apply(scvtf, a.apply(sxtlUpper, pairs)))
		}
		a.addProducts(sums, row, x, headRecordBytes)
		a.advance(withScales(neonStripeLen), next)
		a.advance(wStep, w)
	})
	for t := range sums {
		for i, sum := range sums[t] {
			a.scope(func() { use(t, i*neonBytes, sum) })
		}
	}
}

func (a *neon) scoreBlocks(queries int, next xreg) {
	scores, firstKeys, firstScales, zero := a.param("scores"), a.param("keys"), a.param("scales"), a.zero()
	a.repeat(a.param("count"), neonStripeLen, func() {
		for t := range queries {
			for offset := 0; offset < 4*neonStripeLen; offset += neonBytes {
				a.store(neonBytes, zero, scores.at(t*headRecordBytes+offset))
			}
		}
		q, keys, scales := a.param("q"), a.copyOf(firstKeys), a.copyOf(firstScales)
		a.repeat(a.param("dim"), kvBlockLen, func() {
			a.byteProduct(queries, q, keys, next, tileLen, a.copyOf(fmt.Sprint("$", kvBlockLen)), func(t, offset int, dot vreg) {
				score, scale := scores.at(t*headRecordBytes+offset), a.apply(fcvtl, a.load(8, scales.at(offset/2)))
				a.store(neonBytes, a.op(fmla, a.load(neonBytes, score), dot, scale), score)
			})
			a.advance(kvScalesBytes, scales)
		})
		a.advance(neonStripeLen, firstKeys)
		a.advance(2*neonStripeLen, firstScales)
		a.advance(4*neonStripeLen, scores)
	})
}

func (a *neon) sumValueBlocks(queries int, next xreg) {
	out, block, scales, dim := a.param("dst"), a.param("values"), a.param("scales"), a.param("dim")
	a.line("ADD %s<<2, %s", dim, scales) // past those of the keys
	a.repeat(dim, kvBlockLen, func() {
		a.scope(func() {
			weights, from := a.param("scores"), a.copyOf(scales)
			a.repeat(a.param("count"), neonLanes, func() {
				scale := a.apply(fcvtl, a.load(8, from.at(0)))
				for t := range queries {
					a.store(neonBytes, a.apply(fmul, a.load(neonBytes, weights.at(t*headRecordBytes)), scale), weights.at(t*headRecordBytes+scaledWeights))
				}
				a.advance(neonBytes, weights)
				a.advance(neonBytes/2, from)
			})
		})
		for first := 0; first < kvBlockLen; first += neonStripeLen {
			a.scope(func() {
				scaled, values := a.param("scores"), a.copyOf(block)
				a.advance(scaledWeights, scaled)
				a.advance(first, values)
				a.byteProduct(queries, scaled, values, next, kvBlockLen, a.param("count"), func(t, offset int, sum vreg) {
					a.store(neonBytes, sum, out.at(t*headRecordBytes+partialOut+4*first+offset))
				})
			})
		}
		a.advance(kvBlockBytes, block)
		a.advance(kvScalesBytes, scales)
		a.advance(4*kvBlockLen, out)
	})
}
