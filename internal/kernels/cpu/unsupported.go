//go:build !amd64 && !arm64

package cpu

import (
	"fmt"
	"runtime"

	"github.com/lockstep/lockstep/internal/kernels"
)

// Backend implements [kernels.Backend], but not on this architecture.
type Backend struct{ kernels.Backend }

// Supported reports whether this machine can run the back end.
func Supported() bool { return false }

// New fails: there are no kernels for this architecture.
func New(kernels.Limits, int) (*Backend, error) {
	return nil, fmt.Errorf("the cpu device has no kernels for %s; use the ref device", runtime.GOARCH)
}
