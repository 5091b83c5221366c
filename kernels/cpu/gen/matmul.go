package main

import (
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// This is the template of every matmul. A panel is as many rows of weights as a vector has lanes, interleaved so
// that a lane owns one output and nothing is ever summed across lanes. A kernel multiplies two panels by a tile of tokens:
// each weight is unpacked once for the tile, and the two panels give memory two streams to fetch.
// With one token, memory bandwidth sets the speed; with a full tile, the multipliers do.

func init() {
	generators["matmul"] = func() {
		for _, v := range []isa{avx2, avx512} {
			for _, f := range formats {
				emitProduct(v, f)
				if v == avx2 && f.quad != nil {
					emitUnpacking(v, f)
					emitUnpacked(v, f)
				}
			}
		}
	}
	generators["lookup"] = func() {
		for _, v := range []isa{avx2, avx512} {
			for _, f := range codebookFormats {
				f.eights = v == avx2 && f.offset == eightOffset
				emitProduct(v, f)
				emitUnpacking(v, f)
				emitUnpacked(v, f)
			}
		}
	}
}

const (
	panels        = 2
	runLen        = 256  // kernels.RunLen
	lineBytes     = 64   // in a cache line
	prefetchBytes = 2048 // how far ahead of its loads a panel is fetched
)

const matmulSignature = "func(y *float32, yPanel, yStride int, w *byte, wPanel int, x *byte, tokens, cols int)"

// A kernel is the state of one matmul while it is emitted.
type kernel struct {
	isa
	format
	tokens int

	stage    stage
	stream   Mem
	streamed int // bytes of it, since it last advanced

	w       [panels]Mem  // the current chunk of each panel
	x       Mem          // the current record of the first token; the other tokens' follow it
	xStride reg.Register // from a record to the same token's next
	chunks  reg.Register // left in this run

	y               Mem
	yPanel, yStride reg.Register // from an output to the other panel's, and to the next token's

	scratch    Mem                       // aligned room for a grid
	masks      map[uint32]Op             // those that are in registers
	values     Mem                       // the format's table
	heldValues reg.VecVirtual            // the same, if it is in a register; or BF16's shuffle
	loaded     map[[2]int]reg.VecVirtual // fields of the chunk that are in registers, by panel and offset
	fetched    int                       // weights of the chunk for which prefetches have been emitted
	lookups
}

// A grid has one accumulator for each token and panel.
type grid [][panels]reg.VecVirtual

// newKernel starts a function that has the signature of a matmul.
func newKernel(v isa, f format) *kernel {
	k := &kernel{isa: v, format: f, y: pointer("y"), yPanel: param("yPanel"), yStride: param("yStride"), xStride: GP64()}
	IMUL3Q(U32(f.recordBytes()), param("tokens"), k.xStride)
	if v == avx2 {
		k.scratch = alignedLocal(v.tile * panels * v.bytes())
	}
	return k
}

// alignedLocal returns room on the stack for AVX2's vectors.
func alignedLocal(bytes int) Mem {
	m, align := Mem{Base: GP64()}, avx2.bytes()
	LEAQ(AllocLocal(bytes+align).Offset(align-1), m.Base)
	ANDQ(I8(-align), m.Base)
	return m
}

func emitProduct(v isa, f format) {
	TEXT("matmul"+f.name+v.name, 0, matmulSignature)
	Pragma("noescape")
	k := newKernel(v, f)
	k.holdConstants()
	if f.codebook != nil { // more tokens are unpacked first
		k.x, k.tokens = pointer("x"), 1
		k.rows()
	} else {
		k.anyTile()
	}
	finish()
}

// anyTile emits the product with as many tokens as the caller has.
func (k *kernel) anyTile() {
	x, tokens := pointer("x"), param("tokens")
	// A few tokens, as in a draft, take one pass over the weights. Five take two.
	for _, k.tokens = range slices.Compact([]int{k.tile, 4, 3, 2, 1}) {
		skip := label("fewer")
		CMPQ(tokens, U8(k.tokens))
		JL(LabelRef(skip))
		SUBQ(U8(k.tokens), tokens)
		k.x = Mem{Base: clone(x.Base)}
		k.rows()
		ADDQ(U32(k.tokens*k.recordBytes()), x.Base)
		step := GP64()
		IMUL3Q(U32(k.tokens), k.yStride, step)
		ADDQ(step, k.y.Base)
		Label(skip)
	}
}

// rows emits the product of the panels' whole length with k.tokens tokens.
func (k *kernel) rows() {
	if k.stage == unpacked {
		k.stream = pointer("w")
	} else {
		k.w = [panels]Mem{pointer("w"), pointer("wPanel")}
		ADDQ(k.w[0].Base, k.w[1].Base)
	}
	zero := k.zero()
	k.eachOutput(func(_, _ int, y Mem) { VMOVUPS(zero, y) })

	cols := param("cols")
	repeat(cols, runLen, func() {
		k.chunks = GP64()
		MOVQ(U32(runLen), k.chunks)
		CMPQ(cols, k.chunks)
		CMOVQLT(cols, k.chunks)
		k.run()
		k.prefetchLines(0, k.tailBytes*k.lanes) // even one line in a hundred that is left out stalls the stream
		k.advance(k.tailBytes)
	})
}

// eachChunk emits the loop over the chunks of a run.
func (k *kernel) eachChunk(body func()) {
	repeat(k.chunks, k.chunkLen, func() {
		k.fetched, k.loaded = 0, map[[2]int]reg.VecVirtual{}
		k.storeIndices()
		body()
		k.advance(k.chunkBytes)
	})
	k.loaded = nil
}

// prefetch goes with each n weights of the chunk. Spread out like this, the requests never overflow the core's queue.
func (k *kernel) prefetch(n int) {
	bytes := func() int { return k.fetched * k.chunkBytes * k.lanes / k.chunkLen }
	first := bytes()
	k.fetched += n
	k.prefetchLines(first, bytes())
}

// prefetchLines fetches ahead of each multiple of a line's size from first to end-1.
func (k *kernel) prefetchLines(first, end int) {
	for at := (first + lineBytes - 1) &^ (lineBytes - 1); at < end && k.stage != unpacked; at += lineBytes {
		for _, w := range k.w {
			PREFETCHT0(w.Offset(prefetchBytes + at))
		}
	}
}

// advance moves on by n bytes of each row.
func (k *kernel) advance(bytes int) {
	k.advanceStream()
	for _, w := range k.w {
		if bytes > 0 && k.stage != unpacked {
			ADDQ(U32(bytes*k.lanes), w.Base)
		}
	}
}

// field is the vector of a panel that holds, for each row, the field at this offset in the chunk.
func (k *kernel) field(p, offset int) Mem { return k.w[p].Offset(offset * k.lanes) }

// smallTile reports whether there are registers to spare, and too few multiplies to hide loads behind.
func (k *kernel) smallTile() bool { return k.isa == avx512 && k.tokens <= 2 }

// record is a field in a token's current record.
func (k *kernel) record(t, offset int) Mem { return k.x.Offset(t*k.recordBytes() + offset) }

func (k *kernel) nextRecord() { ADDQ(k.xStride, k.x.Base) }

// runSums are the sums of a run, which change once for each group of weights. AVX2 seldom has registers left for them.
type runSums [][panels]Op

func (k *kernel) zeroRunSums() runSums {
	sums := make(runSums, k.tokens)
	for t := range sums {
		for p := range panels {
			sums[t][p] = k.zero()
			if k.isa == avx2 && !k.eights && (k.codebook == nil || k.tokens > 2) {
				slot := k.scratch.Offset((t*panels + p) * k.bytes())
				VMOVUPS(sums[t][p], slot)
				sums[t][p] = slot
			}
		}
	}
	return sums
}

// addTo adds x to a run's sum, and may change x.
func (k *kernel) addTo(sum Op, x reg.VecVirtual) {
	if IsRegister(sum) {
		VPADDD(x, sum, sum)
		return
	}
	VPADDD(sum, x, x)
	VMOVUPS(x, sum)
}

// addProductTo adds x times y to a run's sum in one rounding, and may change x.
func (k *kernel) addProductTo(sum Op, x, y reg.VecVirtual) {
	if IsRegister(sum) {
		VFMADD231PS(x, y, sum)
		return
	}
	VFMADD213PS(sum, y, x)
	VMOVUPS(x, sum)
}

// update changes a run's sum by an instruction that works on a register.
func (k *kernel) update(sum Op, change func(r Op)) {
	if IsRegister(sum) {
		change(sum)
		return
	}
	r := k.load(sum)
	change(r)
	VMOVUPS(r, sum)
}

func (k *kernel) eachOutput(body func(t, p int, y Mem)) {
	y := Mem{Base: clone(k.y.Base)}
	for t := range k.tokens {
		if t > 0 {
			ADDQ(k.yStride, y.Base)
		}
		body(t, 0, y)
		body(t, 1, y.Idx(k.yPanel, 1))
	}
}

// addRun adds a run's partial sums to the outputs.
func (k *kernel) addRun(partial func(t, p int) reg.VecVirtual) {
	k.eachOutput(func(t, p int, y Mem) {
		sum := partial(t, p)
		VADDPS(y, sum, sum)
		VMOVUPS(sum, y)
	})
}

// perPanel evaluates f for each panel.
func perPanel(f func(p int) reg.VecVirtual) [panels]reg.VecVirtual {
	return [panels]reg.VecVirtual{f(0), f(1)}
}

func (v isa) zeroGrid(tokens int) grid {
	g := make(grid, tokens)
	for t := range g {
		g[t] = perPanel(func(int) reg.VecVirtual { return v.zero() })
	}
	return g
}

// addProducts adds to each token's sums the weights w times its float. The tokens' floats are stride bytes apart.
func (v isa) addProducts(sums grid, w [panels]reg.VecVirtual, x Mem, stride int) {
	for t := range sums {
		a, fma := Op(x.Offset(t*stride)), VFMADD231PS_BCST
		if v == avx2 {
			a, fma = v.broadcast(a), VFMADD231PS
		}
		for p := range panels {
			fma(a, w[p], sums[t][p])
		}
	}
}
