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

// openGPU returns a GPU that has just computed what ref does. If it fails to, the features that lean hardest on the driver
// and the hardware are turned off, one after another, until it succeeds.
func openGPU(ordinal int, limits kernels.Limits, o Options) (kernels.Backend, error) {
	d, err := loadDriver()
	if err != nil {
		return nil, err
	}
	options := o.cuda()
	if options.Ordinal = ordinal; o.NoSelfCheck {
		return orNil(cuda.Open(d, limits, options))
	}
	var failed error // the last self-check
	for {
		be, err := openChecked(d, limits, options, o.Needs)
		var without string
		switch {
		case failed != nil && err != nil && !errors.Is(err, errSelfCheck):
			// After a kernel's fault, only a new process can use the GPU.
			return nil, fmt.Errorf("%w; start again with --no-dependent-launch --no-graphs --invariant, "+
				"or run `generate selftest --device cuda`", failed)
		case !errors.Is(err, errSelfCheck):
			return be, err
		case !options.NoDependentLaunch:
			options.NoDependentLaunch, without = true, "dependent launch"
		case !options.NoGraphs:
			options.NoGraphs, without = true, "CUDA graphs"
		case options.FloatTensorCores:
			options.FloatTensorCores, without = false, "float tensor cores"
		default:
			return nil, fmt.Errorf("%w; `generate selftest --device cuda` tells more", err)
		}
		failed = err
		o.warnf("%v; trying again without %s", err, without)
	}
}

var errSelfCheck = errors.New("the GPU failed its self-check")

func openChecked(d driver.Driver, limits kernels.Limits, o cuda.Options, needs kerneltest.Needs) (kernels.Backend, error) {
	open := func(l kernels.Limits) (kernels.Backend, error) { return orNil(cuda.Open(d, l, o)) }
	// The real back end opens first and keeps the context alive, since creating one takes longer than the check does.
	be, err := open(limits)
	if err != nil {
		return nil, err
	}
	needs.Approximate = o.FloatTensorCores
	if err := kerneltest.Probe(open, needs); err != nil {
		_ = be.Close() // after a fault, closing can only repeat it
		return nil, fmt.Errorf("%w: %w", errSelfCheck, err)
	}
	return be, nil
}
