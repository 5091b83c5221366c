package cuda

import (
	"math/rand/v2"
	"unsafe"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/tuning"
)

// The sizes in constants.cu.
const (
	benchThreads        = 1024
	benchTileBytes      = 4 * vectorBytes * benchThreads
	shortCode, longCode = 8 * 128, 8 * 2048 // instructions
)

const (
	schedulers  = 4 // in a multiprocessor
	sectorBytes = 32
	nodeBytes   = 2 * lineBytes // of a chain, so that no load brings in another's line
	benchRounds = 9
)

// benchArgs mirrors Bench in constants.cu.
type benchArgs struct {
	memory, other, out driver.Ptr
	steps, tiles       int32
}

// A microbench times the kernels of constants.cu from the host. Each runs at two lengths, and the difference leaves out the
// launch and the wait. Its methods run inside a job, and their results mean nothing once the device has an error.
type microbench struct {
	be    *backend
	clock tuning.Clock

	out                  driver.Ptr
	warmChain, coldChain driver.Ptr
	small, large         tiles // the first fits in the L2 cache

	ghz, l2, dram float64 // as measured; the latencies are in cycles
	note          string  // on the latest result
}

type tiles struct {
	ptr   driver.Ptr
	count int
}

// length picks a size. A modelled clock needs no long run to drown its noise, and the emulator could not afford one.
func (m *microbench) length(modelled, wall int) int {
	if m.clock.Modelled {
		return modelled
	}
	return wall
}

func (m *microbench) nodes() int { return m.length(512, 4096) }

func (m *microbench) cycles(micros float64) float64 { return micros * 1e3 * m.ghz }

func (m *microbench) allocate() error {
	be := m.be
	free, _, err := be.driver.MemoryInfo()
	if err != nil {
		return err
	}
	alloc := func(bytes int) driver.Ptr {
		ptr, err := be.alloc(bytes)
		if be.check(err) {
			be.check(be.driver.Memset(ptr, 2, bytes, be.stream))
		}
		return ptr
	}
	newTiles := func(count int) tiles { return tiles{alloc(count * benchTileBytes), count} }
	m.out = alloc(8 * benchThreads)
	m.small = newTiles(max(1, be.card.l2Bytes/4/benchTileBytes))
	m.large = newTiles(m.length(4*be.card.multiprocessors, max(1, min(20*be.card.l2Bytes, int(free/2))/benchTileBytes)))
	m.warmChain, m.coldChain = m.chain(alloc(m.nodes()*nodeBytes)), m.chain(alloc(m.nodes()*nodeBytes))
	be.markCold(m.large.ptr)
	be.markCold(m.coldChain)
	return nil
}

// chain links the nodes at an address into one ring, in a random order. Each sector of a node's first line leads to the same
// sector of the next node.
func (m *microbench) chain(first driver.Ptr) driver.Ptr {
	order := rand.New(rand.NewPCG(1, 2)).Perm(m.nodes())
	words := make([]driver.Ptr, len(order)*nodeBytes/8)
	for i, node := range order {
		for at := 0; at < lineBytes; at += sectorBytes {
			words[(node*nodeBytes+at)/8] = first + driver.Ptr(order[(i+1)%len(order)]*nodeBytes+at)
		}
	}
	m.be.upload(first, bytesOf(words))
	return first
}

// step returns a launch that does not start early.
func (m *microbench) step(name string, blocks, threads, sharedBytes int, args benchArgs) step {
	k, err := m.be.kernel("constants", name, threads, sharedBytes)
	if !m.be.check(err) {
		return step{}
	}
	args.out = m.out
	return step{kernel: k, blocks: grid(blocks, 1, 1), params: bytesOf(unsafe.Slice(&args, 1))}.late()
}

func (m *microbench) stream(from tiles, blocks, steps int) step {
	return m.step("stream", blocks, benchThreads, 0, benchArgs{memory: from.ptr, steps: int32(steps), tiles: int32(from.count)})
}

// perStep returns the µs that each step adds, from n steps to four times as many.
func (m *microbench) perStep(n int, cold bool, launches func(n int) []step) float64 {
	return m.difference(benchRounds, cold, launches(n), launches(4*n)) / float64(3*n)
}

// difference returns the median of how many µs longer the second launches take than the first. If cold is set, each run
// finds the L2 cache full of other data. The model's does anyway.
func (m *microbench) difference(rounds int, cold bool, first, second []step) float64 {
	be, blocks := m.be, m.be.card.multiprocessors
	evict := []step{m.stream(m.large, blocks, ceilDiv(m.large.count, blocks))}
	if be.err != nil {
		return 0
	}
	passes := [2]*pass{{be: be, plan: &plan{steps: first}}, {be: be, plan: &plan{steps: second}}}
	var differences []float64
	for range m.length(1, 1+rounds) {
		var micros [2]float64
		for i, p := range passes {
			if cold && !m.clock.Modelled {
				be.launchAll(evict)
			}
			var err error
			micros[i], err = p.time(m.clock, 1)
			be.check(err)
		}
		differences = append(differences, micros[1]-micros[0])
	}
	return tuning.Median(differences[m.length(0, 1):]) // the first round loads the graphs and warms the cache
}
