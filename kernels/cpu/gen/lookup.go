package main

import (
	"sync"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// This is unpack.go for the types with a codebook. Each lane needs an entry of its own, so loading and inserting them sets the speed.

// lookups is the state of a kernel that reads a codebook.
type lookups struct {
	entries Mem                    // the codebook's first
	indices Mem                    // room for a chunk's
	signs   [panels]reg.VecVirtual // of the current 32 weights
	entry   [panels]reg.VecVirtual // with its signs, while its second four weights are still to come
}

func (k *kernel) holdCodebook() {
	k.entries = Mem{Base: GP64()}
	LEAQ(NewDataAddr(Symbol{Name: "·" + k.codebook.codes}, 0), k.entries.Base)
	if k.isa == avx2 {
		k.indices = alignedLocal(panels * k.chunkLen / k.codebook.entryLen * 2 * k.lanes)
	}
	_, mask := k.codebook.signBits(0)
	if k.codebook.signs != noSigns {
		k.masks[mask] = k.load(k.bits(mask))
	}
}

// storeIndices writes out a chunk's indices so that one scalar load fetches those of four lanes.
func (k *kernel) storeIndices() {
	if k.indices.Base == nil {
		return
	}
	c := k.codebook
	for i := range k.chunkLen / c.entryLen / 4 {
		for p := range panels {
			low := k.fill(p, u32, c.lowAt(i))
			VPSHUFB(transposed(), low, low)
			if c.high == nil {
				VMOVUPS(low, k.storedIndices(p, 4*i, 0))
				continue
			}
			high, first := k.assemble(p, c.high(i)), k.vector()
			VPSHUFB(transposed(), high, high)
			VPUNPCKLBW(high, low, first)
			VPUNPCKHBW(high, low, low)
			VMOVUPS(first, k.storedIndices(p, 4*i, 0))
			VMOVUPS(low, k.storedIndices(p, 4*i+2, 0))
		}
	}
}

// storedIndices is where the n'th indices of half of a panel's rows land, since shuffles work within each half of a vector.
func (k *kernel) storedIndices(p, n, half int) Mem {
	at := k.indices.Offset((n/4*panels+p)*2*k.bytes() + 16*half)
	if k.codebook.high == nil {
		return at.Offset(n % 4 * 4)
	}
	return at.Offset(n%4/2*k.bytes() + n%2*8)
}

// lookUp returns a register, not to be changed, with weights i to i+3 of the chunk, as indices into the format's table.
// A shuffle ignores a byte's high nibble while its top bit is clear, so nothing masks it.
func (k *kernel) lookUp(p, i int) reg.VecVirtual {
	c := k.codebook
	if i%c.entryLen != 0 {
		return shiftRight(k.entry[p], 4)
	}
	if i%32 == 0 {
		k.signs[p] = k.loadSigns(p, i/32)
	}
	entry := k.gather(p, i/c.entryLen)
	if c.delta != nil {
		VORPS(k.signs[p], entry, entry)
	} else if c.signs != noSigns {
		shift, mask := c.signBits(i)
		k.orMasked(entry, k.shifted(k.signs[p], shift), k.mask(mask))
	}
	k.entry[p] = entry
	return entry
}

func (k *kernel) loadSigns(p, g int) (signs reg.VecVirtual) {
	c := k.codebook
	if c.delta != nil {
		_, mask := c.signBits(0)
		signs = k.assemble(p, c.delta(g))
		VPMULLD(k.bits(mask), signs, signs)
	} else if c.signs != noSigns {
		signs = k.fill(p, u32, c.signsAt(g))
	}
	if c.signs == evenSigns { // the parity of all eight nibbles cancels what the top one holds
		parity := signs
		for _, distance := range []int{16, 8, 4} {
			r := k.shifted(parity, -distance)
			VXORPS(parity, r, r)
			parity = r
		}
		VANDPS(k.bits(0xf0000000), parity, parity)
		VXORPS(parity, signs, signs)
	}
	return signs
}

// gather returns the entry for each row's n'th index.
func (k *kernel) gather(p, n int) reg.VecVirtual {
	if k.isa == avx512 {
		index, entry, all := k.assemble(p, k.codebook.index(n)), k.zero(), K()
		KXNORW(reg.K0, reg.K0, all)
		VPGATHERDD(k.entries.Idx(index, 4), all, entry)
		return entry
	}
	// AVX2's own gather is microcoded on Zen, and on Intel's processors since Downfall.
	entry, upper := k.vector(), XMM()
	load, lowest, bits := MOVQ, func(x, index reg.GPVirtual) { MOVWLZX(x.As16(), index.As32()) }, U8(16)
	if k.codebook.high == nil {
		load, lowest, bits = MOVLQZX, func(x, index reg.GPVirtual) { MOVBLZX(x.As8(), index.As32()) }, 8
	}
	for half, four := range []Op{entry.AsX(), upper} {
		indices := GP64()
		load(k.storedIndices(p, n, half), indices)
		for lane := range 4 {
			index := indices
			if lane < 3 {
				index = GP64()
				lowest(indices, index)
				SHRQ(bits, indices)
			}
			switch at := k.entries.Idx(index, 4); {
			case lane > 0:
				VPINSRD(U8(lane), at, four, four)
			case half > 0:
				VMOVD(at, four)
			default:
				VPBROADCASTD(at, entry) // avo must see all of the register written
			}
		}
	}
	VINSERTI128(U8(1), upper, entry, entry)
	return entry
}

// shifted is shiftRight into a fresh register.
func (v isa) shifted(x reg.VecVirtual, count int) reg.VecVirtual {
	r := v.vector()
	if count > 0 {
		VPSRLD(U8(count), x, r)
	} else {
		VPSLLD(U8(-count), x, r)
	}
	return r
}

// addLookedUp is addScaled on AVX2 for the group that starts with the given weight. It sums as many weights at a time as fit in words.
func (k *kernel) addLookedUp(products runSums, first int) {
	var scales [panels]Op
	for p := range panels {
		if k.stage == unpacked {
			scales[p] = k.nextInStream()
			continue
		}
		scales[p] = k.derived(func() reg.VecVirtual {
			scale := k.assemble(p, k.scale(first/k.groupLen))
			VPSUBD(k.bits(uint32(k.scaleOffset)), scale, scale)
			VPSHUFB(evenWords(), scale, scale)
			return scale
		})
	}
	add := func(t int, sums [panels]reg.VecVirtual) {
		for p, sum := range sums {
			VPMADDWD(scales[p], sum, sum)
			k.addTo(products[t][p], sum)
		}
	}
	step := min(k.groupLen, 512/k.offset)
	for i := first; i < first+k.groupLen; i += step {
		if k.eights {
			k.dotOfEight(i, add)
			continue
		}
		for t, sums := range k.dot(k.groupAt(i, step)) {
			add(t, sums)
		}
	}
}

// dotOfEight is dot for IQ2, whose weights of up to 43 overflow a word after six. It hands over each token's sums at once, which leaves
// registers for the run's.
func (k *kernel) dotOfEight(i int, use func(t int, sums [panels]reg.VecVirtual)) {
	k.prefetch(8)
	var w [2][panels]reg.VecVirtual
	for half := range w {
		w[half] = k.eachDerived(func(p int) reg.VecVirtual { return k.weights(p, i+4*half) })
	}
	for t := range k.tokens {
		var sums [panels]reg.VecVirtual
		for half := range w {
			k.addByteProducts(&sums, w[half], k.record(t, i%superRecordLen+4*half))
		}
		start := k.broadcast(k.record(t, eightSums+i%superRecordLen/2))
		for _, sum := range sums {
			VPADDW(start, sum, sum)
		}
		use(t, sums)
	}
}

// Orders for shuffling each half of a vector.
var (
	evenWords  = shuffle("evenWords", 0x01000100, 0x05040504, 0x09080908, 0x0d0c0d0c)
	transposed = shuffle("transposed", 0x0c080400, 0x0d090501, 0x0e0a0602, 0x0f0b0703)
)

func shuffle(name string, order ...uint32) func() Mem {
	return sync.OnceValue(func() Mem { return table(name, append(order, order...)...) })
}
