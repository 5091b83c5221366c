package cuda

import (
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

// The sizes in gemv.cuh.
const (
	gemvThreads = kernels.NormLanes
	teams       = gemvThreads / panelRows
	unitBytes   = 4 * panelRows // the partial sums of one run of one panel, for one row
)

// partialsBytes is a block's share of shared memory, unless its fewest panels need more.
func (c card) partialsBytes() int {
	if c.turing {
		return 12 << 10
	}
	return 32 << 10
}

// How matmuls are split.
var (
	gemvBlocksPerSM = tunable("product-blocks-per-sm", 2, 1, 2, 3, 4)
	maxTileRows     = tunable("product-tile-rows", 16, 4, 8, 16)
	maxBlockUnits   = tunable("product-block-units", 256, 64, 256, 1024)
	maxOwnInputKB   = tunable("product-own-input-kb", 40, 0, 8, 40) // a wider row is left to quantize.cu
)

// gemvArgs mirrors Gemv in gemv.cuh.
type gemvArgs struct {
	input               inputArgs
	activations         driver.Ptr
	geometry            geometry
	panels, blockPanels int32
	tiles, tileRows     int32
}

// gemv chooses the kernel of an operation, and splits its work, for n panels of m's type and width.
// A block gets a multiple of together panels.
func (be *backend) gemv(operation string, in *input, m *matrix, panels, together int) (call, gemvArgs) {
	tileRows := be.tileRows(in.rows, m, together)
	tiles := ceilDiv(in.rows, tileRows)
	c, args := be.splitGemv(operation, in, m, panels, together, tileRows, tiles)
	c.blocks.X, args.tiles = c.blocks.X*uint32(tiles), int32(tiles)
	return c, args
}

// tileRows is how many of n rows a block takes.
func (be *backend) tileRows(rows int, m *matrix, together int) int {
	fewestBytes := together * int(m.geometry.runs) * unitBytes
	return max(1, min(rows, be.tuned(maxTileRows), (be.card.maxSharedBytes-codebookBytes(m.Type()))/fewestBytes))
}

// splitGemv returns the launch for one tile, given how many share the GPU.
func (be *backend) splitGemv(operation string, in *input, m *matrix, panels, together, tileRows, tiles int) (call, gemvArgs) {
	runs, form := int(m.geometry.runs), layouts[m.Type()].activations
	blockPanels := be.blockPanels(panels, runs, together, tileRows, tiles)
	c := call{
		module: m.module(operation), blocks: grid(ceilDiv(panels, blockPanels), 1, 1),
		threads: gemvThreads, sharedBytes: tileRows * blockPanels * runs * unitBytes,
	}
	args := gemvArgs{
		input: in.inputArgs, geometry: m.geometry,
		panels: int32(panels), blockPanels: int32(blockPanels), tiles: 1, tileRows: int32(tileRows),
	}
	if in.rows == 1 && !in.byPlace && be.ownsInput(m, 1) {
		c.name, c.sharedBytes = operation+"_row", c.sharedBytes+runs*form.runBytes
	} else {
		c.name, args.activations = operation+"_tile", be.quantize(in, form)
	}
	return c, args
}

// blockPanels aims at one wave of blocks, so that few repeat the work on the input, but gives at least half of the teams a unit.
func (be *backend) blockPanels(panels, runs, together, tileRows, tiles int) int {
	n := max(ceilDiv(panels*tiles, be.tuned(gemvBlocksPerSM)*be.card.multiprocessors), teams/2/runs)
	n = min(n, panels, min(be.tuned(maxBlockUnits), be.card.partialsBytes()/unitBytes/tileRows)/runs)
	return together * max(1, ceilDiv(n, together))
}

// ownsInput reports whether a block has room to quantize rows of m's width for itself.
func (be *backend) ownsInput(m *matrix, rows int) bool {
	return rows*int(m.geometry.runs)*layouts[m.Type()].activations.runBytes <= be.tuned(maxOwnInputKB)<<10
}
