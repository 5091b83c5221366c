//go:build amd64 || arm64

package cpu

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
)

const (
	lineBytes  = 64 // in a cache line, and in the widest vector
	lineFloats = lineBytes / 4
	// rowPadding is the widest step of any kernel, in floats. None needs code for the end of a row.
	rowPadding = 32
)

// A buffer's rows each start a cache line, and are padded to a multiple of rowPadding with undefined values.
type buffer struct {
	base.Shape
	stride int
	values []float32
}

// row returns row r of one of this back end's buffers. Its capacity takes in the padding.
func row(b kernels.Buffer, r int) []float32 {
	buf := b.(*buffer)
	return buf.values[r*buf.stride:][:buf.Cols():buf.stride]
}

// NewBuffer implements [kernels.Allocator].
func (be *backend) NewBuffer(rows, cols int) (kernels.Buffer, error) {
	if rows == 1 { // it may be a norm's weights
		for i := range be.input.scratch {
			be.input.scratch[i].reserve(cols)
		}
	}
	stride := roundUp(cols, rowPadding)
	if rows < be.limits.Context || 4*rows*stride < hugePageBytes {
		return &buffer{base.NewShape(rows, cols), stride, aligned[float32](rows * stride)}, nil
	}
	// Most of a table with a row for each position is never touched, and must not count toward the garbage that Go tolerates.
	region, err := be.memory.region(4*rows*stride, false)
	if err != nil {
		return nil, err
	}
	return &buffer{base.NewShape(rows, cols), stride, unsafe.Slice((*float32)(unsafe.Pointer(&region[0])), rows*stride)}, nil
}

// Write implements [kernels.Backend].
func (*backend) Write(dst kernels.Buffer, src []float32) error {
	for r := 0; len(src) > 0; r++ {
		src = src[copy(row(dst, r), src):]
	}
	return nil
}

// Read implements [kernels.Backend].
func (*backend) Read(dst []float32, src kernels.Buffer, first int) error {
	for r := first; len(dst) > 0; r++ {
		dst = dst[copy(dst, row(src, r)):]
	}
	return nil
}

// CopyRow implements [kernels.Backend].
func (*backend) CopyRow(b kernels.Buffer, to, from int) { copy(row(b, to), row(b, from)) }

// aligned returns n zeros that start a cache line and share none with other data. The garbage collector sees only bytes there,
// so T must hold no pointers.
func aligned[T any](n int) []T {
	if hasPointers(reflect.TypeFor[T]()) {
		panic("cpu: aligned memory cannot hold pointers")
	}
	var zero T
	raw := make([]byte, n*int(unsafe.Sizeof(zero))+2*lineBytes)
	skip := -uintptr(unsafe.Pointer(&raw[0])) % lineBytes
	return unsafe.Slice((*T)(unsafe.Pointer(&raw[skip])), n)
}

func hasPointers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return hasPointers(t.Elem())
	case reflect.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return hasPointers(f.Type) })
	}
	return t.Kind() > reflect.Complex128
}

func ceilDiv(n, step int) int { return (n + step - 1) / step }

func roundUp(n, step int) int { return ceilDiv(n, step) * step }

// share cuts 0 to n-1 into n nearly equal parts, and returns the bounds of one.
func share(n, parts, part int) (first, end int) { return n * part / parts, n * (part + 1) / parts }
