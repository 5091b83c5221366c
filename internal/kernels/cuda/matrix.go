package cuda

import (
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
	"github.com/lockstep/lockstep/internal/tensor"
)

// A matrix is weights on the device, in panels as matrix.cuh describes.
type matrix struct {
	kernels.Shape
	typ      tensor.Type
	geometry geometry
	lines    driver.Ptr
}

func (m *matrix) panels() int     { return ceilDiv(m.Rows(), panelRows) }
func (m *matrix) panelBytes() int { return int(m.geometry.panelLines) * lineBytes }

// module names the PTX of an operation for the matrix's type.
func (m *matrix) module(operation string) string {
	return operation + "_" + strings.ToLower(m.typ.String())
}

// NewMatrix implements [kernels.Allocator].
func (be *Backend) NewMatrix(t tensor.Tensor) (kernels.Matrix, error) {
	const chunkBytes = 8 << 20 // packed at once

	if _, ok := layouts[t.Type]; !ok {
		return nil, fmt.Errorf("tensor %s: there are no CUDA kernels for %s", t.Name, t.Type)
	}
	m := &matrix{Shape: kernels.NewShape(t.Rows(), t.Cols()), typ: t.Type, geometry: geometryOf(t.Type, t.Cols())}
	size := m.panelBytes()
	var err error
	if m.lines, err = be.allocate(m.panels() * size); err != nil {
		return nil, err
	}
	chunk := make([]byte, min(m.panels(), ceilDiv(chunkBytes, size))*size)
	for first := 0; first < m.panels(); first += len(chunk) / size {
		packed := chunk[:min(len(chunk), (m.panels()-first)*size)]
		packPanels(packed, size, t, first)
		if err := be.write(m.lines+driver.Ptr(first*size), packed); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// packPanels fills dst with panels of the given size, from first on, using every processor.
func packPanels(dst []byte, size int, t tensor.Tensor, first int) {
	count := len(dst) / size
	workers := min(runtime.GOMAXPROCS(0), count)
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			p := newPacker(t)
			for i := worker; i < count; i += workers {
				p.panel(dst[i*size:][:size], first+i)
			}
		})
	}
	group.Wait()
}
