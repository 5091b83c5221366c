package cuda

import (
	"slices"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/tensor"
)

// The sizes in mmq.cuh and mmq_run.cuh.
const (
	warpSize       = 32
	maxTiledWarps  = 8
	maxStages      = 4
	stagedRowBytes = 19 * vectorBytes
)

// A tileShape is one of the kernels of mmq.cuh.
type tileShape struct {
	module, kernel string
	rows, rowWarps int
	warpPanels     int // a tile has this many for each warp of a crew
}

var (
	thin   = tileShape{"mmq", "mmq_thin", 8, 1, 2}
	narrow = tileShape{"mmq", "mmq_narrow", 16, 1, 2}
	wide   = tileShape{"mmq", "mmq_wide", 64, 2, 2}
	large  = tileShape{"mmq_large", "mmq_large", 64, 1, 4}
	ragged = tileShape{"moe_mmq", "moe_mmq", 64, 1, 2}
)

// largeTypes are those of mmq_large.cu.
var largeTypes = []tensor.Type{tensor.Q8_0, tensor.Q4_0, tensor.Q4_K, tensor.Q5_K, tensor.Q6_K}

// How a matmul is split. A fill is in blocks for every 100 multiprocessors.
var (
	minWideRows  = tunable("tiled-wide-rows", 33, 17, 33, 65, 129)
	minWideFill  = tunable("tiled-wide-fill", 60, 0, 30, 60, 90)       // a smaller matrix takes narrow tiles
	largePatches = tunable("tiled-large-patches", 1, 0, 1)             // in a wide tile, where the type and the GPU allow
	narrowFill   = tunable("tiled-narrow-fill", 90, 0, 45, 90, 180)    // narrow tiles shrink until they reach it
	tiledStages  = tunable("tiled-stages", maxStages, 2, 3, maxStages) // the most; shared memory may allow fewer
)

// weightBytes is the shared memory that a type of weight takes.
type weightBytes struct {
	panelBytes    int // of one run
	codebookBytes int // which is static
}

// A tiling is how one matmul is split among blocks and warps. It changes no bit of the result.
type tiling struct {
	tileShape
	crewWarps, stepRuns, stages int

	batchRows, panels int // of the whole matmul
	weightBytes
}

func (t tiling) blockPanels() int { return t.crewWarps * t.warpPanels }
func (t tiling) threads() int     { return t.crewWarps * t.stepRuns * warpSize }

func (t tiling) grid() driver.Dim {
	return grid(ceilDiv(t.batchRows, t.rows), ceilDiv(t.panels, t.blockPanels()), 1)
}

func (t tiling) call(m *matrix) call {
	module := t.module
	if isHalf(m.Type()) {
		module = "approx_matmul"
	}
	return call{m.module(module), t.kernel, t.grid(), t.threads(), t.sharedBytes()}
}

func (t tiling) blocks() int { return int(t.grid().X * t.grid().Y) }

// sharedBytes is room for the stages and the later runs' partial sums. The tile's results then reuse the stages.
func (t tiling) sharedBytes() int {
	panels := t.blockPanels()
	run, partials := t.rows*stagedRowBytes+panels*t.panelBytes, 4*t.rows*panels*panelRows
	return t.stages*t.stepRuns*run + (t.stepRuns-1)*partials
}

func (t tiling) allSharedBytes() int { return t.sharedBytes() + t.codebookBytes }

// chooseTiling takes the largest tiles that fill the GPU, because they read the least from its L2 cache.
func (be *backend) chooseTiling(rows, panels, runs int, bytes weightBytes) tiling {
	t := tiling{wide, maxTiledWarps, 1, 2, rows, panels, bytes}
	fills := func(fill Tunable) bool { return 100*t.blocks() >= be.tuned(fill)*be.card.multiprocessors }

	// What narrow tiles gain on a small matrix comes from splitting its runs, so two runs are too few for them.
	if rows < be.tuned(minWideRows) || !fills(minWideFill) && runs > 2 {
		t.tileShape = narrow
		if rows <= thin.rows {
			t.tileShape = thin
		}
		for t.crewWarps > 1 && !fills(narrowFill) {
			t.crewWarps /= 2
		}
		t.stepRuns = min(runs, maxTiledWarps/t.crewWarps)
	}
	return be.fit(t)
}

// fitsTwice reports whether a multiprocessor has the shared memory for two blocks of two stages.
func (be *backend) fitsTwice(t tiling) bool {
	t.stages = 2
	return t.allSharedBytes() <= be.halfOfShared()
}

func (be *backend) halfOfShared() int {
	const reservedBytes = 1 << 10 // by the driver, for each block
	return (be.card.maxSharedBytes - reservedBytes) / 2
}

// fit shrinks a tiling until two stages fit in shared memory, and then adds stages.
func (be *backend) fit(t tiling) tiling {
	for t.allSharedBytes() > be.card.maxSharedBytes {
		if t.stepRuns > 1 {
			t.stepRuns--
		} else {
			t.crewWarps -= t.rowWarps
		}
	}

	// More stages hide more latency, but not if they keep a second block off the multiprocessor.
	room := be.card.maxSharedBytes
	if t.blocks() > be.card.multiprocessors && be.fitsTwice(t) {
		room = be.halfOfShared()
	}
	for t.stages = be.tuned(tiledStages); t.allSharedBytes() > room; {
		t.stages--
	}
	return t
}

func (be *backend) tilingFor(in *input, m *matrix, panels int) tiling {
	_, g, bytes := onTiles(m)
	t := be.chooseTiling(in.rows, panels, int(g.runs), bytes)
	if t.tileShape == wide && slices.Contains(largeTypes, m.Type()) && be.fitsTwice(t) && be.tuned(largePatches) == 1 {
		t.tileShape, t.crewWarps = large, t.crewWarps/2
	}
	return t
}
