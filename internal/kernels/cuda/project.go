package cuda

import (
	"math"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
)

// projectArgs mirrors Project in project.cu.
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

// project multiplies by a stack of matrices. Neighbours of one type share a launch.
func (be *Backend) project(y kernels.Buffer, mode int32, in *input, stack ...kernels.Matrix) {
	for outputs := 0; len(stack) > 0; {
		args := projectArgs{y: address(y), yCols: int32(y.Cols()), add: mode}
		first, panels := stack[0].(*matrix), 0
		for i := range args.parts {
			if len(stack) == 0 || stack[0].(*matrix).typ != first.typ {
				args.parts[i].firstPanel = math.MaxInt32
				continue
			}
			m := stack[0].(*matrix)
			args.parts[i] = partArgs{m.lines, int32(panels), int32(outputs), int32(m.Rows())}
			stack, panels, outputs = stack[1:], panels+m.panels(), outputs+m.Rows()
		}
		var c call
		c, args.product = be.product("project", in, first, panels, 1)
		add(be, c, &args)
	}
}
