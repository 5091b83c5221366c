package cuda

import (
	"cmp"
	"errors"
	"runtime"
	"slices"

	"github.com/lockstep/lockstep/internal/gpu/driver"
)

// A device is a CUDA context, and one stream in it.
//
// A context is current on an OS thread, and goroutines move between threads. So every driver call is made in a job, for which
// [device.do] holds the caller's thread. A thread of the device's own would cost two wake-ups for each job, and experts on the CPU
// take four jobs for each layer. All other methods run inside a job. Only [device.loadModules] borrows more threads.
type device struct {
	driver  driver.Driver
	card    card
	context driver.Context
	stream  driver.Stream

	// err is the first failure of work on the stream. A failed kernel ruins the context, so err is never cleared, and
	// nothing more is queued after it.
	err error
	// cleanups undo what the device has made. They run in reverse when it closes.
	cleanups []func() error

	counted  int // the bytes that a dry run would have allocated
	ring     ring
	launcher launcher
}

var errClosed = errors.New("the CUDA back end is closed")

func openDevice(d driver.Driver, ordinal int) (*device, error) {
	dev := &device{driver: d}
	dev.launcher.modules, dev.launcher.owner, dev.launcher.graphs = map[string]*module{}, dev, map[driver.GraphExec]bool{}
	if err := dev.do(func() error { return dev.start(ordinal) }); err != nil {
		_ = dev.close() // the first error is the cause
		return nil, err
	}
	return dev, nil
}

// inContext runs a job with the context current, if there is one yet.
func (d *device) inContext(job func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if d.context != 0 {
		d.check(d.driver.SetContext(d.context))
	}
	return job()
}

// do runs a job, and returns the device's error or else the job's. It waits for the job, but
// not for what the job queues on the stream. It does not allocate, but making a closure does: a job that runs at
// every step is made once and kept.
func (d *device) do(job func() error) error {
	if d.err != nil {
		return d.err
	}
	if err := d.inContext(job); d.err == nil {
		return d.explain(err)
	}
	return d.err
}

// check keeps the device's first error, and reports whether there is none.
func (d *device) check(err error) bool {
	if d.err == nil && err != nil {
		d.err = d.explain(err)
	}
	return d.err == nil
}

func (d *device) onClose(cleanup func() error) { d.cleanups = append(d.cleanups, cleanup) }

func (d *device) start(ordinal int) (err error) {
	if d.card, err = findCard(d.driver, ordinal); err != nil {
		return err
	}
	if d.context, err = d.driver.RetainContext(d.card.handle); err != nil {
		return err
	}
	d.onClose(func() error { return d.driver.ReleaseContext(d.card.handle) })
	if err := d.driver.SetContext(d.context); err != nil {
		return err
	}
	d.onClose(func() error { return d.driver.SetContext(0) })
	if d.stream, err = d.driver.NewStream(); err != nil {
		return err
	}
	d.onClose(func() error { return d.driver.DestroyStream(d.stream) })
	d.ring.stages, err = d.newStages(stages, stageBytes)
	return err
}

// close waits for the stream, and frees everything. It fails only if the device had not failed before.
func (d *device) close() error {
	if errors.Is(d.err, errClosed) {
		return nil
	}
	failedBefore := d.err != nil
	err := d.explain(d.inContext(func() (first error) {
		if d.stream != 0 {
			first = d.driver.WaitStream(d.stream)
		}
		for _, cleanup := range slices.Backward(d.cleanups) {
			if err := cleanup(); first == nil {
				first = err
			}
		}
		return first
	}))
	if err = cmp.Or(d.err, err); failedBefore {
		err = nil // a ruined context fails every call
	}
	d.err = errClosed
	return err
}
