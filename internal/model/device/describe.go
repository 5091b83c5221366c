package device

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/gpu/tuning"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cuda"
	"github.com/lockstep/lockstep/tensor"
)

// GPU is what the CUDA back end can do besides [kernels.Backend].
type GPU interface {
	kernels.Backend
	Options() cuda.Options // those in effect
	Driver() driver.Driver
	FreeMemory() (uint64, error)
	Report() string
	Split(b *kernels.Batch, operations []func(*kernels.Batch)) []func()
	Sibling(kernels.Limits) (kernels.Backend, error)
	Preload(func(open func(kernels.Limits) (kernels.Backend, error)))

	// These are for fitting a model to it.
	DryRun(kernels.Limits) kernels.Backend
	SetLimits(kernels.Limits) error
	NewStreamed(groups [][]tensor.Tensor) (matrices [][]kernels.Matrix, upload func(group int) error, err error)

	// These are for tuning it.
	Card() tuning.Card
	Build() string
	Reconfigure(cuda.Options, tuning.Choices) error
	Plan(b *kernels.Batch, operations []func(*kernels.Batch)) (tuning.Pass, error)
	Record(call func() error) (tuning.Pass, error)
	Fill(b kernels.Buffer, each byte)
	FillKV(kv kernels.KV, pages int)
	MeasureConstants(clock tuning.Clock, report func(tuning.Constant) error) error
}

// Describe names a back end and its hardware, for the head of a report.
func Describe(be kernels.Backend) string {
	if hardware, ok := be.(interface{ Description() string }); ok {
		return fmt.Sprintf("%s (%s)", be.Name(), hardware.Description())
	}
	return be.Name()
}

// Emulator returns the emulator behind a back end, or nil if there is none.
func Emulator(be kernels.Backend) (e *emu.Driver) {
	if gpu, ok := be.(GPU); ok {
		e, _ = gpu.Driver().(*emu.Driver)
	}
	return e
}

// Count returns how many GPUs the driver of an open one sees.
func Count(gpu GPU) int {
	n, _ := gpu.Driver().DeviceCount() // it has answered once already
	return n
}
