package cuda

import (
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// With fewer rows, a matmul is left to dp4a.
var minTiledRows = tunable("tiled-min-rows", 2, 2, 3, 5, 9, 17)

// mmqArgs mirrors MMQ in mmq.cuh.
type mmqArgs struct {
	activations, count, y       driver.Ptr
	parts                       [3]partArgs
	geometry                    geometry
	panels, yCols, finish       int32
	activation                  kernels.Activation
	crewWarps, stepRuns, stages int32
	epilogue                    epilogueArgs
	prefetch                    prefetchArgs
}

// What mmq.cuh may do with its result, besides overwrite and accumulate.
const (
	gateOnto = accumulate + 1 + iota
	gatePairs
)

// isHalf reports whether a type has kernels in approx_matmul.cu.
func isHalf(t tensor.Type) bool { return t == tensor.F16 || t == tensor.BF16 }

// inexact reports whether the plan may use float tensor cores.
func (be *backend) inexact() bool { return be.options.FloatTensorCores && !be.plan.draft }

// tiled reports whether tensor cores may multiply by a type.
func (be *backend) tiled(t tensor.Type) bool {
	return t.Quantized() || isHalf(t) && be.inexact() && (t != tensor.BF16 || !be.card.turing)
}

// useTiles reports whether tensor cores multiply an input by a matrix.
func (be *backend) useTiles(in *input, m *matrix) bool {
	return in.rows >= max(be.tuned(minTiledRows), fewestTiledRows(m.Type())) && be.tiled(m.Type())
}

// fewestTiledRows keeps two rows of a codebook type on dp4a. A tensor core's lanes spend three times as many instructions on a lookup.
func fewestTiledRows(t tensor.Type) int {
	if codebookBytes(t) > 0 {
		return 3
	}
	return 0
}

// gluGroup is GLU for tensor cores. If up has another type than gate, y must already hold its product.
func gluGroup(y kernels.Buffer, gate, up *matrix, f kernels.Activation) group {
	g := groupsOf(y, gateOnto, []kernels.Matrix{gate})[0]
	if up.Type() == gate.Type() {
		g.add, g.parts[1].lines, g.panels, g.weights = gatePairs, up.lines, 2*g.panels, append(g.weights, up)
	}
	g.activation = f
	return g
}

// matmulTiles multiplies by a group of matrices on tensor cores.
func (be *backend) matmulTiles(in *input, g group) *mmqArgs {
	t := be.tilingFor(in, g.first, g.panels)
	args := be.mmqArgs(in, g, t)
	add(be, t.call(g.first).spread(be.card), &args)
	be.reading(reads{weights: g.weights, prefetch: &args.prefetch})
	return &args
}

// onTiles returns a matrix's form of activations and its geometry, and what its weights take of shared memory.
func onTiles(m *matrix) (form activations, g geometry, bytes weightBytes) {
	form, g = layouts[m.Type()].activations, m.geometry
	bytes = weightBytes{panelRows * m.Type().Bytes(kernels.RunLen), codebookBytes(m.Type())}
	if isHalf(m.Type()) { // its runs are half as long
		form = activations{m.module("approx_matmul"), "quantize_halves", 2 * (kernels.RunLen + 32)}
		g.runs, bytes.panelBytes = 2*g.runs, bytes.panelBytes/2
	}
	return form, g, bytes
}

func (be *backend) mmqArgs(in *input, g group, t tiling) mmqArgs {
	form, geometry, _ := onTiles(g.first)
	return mmqArgs{
		activations: be.quantize(in, form), count: in.count, y: g.y, parts: g.parts, geometry: geometry,
		panels: int32(g.panels), yCols: g.yCols, finish: g.add, activation: g.activation,
		crewWarps: int32(t.crewWarps), stepRuns: int32(t.stepRuns), stages: int32(t.stages),
	}
}
