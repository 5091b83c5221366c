// Package pipeline joins several devices into one back end, which runs a model split by layer (pipeline parallelism).
//
// It does for us what the backend scheduler does for ggml. Compile gives each operation to a device, as a [Placement] says, and
// compiles each run of them on that device as a stage. Before a stage runs, the rows that it reads are copied from the device
// that wrote them last. No sum is ever split over devices, so where a layer runs changes no bit.
package pipeline

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/kernels"
)

// Backend is the devices together.
type Backend struct {
	kernels.Operations // they only list the calls, during Compile

	devices   []kernels.Backend
	placement Placement
	offload   *Offload
	fences    []kernels.Buffer // one on each device, to wait on

	calls   []trace.Call
	costs   map[costKey]*cost
	scratch []float32 // rows on their way from one device to another
	err     error     // the first failure of any device; nothing runs after it
}

var _ kernels.Backend = (*Backend)(nil)

// New takes open devices with equal limits, one for each of the placement's, and closes them when it is closed.
// Offload may be nil.
func New(devices []kernels.Backend, p Placement, offload *Offload) *Backend {
	be := &Backend{devices: devices, placement: p, offload: offload, costs: map[costKey]*cost{}}
	be.Operations = trace.Observe(func(_ *kernels.Batch, c trace.Call) { be.calls = append(be.calls, c) })
	for d := range devices {
		fence, err := devices[d].NewBuffer(1, 1)
		be.check(d, err)
		be.fences = append(be.fences, fence)
	}
	return be
}

// check keeps the first error, and reports whether there is none.
func (be *Backend) check(d int, err error) bool {
	if be.err == nil && err != nil {
		be.err = fmt.Errorf("%s: %w", be.devices[d].Name(), err)
	}
	return be.err == nil
}

// last is the device that has the logits and the sampler.
func (be *Backend) last() int { return len(be.devices) - 1 }

// Name lists the devices in the order that a token meets them, as in "cpu+cuda:0".
func (be *Backend) Name() string { return be.list(kernels.Backend.Name) }

// Description names their hardware.
func (be *Backend) Description() string { return be.list(device.Describe) }

func (be *Backend) list(name func(kernels.Backend) string) string {
	var names []string
	for _, d := range be.devices {
		names = append(names, name(d))
	}
	return strings.Join(names, "+")
}

// NameOf names the device that runs a call when a token is decoded.
func (be *Backend) NameOf(c trace.Call) string { return be.devices[be.deviceOf(c)].Name() }

// Limits implements [kernels.Backend].
func (be *Backend) Limits() kernels.Limits { return be.devices[0].Limits() }

// Close implements [kernels.Backend].
func (be *Backend) Close() (err error) {
	for _, d := range be.devices {
		err = errors.Join(err, d.Close())
	}
	return err
}

// NewSampler returns the last device's. It is no [kernels.AsyncSampler], because the first device needs each token from the host.
func (be *Backend) NewSampler(vocab int) (kernels.Sampler, error) {
	s, err := be.devices[be.last()].NewSampler(vocab)
	if err != nil {
		return nil, err
	}
	return sampler{Sampler: s, be: be}, nil
}

// A sampler draws nothing once any device has failed, since the logits are then those of an earlier step.
type sampler struct {
	kernels.Sampler
	be *Backend
}

func (s sampler) Sample(logits kernels.Buffer, draws []kernels.Draw, results []kernels.Result) error {
	if own := s.be.whole(logits.(*buffer), s.be.last()); s.be.err == nil {
		s.be.check(s.be.last(), s.Sampler.Sample(own, draws, results))
	}
	return s.be.err
}

func (s sampler) Score(logits kernels.Buffer, given []kernels.Given, results []kernels.Result) error {
	if own := s.be.whole(logits.(*buffer), s.be.last()); s.be.err == nil {
		s.be.check(s.be.last(), s.Sampler.Score(own, given, results))
	}
	return s.be.err
}
