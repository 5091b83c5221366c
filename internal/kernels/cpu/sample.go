//go:build amd64

package cpu

import (
	"errors"

	"github.com/lockstep/lockstep/internal/kernels"
)

// NewSampler implements [kernels.Backend].
func (*Backend) NewSampler(int) (kernels.Sampler, error) {
	return nil, errors.New("the cpu device has no sampler yet")
}
