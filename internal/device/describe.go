package device

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernels"
)

// Describe names a back end and its hardware, for the head of a report.
func Describe(be kernels.Backend) string {
	switch hardware := be.(type) {
	case interface{ Description() string }:
		return fmt.Sprintf("%s (%s)", be.Name(), hardware.Description())
	case fmt.Stringer:
		return fmt.Sprintf("%s (%s)", be.Name(), hardware)
	}
	return be.Name()
}
