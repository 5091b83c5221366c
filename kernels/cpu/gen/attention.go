package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func init() {
	generators["attention"] = func() {
		var numbers []uint32
		for i := range avx512.lanes {
			numbers = append(numbers, math.Float32bits(float32(i)))
		}
		laneNumbers := table("laneNumbers", numbers...)
		for _, v := range []isa{avx2, avx512} {
			emitAttendTile(v, laneNumbers)
			emitAttendBlocks(v, laneNumbers)
		}
		emitFold()
	}
}

// The layout of the type partial in ../attention.go. A query and its scores have records as long as it is.
const (
	partialMax = 0
	partialSum = 32
	partialOut = 64

	headRecordBytes = partialOut + 4*512 // kernels.MaxHeadDim
)

const tileLen = 64 // kernels.TileLen

const (
	attendSignature = "func(dst, q, scores *float32, keys, values, next *uint16, queries, count, dim int, scale float32)"
	foldSignature   = "func(dst, next *float32, queries, dim int)"
)

// emitAttendTile emits ref.attendTile for up to a tile of queries at once, so that each key and value is widened once for
// all of them. Lanes are keys for the scores, and dimensions for the output. Fused multiply-adds set the speed, or memory
// if the queries are few, so the next tile is fetched meanwhile.
func emitAttendTile(v isa, laneNumbers Mem) {
	function("attendTile"+v.name, attendSignature)
	next := pointer("next")
	next.Index, next.Scale = param("dim"), 1 // from its keys to its values
	IMUL3Q(U32(2*tileLen), next.Index, next.Index)
	v.forQueries(func(queries int) {
		keyStep := GP64()
		MOVQ(U32(2*tileLen), keyStep)
		v.halfProduct(queries, pointer("scores"), "q", "keys", next, keyStep, "dim", "count")
	})
	v.softmax(laneNumbers)
	v.forQueries(func(queries int) {
		sumWeights(queries)
		valueStep := param("dim")
		ADDQ(valueStep, valueStep)
		v.halfProduct(queries, pointer("dst").Offset(partialOut), "scores", "values", next, valueStep, "count", "dim")
	})
	finish()
}

// forQueries emits a variant of the body for each number of queries, and a jump to the right one.
func (v isa) forQueries(body func(queries int)) {
	queries, done := param("queries"), label("done")
	for n := v.tile; n > 0; n-- {
		skip := label("fewer")
		CMPQ(queries, U8(n))
		JNE(LabelRef(skip))
		body(n)
		JMP(LabelRef(done))
		Label(skip)
	}
	Label(done)
}

// halfProduct emits y[t][j] = the sum over i < depth, in order, of x[t][i] * w[i][j], for j < width rounded up to two
// vectors. The rows of w are F16, wStep bytes apart. The strings name parameters.
// It prefetches as much as it reads, in two streams: at next, and at next's base alone.
func (v isa) halfProduct(queries int, y Mem, x, w string, next Mem, wStep reg.Register, depth, width string) {
	stripe := pointer(w)
	repeat(param(width), panels*v.lanes, func() {
		sums, a, halves := v.zeroGrid(queries), pointer(x), Mem{Base: clone(stripe.Base)}
		repeat(param(depth), 1, func() {
			PREFETCHT1(Mem{Base: next.Base})
			PREFETCHT1(next)
			v.addProducts(sums, perPanel(func(p int) reg.VecVirtual {
				r := v.vector()
				VCVTPH2PS(halves.Offset(p*v.bytes()/2), r)
				return r
			}), a, headRecordBytes)
			ADDQ(U8(v.bytes()/2), next.Base)
			ADDQ(wStep, halves.Base)
			ADDQ(U8(4), a.Base)
		})
		for t := range sums {
			for p, sum := range sums[t] {
				VMOVUPS(sum, y.Offset(t*headRecordBytes+p*v.bytes()))
			}
		}
		ADDQ(U32(v.bytes()), stripe.Base)
		ADDQ(U32(panels*v.bytes()), y.Base)
	})
}

// softmax scales each query's scores, notes their maximum, and replaces them by their weights.
func (v isa) softmax(laneNumbers Mem) {
	scores, dst, scale := pointer("scores"), pointer("dst"), v.floatParam("scale")
	eachStep := func(vectors int, body func(at Mem)) {
		at := Mem{Base: clone(scores.Base)}
		repeat(param("count"), vectors*v.lanes, func() {
			body(at)
			ADDQ(U32(vectors*v.bytes()), at.Base)
		})
	}
	count := v.vector()
	VMOVQ(param("count"), count.AsX())
	VCVTDQ2PS(v.broadcast(count.AsX()), count)
	lowest := v.load(v.float(float32(math.Inf(-1))))

	repeat(param("queries"), 1, func() {
		best, left := v.load(lowest), v.vector() // left counts the keys from each lane on
		VSUBPS(laneNumbers, count, left)
		eachStep(1, func(at Mem) {
			score := v.vector()
			VMULPS(at, scale, score)
			v.replaceIf(score, left, lessThan, v.float(1), lowest)
			VMOVUPS(score, at)
			VMAXPS(score, best, best)
			VSUBPS(v.float(float32(v.lanes)), left, left)
		})
		v.reduce(VMAXPS, best)
		VMOVSS(best.AsX(), dst.Offset(partialMax))
		together := make([]reg.VecVirtual, v.lanes/4) // as many as exp has registers for
		eachStep(len(together), func(at Mem) {
			for i := range together {
				together[i] = v.load(at.Offset(i * v.bytes()))
				VSUBPS(best, together[i], together[i])
			}
			for i, weight := range v.exp(together...) {
				VMOVUPS(weight, at.Offset(i*v.bytes()))
			}
		})
		ADDQ(U32(headRecordBytes), scores.Base)
		ADDQ(U32(headRecordBytes), dst.Base)
	})
}

// sumWeights adds up each query's weights in order. The queries go side by side, to hide the latency of addition.
func sumWeights(queries int) {
	sums, weights, dst := make([]reg.VecVirtual, queries), pointer("scores"), pointer("dst")
	for t := range sums {
		sums[t] = avx2.zero()
	}
	repeat(param("count"), 1, func() {
		for t, sum := range sums {
			VADDSS(weights.Offset(t*headRecordBytes), sum.AsX(), sum.AsX())
		}
		ADDQ(U8(4), weights.Base)
	})
	for t, sum := range sums {
		VMOVUPS(sum, dst.Offset(t*headRecordBytes+partialSum))
	}
}

func emitFold() {
	v := avx2
	function("fold", foldSignature, "fold merges each query's next partial into its first, as ref.fold does.")
	dst, next := pointer("dst"), pointer("next")
	repeat(param("queries"), 1, func() {
		keep, add, best := v.broadcast(dst.Offset(partialMax)), v.broadcast(next.Offset(partialMax)), v.vector()
		VMAXPS(keep, add, best)
		VMOVSS(best.AsX(), dst.Offset(partialMax))
		VSUBPS(best, keep, keep)
		VSUBPS(best, add, add)
		factors := v.exp(keep, add)
		keep, add = factors[0], factors[1]

		i, n := GP64(), param("dim")
		MOVQ(U32(partialSum), i) // the sum is a vector just before the output, and folds by the same rule
		ADDQ(U8(v.lanes), n)
		repeat(n, v.lanes, func() {
			r := v.vector()
			VMULPS(dst.Idx(i, 1), keep, r)
			VFMADD231PS(next.Idx(i, 1), add, r)
			VMOVUPS(r, dst.Idx(i, 1))
			ADDQ(U8(v.bytes()), i)
		})
		ADDQ(U32(headRecordBytes), dst.Base)
		ADDQ(U32(headRecordBytes), next.Base)
	})
	finish()
}
