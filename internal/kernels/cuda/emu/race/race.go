// Package race finds data races in one launch of a kernel.
//
// Two accesses race when they overlap, one of them writes, they are not both atomic, and neither happens before the
// other. Program order, block barriers, __syncwarp, and a fence on each side of a pair of atomics give that order.
// Running in the same warp does not, and neither does a shuffle or a vote.
//
// Blocks must run one after another. Memory remembers the last write to each byte, and two reads and two atomic
// updates from threads as far apart as possible. So a report is always a real race, while a race with a third reader
// may need another seed to show.
package race

import "math/bits"

// Kind is what an access does.
type Kind uint8

// The kinds of access.
const (
	Read        Kind = iota
	ReadOnly         // ld.global.nc, whose cache never learns of a write by the same kernel
	AtomicRead       // ld.relaxed, ld.acquire
	Write            // from here on, all write
	AtomicWrite      // st.relaxed, st.release
	Reduction        // red, which tells its thread nothing
	Update           // atom
)

func (k Kind) String() string {
	return [...]string{"read", "read-only load", "atomic read", "write", "atomic write", "reduction", "atomic update"}[k]
}

// Writes reports whether the access changes memory.
func (k Kind) Writes() bool { return k >= Write }

func (k Kind) atomic() bool { return k == AtomicRead || k > Write }

// Access is one thread's use of memory.
type Access struct {
	Block, Warp, Lane int
	PC                int
	Kind              Kind
}

// record remembers accesses by some lanes of a warp, made with no synchronization between them.
type record struct {
	time  uint32
	block uint32
	lanes uint32 // zero if the record is empty
	where uint32 // PC<<8 | Kind<<5 | warp
}

func (r *record) warp() int  { return int(r.where & 31) }
func (r *record) kind() Kind { return Kind(r.where >> 5 & 7) }

// distance is 0 for records of one warp, 1 within a block and 2 between blocks.
func distance(a, b *record) int {
	switch {
	case a.block != b.block:
		return 2
	case a.warp() != b.warp():
		return 1
	}
	return 0
}

// The histories that each piece of memory has.
const (
	writes = iota
	reads
	updates
	histories
)

const (
	pageShift = 9
	widest    = 4 // log2 of the largest access
)

// page holds the histories of 1<<pageShift bytes. Its cells are as wide as the narrowest access so far.
type page struct {
	number    uint64
	cellShift int
	cells     [histories][][2]record // each nil until needed
}

// shadow maps memory to its pages.
type shadow struct {
	pages  map[uint64]*page
	recent [64]*page
	chains map[uint64]*chain // by the address of an atomic variable
}

func newShadow() shadow { return shadow{pages: map[uint64]*page{}, chains: map[uint64]*chain{}} }

func (s *shadow) page(number uint64) *page {
	cached := &s.recent[number%uint64(len(s.recent))]
	if *cached == nil || (*cached).number != number {
		if *cached = s.pages[number]; *cached == nil {
			*cached = &page{number: number, cellShift: widest}
			s.pages[number] = *cached
		}
	}
	return *cached
}

// narrow splits the page's cells.
func (p *page) narrow(shift int) {
	for h, old := range p.cells {
		if old != nil {
			p.cells[h] = make([][2]record, 1<<(pageShift-shift))
			for i := range p.cells[h] {
				p.cells[h][i] = old[i>>(p.cellShift-shift)]
			}
		}
	}
	p.cellShift = shift
}

// Detector watches one launch.
type Detector struct {
	global, shared shadow
	now            uint32 // ticks at every synchronization
	block          uint32
	barrier        uint32   // when the running block last passed one
	common         []note   // what all of its threads know
	warps          [][]note // what some lanes of each warp know besides
	known          []note   // scratch
}

// New returns a detector for blocks of so many warps.
func New(warps int) *Detector {
	return &Detector{global: newShadow(), shared: newShadow(), warps: make([][]note, warps)}
}

// StartBlock ends the running block and starts another.
func (d *Detector) StartBlock(index int) {
	d.now++
	d.block, d.barrier, d.common = uint32(index), d.now, d.common[:0]
	for w := range d.warps {
		d.warps[w] = d.warps[w][:0]
	}
	clear(d.shared.chains)
	for _, p := range d.shared.pages {
		for _, cells := range p.cells {
			clear(cells)
		}
	}
}

func (d *Detector) shadow(shared bool) *shadow {
	if shared {
		return &d.shared
	}
	return &d.global
}

// Access records an aligned access of 1, 2, 4, 8 or 16 bytes by the running block. It returns an earlier access that
// races with it, if there is one.
func (d *Detector) Access(a Access, shared bool, address, size uint64) (other Access, found bool) {
	p := d.shadow(shared).page(address >> pageShift)
	if shift := bits.TrailingZeros64(size); shift < p.cellShift {
		p.narrow(shift)
	}
	own := reads
	if a.Kind == Write {
		own = writes
	} else if a.Kind.Writes() {
		own = updates
	}
	if p.cells[own] == nil {
		p.cells[own] = make([][2]record, 1<<(pageShift-p.cellShift))
	}
	this := record{d.now, d.block, 1 << a.Lane, uint32(a.PC<<8 | int(a.Kind)<<5 | a.Warp)}
	first := address % (1 << pageShift) >> p.cellShift
	for cell := first; cell < first+size>>p.cellShift; cell++ {
		for h := range p.cells {
			if p.cells[h] == nil || h == own && own != writes {
				continue
			}
			for i := range p.cells[h][cell] {
				r := &p.cells[h][cell][i]
				if r.lanes == 0 || a.Kind.atomic() && r.kind().atomic() {
					continue
				}
				lanes := r.lanes
				if a.Kind != ReadOnly {
					lanes = d.unordered(r, &this)
				}
				if lanes != 0 {
					return Access{int(r.block), r.warp(), bits.TrailingZeros32(lanes), int(r.where >> 8), r.kind()}, true
				}
			}
		}
		d.remember(&p.cells[own][cell], &this, own == writes)
	}
	return Access{}, false
}

// remember adds an access to a history. An access that happens before it can go: whatever races with that one from
// now on races with this one too.
func (d *Detector) remember(history *[2]record, this *record, replace bool) {
	first, second := &history[0], &history[1]
	alike := func(r *record) bool { return r.time == this.time && r.where&0xff == this.where&0xff }
	switch {
	case replace || first.lanes == 0:
		*first = *this
	case alike(first):
		first.lanes |= this.lanes
	case alike(second):
		second.lanes |= this.lanes
	case first.block == this.block && d.unordered(first, this) == 0:
		*first = *this
	case second.lanes == 0 || distance(first, this) >= distance(first, second):
		*second = *this
	}
}
