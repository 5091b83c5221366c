package main

import (
	"fmt"
	"math"
)

// These are the twins of attention.go.

func init() {
	neonGenerators["attention"] = func(a *neon) {
		a.function("attendTileNEON", attendSignature, a.attendTile)
		a.function("attendBlocksNEON", attendBlocksSignature, a.attendBlocks)
		a.function("fold", foldSignature, a.fold)
	}
}

func (a *neon) forQueries(queries xreg, body func(n int)) {
	for n := neonTile; n > 0; n-- {
		a.unless(queries, "NE", n, func() { body(n) })
	}
}

func (a *neon) attendTile() {
	queries := a.param("queries")
	next := a.param("next") // its values follow its keys, so the prefetches go on into them
	a.forQueries(queries, func(n int) {
		a.halfProduct(n, a.param("scores"), "q", "keys", next, a.copyOf(fmt.Sprint("$", tileLen)), "dim", "count")
	})
	a.scope(a.softmax)
	a.forQueries(queries, func(n int) {
		a.scope(func() { a.sumWeights(n) })
		out := a.param("dst")
		a.advance(partialOut, out)
		a.halfProduct(n, out, "scores", "values", next, a.param("dim"), "count", "dim")
	})
}

// halfProduct is like an isa's, in stripes of four vectors. The rows of w are wStep values apart.
func (a *neon) halfProduct(queries int, y xreg, x, w string, next, wStep xreg, depth, width string) {
	const vectors = 4
	stripe := a.param(w)
	a.repeat(a.param(width), vectors*neonLanes, func() {
		sums, from, halves := a.grid(queries, vectors, a.zero), a.param(x), a.copyOf(stripe)
		a.repeat(a.param(depth), 1, func() {
			a.line("PRFM %s, PLDL2KEEP", next.at(0))
			var row []vreg
			for i := range vectors {
				row = append(row, a.apply(fcvtl, a.load(8, halves.at(8*i))))
			}
			a.addProducts(sums, row, from, headRecordBytes)
			a.advance(8*vectors, next)
			a.line("ADD %s<<1, %s", wStep, halves)
		})
		for t := range sums {
			for i, sum := range sums[t] {
				a.store(neonBytes, sum, y.at(t*headRecordBytes+i*neonBytes))
			}
		}
		a.advance(8*vectors, stripe)
		a.advance(neonBytes*vectors, y)
	})
}

func (a *neon) softmax() {
	scores, dst, scale, exp := a.param("scores"), a.param("dst"), a.broadcast(a.argument("scale")), a.newExp()
	eachScore := func(change func(score vreg)) {
		a.scope(func() {
			at := a.copyOf(scores)
			a.repeat(a.param("count"), neonLanes, func() {
				score := a.load(neonBytes, at.at(0))
				change(score)
				a.store(neonBytes, score, at.at(0))
				a.advance(neonBytes, at)
			})
		})
	}
	lowest, count, laneNumbers := a.float(float32(math.Inf(-1))), a.vector(), a.zero()
	a.line("VDUP %s, V%d.S4", a.param("count"), count)
	for lane := 1; lane < neonLanes; lane++ {
		a.line("VMOV %s, V%d.S[%d]", a.copyOf(fmt.Sprint("$", lane)), laneNumbers, lane)
	}
	step := a.bits(neonLanes)

	a.repeat(a.param("queries"), 1, func() {
		best, key := a.move(a.vector(), lowest), a.move(a.vector(), laneNumbers)
		eachScore(func(score vreg) {
			visible := a.op(cmgt, a.vector(), count, key)
			a.apply(fmax, best, a.op(bit, a.move(a.vector(), lowest), a.apply(fmul, score, scale), visible))
			a.apply(iadd, key, step)
		})
		a.store(4, a.apply(dup, a.apply(fmaxv, best)), dst.at(partialMax))
		eachScore(func(score vreg) { exp(a.apply(fsub, score, best)) })
		a.advance(headRecordBytes, scores, dst)
	})
}

func (a *neon) sumWeights(queries int) {
	sums, weights, dst := several(queries, a.zero), a.param("scores"), a.param("dst")
	a.repeat(a.param("count"), 1, func() {
		for t, sum := range sums {
			a.apply(fadd, sum, a.load(4, weights.at(t*headRecordBytes)))
		}
		a.advance(4, weights)
	})
	for t, sum := range sums {
		a.store(neonBytes, sum, dst.at(t*headRecordBytes+partialSum))
	}
}

func (a *neon) fold() {
	dst, next, exp := a.param("dst"), a.param("next"), a.newExp()
	a.repeat(a.param("queries"), 1, func() {
		keep, add := a.broadcast(dst.at(partialMax)), a.broadcast(next.at(partialMax))
		best := a.op(fmax, a.vector(), keep, add)
		a.store(4, best, dst.at(partialMax))
		exp(a.apply(fsub, keep, best))
		exp(a.apply(fsub, add, best))

		to, from, n := a.copyOf(dst), a.copyOf(next), a.param("dim")
		a.advance((partialOut-partialSum)/4, n) // the sum lies just before the output, and folds by the same rule
		a.repeat(n, neonLanes, func() {
			r := a.apply(fmul, a.load(neonBytes, to.at(partialSum)), keep)
			a.store(neonBytes, a.op(fmla, r, a.load(neonBytes, from.at(partialSum)), add), to.at(partialSum))
			a.advance(neonBytes, to, from)
		})
		a.advance(headRecordBytes, dst, next)
	})
}
