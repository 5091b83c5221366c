package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// AVX2's tile is too small to hide the unpacking of weights, so a long prompt splits the template in two. One kernel runs it with no
// tokens, and writes out each vector that comes from the weights alone. The other reads those back in the same order, for each tile.
// No tile hides a codebook's lookups, so those types are split on every instruction set.

// A stage says where a kernel's weights come from.
type stage int

const (
	packed    stage = iota // the panels
	unpacking              // the panels, and they go to the stream
	unpacked               // the stream
)

const unpackSignature = "func(dst, w *byte, wPanel, cols int) int"

func emitUnpacking(v isa, f format) {
	TEXT("unpack"+f.name+v.name, 0, unpackSignature)
	Pragma("noescape")
	k := &kernel{isa: v, format: f, stage: unpacking, stream: pointer("dst"), xStride: param("cols")}
	k.x, k.y = Mem{Base: clone(k.xStride)}, k.stream // neither is used
	k.holdConstants()
	k.rows()
	SUBQ(param("dst"), k.stream.Base)
	Store(k.stream.Base, ReturnIndex(0))
	finish()
}

// emitUnpacked emits a matmul whose w is a stream. Its tile is full, unless the type has a codebook.
func emitUnpacked(v isa, f format) {
	TEXT("unpacked"+f.name+v.name, 0, matmulSignature)
	Pragma("noescape")
	k := newKernel(v, f)
	k.stage = unpacked
	if f.codebook != nil {
		k.chunkLen = superRecordLen // the stream repeats that soon
		k.anyTile()
	} else {
		k.x, k.tokens = pointer("x"), v.tile
		k.rows()
	}
	finish()
}

// derived returns a fresh register with a value that depends only on the weights.
func (k *kernel) derived(compute func() reg.VecVirtual) reg.VecVirtual {
	switch k.stage {
	case unpacking:
		r := compute()
		VMOVUPS(r, k.nextInStream())
		return r
	case unpacked:
		return k.load(k.nextInStream())
	}
	return compute()
}

// eachDerived is derived for each panel.
func (k *kernel) eachDerived(compute func(p int) reg.VecVirtual) [panels]reg.VecVirtual {
	return perPanel(func(p int) reg.VecVirtual { return k.derived(func() reg.VecVirtual { return compute(p) }) })
}

func (k *kernel) nextInStream() Mem {
	k.streamed += k.bytes()
	return k.stream.Offset(k.streamed - k.bytes())
}

// advanceStream moves past what has been used, as each turn of a loop must.
func (k *kernel) advanceStream() {
	if k.streamed > 0 {
		ADDQ(U32(k.streamed), k.stream.Base)
		k.streamed = 0
	}
}

// complementDot is signedDot with a cheaper instruction for the sign. It inverts the activation's bits where the weight is
// negative, which gives -a-1 in place of -a, and so starts each sum from the total of those weights' magnitudes.
func (k *kernel) complementDot(g group) grid {
	starts := [panels]Mem{k.nextInStream(), k.nextInStream()}
	sums, ones := make(grid, k.tokens), k.load(k.bits(wordOnes))
	for t := range sums {
		sums[t] = perPanel(func(p int) reg.VecVirtual { return k.load(starts[p]) })
	}
	var totals [panels]reg.VecVirtual
	if k.stage == unpacking {
		totals = k.zeroGrid(1)[0]
	}
	for i := 0; i < 32; i += 4 {
		k.prefetch(4)
		var magnitude, negative [panels]reg.VecVirtual
		for p := range panels {
			magnitude[p] = k.derived(func() reg.VecVirtual {
				negative[p] = k.weights(p, g.weight+i)
				r := k.vector()
				VPABSB(negative[p], r)
				return r
			})
			negative[p] = k.derived(func() reg.VecVirtual {
				VPCMPGTB(negative[p], k.zero(), negative[p])
				r := k.vector()
				VPMADDUBSW(negative[p], magnitude[p], r)
				VPMADDWD(ones, r, r)
				VPSUBD(r, totals[p], totals[p])
				return negative[p]
			})
		}
		for t := range sums {
			a := k.broadcast(k.record(t, g.first+i))
			for p, sum := range sums[t] {
				r := k.vector()
				VPXOR(negative[p], a, r)
				VPMADDUBSW(r, magnitude[p], r)
				VPMADDWD(ones, r, r)
				VPADDD(r, sum, sum)
			}
		}
	}
	for p := range panels {
		if k.stage == unpacking {
			VMOVUPS(totals[p], starts[p])
		}
	}
	return sums
}
