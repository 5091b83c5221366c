package cuda

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
)

// gateArgs mirrors Gate in gate.cuh.
type gateArgs struct {
	product        productArgs
	gate, up, y    driver.Ptr
	yCols, outputs int32
	function       kernels.Function
}

// Gate implements [kernels.Operations]. It is one launch if the matrices have one type, as they nearly always do.
func (be *Backend) Gate(_ *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, gate, up kernels.Matrix, f kernels.Function) {
	in, g, u := be.allRows(x).normalized(norm), gate.(*matrix), up.(*matrix)
	args := gateArgs{gate: g.lines, y: address(y), yCols: int32(y.Cols()), outputs: int32(g.Rows()), function: f}
	matrices := 1
	if u.typ == g.typ {
		args.up, matrices = u.lines, 2
	} else {
		be.project(y, overwrite, in, up)
	}
	if be.useTiles(in, g) {
		be.gateTiles(y, in, g, u, f)
		return
	}
	var c call
	c, args.product = be.product("gate", in, g, matrices*g.panels(), matrices)
	add(be, c, &args)
}
