package cuda

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
)

// A buffer is rows of float32 on the device, with no gaps between them.
type buffer struct {
	kernels.Shape
	ptr driver.Ptr
}

// address returns where one of this back end's buffers starts.
func address(b kernels.Buffer) driver.Ptr { return b.(*buffer).ptr }

// NewBuffer implements [kernels.Allocator].
func (be *Backend) NewBuffer(rows, cols int) (kernels.Buffer, error) {
	ptr, err := be.allocate(4 * rows * cols)
	if err != nil {
		return nil, err
	}
	return &buffer{kernels.NewShape(rows, cols), ptr}, nil
}

// allocate is [device.alloc] for any goroutine.
func (be *Backend) allocate(bytes int) (ptr driver.Ptr, err error) {
	err = be.do(func() (err error) {
		ptr, err = be.alloc(bytes)
		return err
	})
	return ptr, err
}

// Write implements [kernels.Backend].
func (be *Backend) Write(dst kernels.Buffer, src []float32) error {
	ptr := rowsAt(dst, 0, len(src))
	return be.do(func() error {
		be.upload(ptr, bytesOf(src))
		return nil
	})
}

// Read implements [kernels.Backend].
func (be *Backend) Read(dst []float32, src kernels.Buffer, first int) error {
	ptr := rowsAt(src, first, len(dst))
	return be.do(func() error {
		be.download(bytesOf(dst), ptr)
		return nil
	})
}

// rowsAt returns the address of row first, having checked that the buffer has so many values from there on.
func rowsAt(b kernels.Buffer, first, values int) driver.Ptr {
	if first < 0 || values > (b.Rows()-first)*b.Cols() {
		panic(fmt.Sprintf("cuda: %d values from row %d of a %d by %d buffer", values, first, b.Rows(), b.Cols()))
	}
	return address(b) + driver.Ptr(4*first*b.Cols())
}
