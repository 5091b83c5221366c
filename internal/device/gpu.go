package device

import (
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda"
	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
	"github.com/lockstep/lockstep/internal/kernels/kerneltest"
)

// loadDriver is a variable so that tests can put a faulty GPU behind it.
var loadDriver = driver.Load

// openGPU returns a GPU that has just computed the same bits as ref, with graphs if it can and without them if it must.
func openGPU(ordinal int, limits kernels.Limits, o Options) (kernels.Backend, error) {
	d, err := loadDriver()
	if err != nil {
		return nil, err
	}
	options := cuda.Options{Ordinal: ordinal, NoGraphs: o.NoGraphs}
	be, err := openChecked(d, limits, options, o.Needs)
	if errors.Is(err, errSelfCheck) && !options.NoGraphs {
		o.warnf("%v; trying again without CUDA graphs", err)
		options.NoGraphs = true
		return openChecked(d, limits, options, o.Needs)
	}
	return be, err
}

var errSelfCheck = errors.New("the GPU failed its self-check")

func openChecked(d driver.Driver, limits kernels.Limits, o cuda.Options, needs kerneltest.Needs) (kernels.Backend, error) {
	open := func(l kernels.Limits) (kernels.Backend, error) { return orNil(cuda.Open(d, l, o)) }
	// The real back end opens first and keeps the context alive, since creating one takes longer than the check does.
	be, err := open(limits)
	if err != nil {
		return nil, err
	}
	if err := kerneltest.Probe(open, needs); err != nil {
		_ = be.Close() // after a fault, closing can only repeat it
		return nil, fmt.Errorf("%w: %w", errSelfCheck, err)
	}
	return be, nil
}
