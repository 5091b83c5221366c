package cuda

import (
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// A matrix is weights on the device, in panels as matrix.cuh describes.
type matrix struct {
	base.Matrix
	geometry geometry
	lines    driver.Ptr
}

// newMatrix returns one that has no memory yet.
func newMatrix(t tensor.Tensor) *matrix {
	return &matrix{Matrix: base.NewMatrix(t), geometry: geometryOf(t.Type, t.Cols())}
}

func (m *matrix) panels() int     { return ceilDiv(m.Rows(), panelRows) }
func (m *matrix) panelBytes() int { return int(m.geometry.panelLines) * lineBytes }
func (m *matrix) bytes() int      { return m.panels() * m.panelBytes() }

// module names the PTX of an operation for the matrix's type.
func (m *matrix) module(operation string) string { return operation + moduleSuffix(m.Type()) }

func moduleSuffix(t tensor.Type) string { return "_" + strings.ToLower(t.String()) }

// maxCols bounds a matrix's width, so that the partial sums of a gate's two panels fit in any GPU's shared memory.
const maxCols = 1 << 18

// mostCols also leaves room for a codebook.
func mostCols(t tensor.Type) int {
	if codebookBytes(t) > 0 {
		return maxCols / 2
	}
	return maxCols
}

// NewMatrix implements [kernels.Allocator]. It returns while the last of the weights are on their way.
func (be *backend) NewMatrix(t tensor.Tensor) (kernels.Matrix, error) {
	if len(t.Shape) > 0 && t.Cols() > mostCols(t.Type) {
		return nil, fmt.Errorf("tensor %s has rows of %d weights, and a GPU takes up to %d: use the CPU", t.Name, t.Cols(), mostCols(t.Type))
	}
	if err := base.CheckWeights(t); err != nil {
		return nil, err
	}
	m := newMatrix(t)
	err := be.do(func() (err error) {
		if m.lines, err = be.alloc(m.bytes()); err != nil {
			return err
		}
		return be.uploadMatrix(m, t)
	})
	if err != nil {
		return nil, err
	}
	be.markCold(m.lines)
	return m, nil
}
