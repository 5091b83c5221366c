package device

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda"
	"github.com/lockstep/lockstep/internal/kernels/cuda/emu"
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

// Emulator returns the emulator behind a back end, or nil if there is none.
func Emulator(be kernels.Backend) (e *emu.Driver) {
	if gpu, ok := be.(*cuda.Backend); ok {
		e, _ = gpu.Driver().(*emu.Driver)
	}
	return e
}
