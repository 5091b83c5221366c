package main

import "math/bits"

// This is matmul.go for NEON, over the same layouts with four lanes. SDOT takes four activations from any lane of a
// register, so one load serves 16 weights of both panels.

func init() {
	neonGenerators["matmul"] = func(a *neon) {
		for _, f := range formats {
			k := &neonKernel{neon: a, format: f}
			a.function("matmul"+f.name+"NEON", matmulSignature, k.emit)
		}
	}
	neonGenerators["lookup"] = func(a *neon) {
		for _, f := range codebookFormats {
			a.function("matmul"+f.name+"NEON", matmulSignature, (&neonKernel{neon: a, format: f}).emit)
			a.function("unpack"+f.name+"NEON", unpackSignature, (&neonKernel{neon: a, format: f, stage: unpacking}).emitUnpacking)
			f.chunkLen = superRecordLen
			a.function("unpacked"+f.name+"NEON", matmulSignature, (&neonKernel{neon: a, format: f, stage: unpacked}).emit)
		}
	}
}

// A neonKernel is the state of one matmul while it is emitted. Its fields are those of a kernel.
type neonKernel struct {
	*neon
	format
	tokens int

	stage    stage
	stream   xreg
	streamed int

	w                  [panels]xreg
	x, xStride, chunks xreg
	y, yPanel, yStride xreg
	constants          map[uint32]vreg
	values             vreg // the format's table
	neonLookups
}

// A neonGrid has one accumulator for each token and panel.
type neonGrid [][]vreg

func (a *neon) grid(tokens, width int, f func() vreg) neonGrid {
	return several(tokens, func() []vreg { return several(width, f) })
}

func (k *neonKernel) emit() {
	k.holdConstants()
	k.y, k.yPanel, k.yStride, k.xStride = k.param("y"), k.param("yPanel"), k.param("yStride"), k.integer()
	x, tokens := k.param("x"), k.param("tokens")
	k.line("MOVD $%d, %s", k.recordBytes(), k.xStride)
	k.line("MUL %s, %s", tokens, k.xStride)
	most := neonTile
	if k.codebook != nil && k.stage == packed {
		most = 1
	}
	for k.tokens = most; k.tokens > 0; k.tokens /= 2 {
		k.unless(tokens, "LT", k.tokens, func() {
			k.x = k.copyOf(x)
			k.rows()
			k.line("SUB $%d, %s", k.tokens, tokens)
			k.advance(k.tokens*k.recordBytes(), x)
			k.line("ADD %s<<%d, %s", k.yStride, bits.TrailingZeros(uint(k.tokens)), k.y)
		})
	}
}

func (k *neonKernel) rows() {
	if k.stage == unpacked {
		k.stream = k.param("w")
	} else {
		k.w = [panels]xreg{k.param("w"), k.param("wPanel")}
		k.line("ADD %s, %s", k.w[0], k.w[1])
	}
	k.chunks = k.integer()
	k.eachOutput(func(_, _ int, y string) { k.store(neonBytes, k.zero(), y) })
	cols := k.param("cols")
	k.repeat(cols, runLen, func() {
		k.line("MOVD $%d, %s", runLen, k.chunks)
		k.line("CMP %s, %s", k.chunks, cols)
		k.line("CSEL LT, %s, %[2]s, %[2]s", cols, k.chunks)
		k.run()
		k.prefetch(k.tailBytes)
		k.moveOn(k.tailBytes)
	})
}

// moveOn is a kernel's advance.
func (k *neonKernel) moveOn(bytes int) {
	if k.streamed > 0 {
		k.advance(k.streamed, k.stream)
		k.streamed = 0
	}
	if k.stage != unpacked {
		k.advance(bytes*neonLanes, k.w[:]...)
	}
}

// prefetch fetches ahead of n bytes of each row.
func (k *neonKernel) prefetch(bytes int) {
	for _, w := range k.w {
		for line := 0; line < bytes*neonLanes && k.stage != unpacked; line += lineBytes {
			k.line("PRFM %s, PLDL1KEEP", w.at(prefetchBytes+line))
		}
	}
}

func (k *neonKernel) eachChunk(body func()) {
	k.repeat(k.chunks, k.chunkLen, func() {
		k.prefetch(k.chunkBytes)
		body()
		k.moveOn(k.chunkBytes)
	})
}

func (k *neonKernel) field(p, offset int) string  { return k.w[p].at(offset * neonLanes) }
func (k *neonKernel) record(t, offset int) string { return k.x.at(t*k.recordBytes() + offset) }
func (k *neonKernel) nextRecord()                 { k.line("ADD %s, %s", k.xStride, k.x) }
func (k *neonKernel) previousRecord()             { k.line("SUB %s, %s", k.xStride, k.x) }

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

// addProducts adds to each token's sums the weights w times its float. The tokens' floats are stride bytes apart.
func (a *neon) addProducts(sums neonGrid, w []vreg, x xreg, stride int) {
	for t := range sums {
		value := a.load(4, x.at(t*stride))
		for i, sum := range sums[t] {
			a.op(fmlaLane.lane(0), sum, w[i], value)
		}
	}
	a.advance(4, x)
}
