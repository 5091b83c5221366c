package cuda

import (
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

// With fewer rows in a batch, few experts have more than one, and dp4a keeps up with their weights.
var minTiledExpertRows = tunable("tiled-expert-rows", 8, 4, 8, 16, 32)

// moeMMQArgs mirrors MoEMMQ in moe_mmq.cuh.
type moeMMQArgs struct {
	mmq          mmqArgs
	tiles, picks driver.Ptr
	gating       gatingArgs
	expertLines  int32
}

func (be *backend) useExpertTiles(e *kernels.Experts) bool {
	if be.plan.rows*e.Used < fewestTiledRows(e.Gate.Type())*e.Count { // the mean rows of an expert
		return false
	}
	return be.plan.rows >= be.tuned(minTiledExpertRows) && be.tiled(e.Gate.Type()) && be.tiled(e.Up.Type()) && be.tiled(e.Down.Type())
}

// expertTiles is the experts' matmuls on tensor cores. A row of the batch is quantized once, for all that it has chosen.
func (be *backend) expertTiles(in, hidden *input, r *routeArgs, e *kernels.Experts) {
	multiply := func(in *input, picks driver.Ptr, g group) {
		g.panels, g.parts[0].rows = g.panels/e.Count, g.parts[0].rows/int32(e.Count)
		_, _, bytes := onTiles(g.first)
		t := be.fit(tiling{ragged, maxTiledWarps, 1, 2, int(r.tileCount) * ragged.rows, g.panels, bytes})
		args := &moeMMQArgs{be.mmqArgs(in, g, t), r.tiles, picks, gatingOf(e), expertLines(g.first, e)}
		add(be, t.call(g.first), args)
		be.reading(reads{other: min(int(r.tileCount), e.Count) * len(g.weights) * int(args.expertLines) * lineBytes})
	}
	if e.Gate.Type() != e.Up.Type() {
		multiply(in, r.picks, groupsOf(e.Hidden, overwrite, []kernels.Matrix{e.Up})[0])
	}
	multiply(in, r.picks, gluGroup(e.Hidden, e.Gate.(*matrix), e.Up.(*matrix), e.Activation))
	multiply(hidden, 0, groupsOf(e.Out, overwrite, []kernels.Matrix{e.Down})[0])
}
