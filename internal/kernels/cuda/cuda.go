// Package cuda is the back end for NVIDIA GPUs. It gives the same bits as package ref.
//
// Each operation is a .cu file, which holds its kernels, beside a .go file, which launches them. The kernels are
// compiled to the PTX in ptx/, which is committed and embedded, and the driver compiles that for the GPU at hand.
// The package talks only to a [driver.Driver], so the emulator runs all of it. docs/cuda.md gives the design.
package cuda

//go:generate go run ./nvcc *.cu

import (
	"cmp"
	"fmt"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
)

// Options say which GPU to open, and how to use it.
type Options struct {
	Ordinal int    // the GPU's number, from 0
	Name    string // replaces "cuda:N"

	NoGraphs          bool // launch each kernel by itself, rather than replay the forward pass as a graph
	NoDependentLaunch bool // on Hopper too, start a kernel only when the one before it has ended
	// FloatTensorCores allows kernels whose order of summation NVIDIA leaves open. Without it every bit equals ref's.
	FloatTensorCores bool

	Tuning map[string]int // replaces the defaults of [Tunables]
}

// Backend implements [kernels.Backend].
type Backend struct {
	*device
	limits  kernels.Limits
	options Options

	batch driver.Ptr // the current batch, as [bucket] lays it out
	drawn driver.Ptr // [Limits.Sequences] the sampler writes each token here, for a row that is [kernels.Drawn]
	plan  *plan      // that operations add to; nil outside a forward function

	weightRing ring // made for the first large matrix

	activations     scratch // from quantize.cu to a product
	spans, finished scratch // between the splits of attend.cu
	routes          scratch // from route.cu to consult.cu
}

var _ kernels.Backend = (*Backend)(nil)

// Open returns a back end on one of d's GPUs. Several may be open at once.
func Open(d driver.Driver, limits kernels.Limits, options Options) (*Backend, error) {
	if err := CheckTuning(options.Tuning); err != nil {
		return nil, err
	}
	dev, err := openDevice(d, options.Ordinal)
	if err != nil {
		return nil, err
	}
	options.NoDependentLaunch = options.NoDependentLaunch || !dev.card.hopper
	dev.launcher.dependent = !options.NoDependentLaunch
	be := &Backend{device: dev, limits: limits, options: options}
	if be.batch, err = be.allocate(4 * maxBatchWords(limits)); err == nil {
		be.drawn, err = be.allocate(4 * limits.Sequences)
	}
	if err != nil {
		_ = be.Close() // the first error is the cause
		return nil, err
	}
	return be, nil
}

// Name implements [kernels.Backend].
func (be *Backend) Name() string {
	return cmp.Or(be.options.Name, fmt.Sprintf("cuda:%d", be.options.Ordinal))
}

// Description is the name of the card.
func (be *Backend) Description() string { return be.card.name }

// Options returns those that are in effect, so NoDependentLaunch is set on a GPU that lacks it.
func (be *Backend) Options() Options { return be.options }

// Driver returns the driver that the back end was opened with.
func (be *Backend) Driver() driver.Driver { return be.driver }

// FreeMemory returns the number of bytes that can still be allocated on the GPU.
func (be *Backend) FreeMemory() (free uint64, err error) {
	err = be.do(func() (err error) {
		free, _, err = be.driver.MemoryInfo()
		return err
	})
	return free, err
}

// Close implements [kernels.Backend].
func (be *Backend) Close() error { return be.close() }
