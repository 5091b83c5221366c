// Package cuda is the back end for NVIDIA GPUs. It gives the same bits as package ref.
//
// Each operation has a .cu file in src/, which holds its kernels, and a .go file here, which launches them. The kernels are
// compiled to the PTX in ptx/, which is committed and embedded, and the driver compiles that for the GPU at hand.
// The PTX emulator can stand in for that driver, and runs all of the package. docs/cuda.md gives the design.
package cuda

//go:generate go run ../../internal/cmd/nvcc src/*.cu

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/gpu/tuning"
	"github.com/lockstep/lockstep/kernels"
)

// Emulator is the [Options.Driver] that interprets the kernels' PTX on the host.
const Emulator = "emu"

// Options say which GPU to open, and how to use it.
type Options struct {
	Ordinal int    // the GPU's number, from 0
	Driver  string // empty for NVIDIA's; [Emulator] runs the same kernels with no GPU, slowly

	NoGraphs          bool // launch each kernel by itself, rather than replay the forward pass as a graph
	NoDependentLaunch bool // on Hopper too, start a kernel only when the one before it has ended
	// FloatTensorCores allows kernels whose order of summation NVIDIA leaves open. Without it every bit equals ref's.
	FloatTensorCores bool

	Tuning map[string]int // replaces the defaults of [Tunables]
}

type backend struct {
	base.Seal
	*device
	limits  kernels.Limits
	options Options
	choices tuning.Choices // the tuner's

	programs []*program

	batch driver.Ptr // the current batch, as [bucket] lays it out
	drawn driver.Ptr // [Limits.Sequences] the sampler writes each token here, for a row that is [kernels.Drawn]
	plan  *plan      // that operations add to; nil outside a forward function

	weightRing ring    // made for the first large matrix
	fileRows   scratch // from a stage to repack.cu
	streamed   scratch // weights that live on the host, while an operation uses them

	activations    scratch // from quantize.cu to a matmul
	spans, tickets scratch // between the splits of attention.cu
	spanOut        scratch // within attention_prompt.cu
	routes         scratch // from route.cu to moe.cu
}

var _ kernels.Backend = (*backend)(nil)

// Open returns a back end on a GPU, which needs only NVIDIA's driver. Several may be open at once.
//
// It trusts the GPU. Package engine first has it compute a few results that ref knows.
func Open(limits kernels.Limits, options Options) (kernels.Backend, error) {
	d, err := loadDriver(options.Driver)
	if err != nil {
		return nil, err
	}
	be, err := open(d, limits, options)
	if err != nil {
		return nil, err
	}
	return be, nil
}

func loadDriver(name string) (driver.Driver, error) {
	if name == Emulator {
		return emu.New(emu.Options{}), nil
	}
	return driver.Open(name)
}

func open(d driver.Driver, limits kernels.Limits, options Options) (*backend, error) {
	if err := CheckTuning(options.Tuning); err != nil {
		return nil, err
	}
	dev, err := openDevice(d, options.Ordinal)
	if err != nil {
		return nil, err
	}
	options.NoDependentLaunch = options.NoDependentLaunch || !dev.card.hopper
	dev.launcher.dependent = !options.NoDependentLaunch
	be := &backend{device: dev, options: options}
	if err := be.SetLimits(limits); err != nil {
		_ = be.Close() // the first error is the cause
		return nil, err
	}
	return be, nil
}

// Name implements [kernels.Backend].
func (be *backend) Name() string {
	if be.options.Driver == Emulator {
		return Emulator
	}
	return fmt.Sprintf("cuda:%d", be.options.Ordinal)
}

// Limits implements [kernels.Backend].
func (be *backend) Limits() kernels.Limits { return be.limits }

// SetLimits replaces them, while the back end holds nothing. What a model can be given depends on the memory that a GPU has free,
// which only an open one tells.
func (be *backend) SetLimits(limits kernels.Limits) (err error) {
	be.limits = limits
	if be.batch, err = be.allocate(4 * maxBatchWords(limits)); err == nil {
		be.drawn, err = be.allocate(4 * limits.Sequences)
	}
	return err
}

// Description is the name of the card.
func (be *backend) Description() string { return be.card.name }

// Options returns those that are in effect, so NoDependentLaunch is set on a GPU that lacks it.
func (be *backend) Options() Options { return be.options }

// Driver returns the driver that the back end was opened with.
func (be *backend) Driver() driver.Driver { return be.driver }

// FreeMemory returns the number of bytes that can still be allocated on the GPU.
func (be *backend) FreeMemory() (free uint64, err error) {
	err = be.do(func() (err error) {
		free, _, err = be.driver.MemoryInfo()
		return err
	})
	return free, err
}

// Close implements [kernels.Backend].
func (be *backend) Close() error { return be.close() }
