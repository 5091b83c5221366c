package cuda

import (
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// NewStreamed returns matrices whose weights stay on the host. The groups share one piece of device memory, which holds the one
// that upload was last called for. The stream keeps an upload behind the kernels that read the group before.
func (be *backend) NewStreamed(groups [][]tensor.Tensor) (matrices [][]kernels.Matrix, upload func(group int) error, err error) {
	matrices, bytes := overlay(groups)
	err = be.do(func() error {
		start := be.reserve(&be.streamed, bytes)
		for _, group := range matrices {
			for _, m := range group {
				m.(*matrix).lines += start
			}
		}
		return nil
	})
	return matrices, func(group int) error {
		return be.do(func() (err error) {
			for i := 0; i < len(groups[group]) && err == nil; i++ {
				err = be.uploadMatrix(matrices[group][i].(*matrix), groups[group][i])
			}
			return err
		})
	}, err
}

// overlay lays each group out from address 0, and returns the size of the largest.
func overlay(groups [][]tensor.Tensor) (matrices [][]kernels.Matrix, bytes int) {
	const alignment = 256 // as an allocation has
	matrices = make([][]kernels.Matrix, len(groups))
	for i, group := range groups {
		at := 0
		for _, t := range group {
			m := newMatrix(t)
			m.lines, matrices[i] = driver.Ptr(at), append(matrices[i], m)
			at += ceilDiv(m.bytes(), alignment) * alignment
		}
		bytes = max(bytes, at)
	}
	return matrices, bytes
}
