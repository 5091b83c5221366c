package cuda

import (
	"math"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
)

// projectArgs mirrors Project in project.cuh.
type projectArgs struct {
	product    productArgs
	parts      [3]partArgs
	y          driver.Ptr
	yCols, add int32
}

type partArgs struct {
	lines                         driver.Ptr
	firstPanel, firstOutput, rows int32
}

// What project does with its result.
const (
	overwrite = iota
	accumulate
)

// Project implements [kernels.Operations].
func (be *Backend) Project(_ *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, w []kernels.Matrix) {
	be.project(y, overwrite, be.allRows(x).normalized(norm), w...)
}

// ProjectAdd implements [kernels.Operations].
func (be *Backend) ProjectAdd(_ *kernels.Batch, y, x kernels.Buffer, w kernels.Matrix) {
	be.project(y, accumulate, be.allRows(x), w)
}

// Logits implements [kernels.Operations].
func (be *Backend) Logits(_ *kernels.Batch, logits, x kernels.Buffer, norm kernels.Norm, w kernels.Matrix) {
	be.project(logits, overwrite, be.outputRows(x).normalized(norm), w)
}

// A group is neighbouring matrices of one type, which share a launch.
type group struct {
	projectArgs
	first    *matrix
	panels   int
	function kernels.Function // of a gate
}

func groupsOf(y kernels.Buffer, mode int32, stack []kernels.Matrix) (groups []group) {
	for outputs := 0; len(stack) > 0; {
		g := group{projectArgs: projectArgs{y: address(y), yCols: int32(y.Cols()), add: mode}, first: stack[0].(*matrix)}
		for i := range g.parts {
			if len(stack) == 0 || stack[0].(*matrix).typ != g.first.typ {
				g.parts[i].firstPanel = math.MaxInt32
				continue
			}
			m := stack[0].(*matrix)
			g.parts[i] = partArgs{m.lines, int32(g.panels), int32(outputs), int32(m.Rows())}
			stack, g.panels, outputs = stack[1:], g.panels+m.panels(), outputs+m.Rows()
		}
		groups = append(groups, g)
	}
	return groups
}

// project multiplies by a stack of matrices.
func (be *Backend) project(y kernels.Buffer, mode int32, in *input, stack ...kernels.Matrix) {
	groups := groupsOf(y, mode, stack)
	if be.projectMixed(in, groups) {
		return
	}
	for _, g := range groups {
		if be.useTiles(in, g.first) {
			be.projectTiles(in, g)
			continue
		}
		var c call
		c, g.product = be.product("project", in, g.first, g.panels, 1)
		add(be, c, &g.projectArgs)
	}
}
