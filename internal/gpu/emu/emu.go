// Package emu is a CUDA driver with no GPU behind it: it runs PTX on the CPU.
//
// It implements [driver.Driver], so the host code and the kernels that it tests are the ones that ship. It is stricter
// than hardware. What the PTX ISA or the Driver API leaves undefined is an error that names the kernel, the line and
// the thread, and what they leave open is decided by a seed. docs/emulator.md lists the checks.
package emu

import (
	"cmp"
	"fmt"
	"maps"
	"sync"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu/sim"
	"github.com/lockstep/lockstep/internal/gpu/timing"
)

// Profile is the GPU whose limits the emulator keeps to.
type Profile int

// The profiles.
const (
	H100 Profile = iota // H100 SXM, compute capability 9.0
	SM86                // GeForce RTX 3090, compute capability 8.6
	A100                // A100 SXM, compute capability 8.0
	T4                  // Tesla T4, compute capability 7.5
)

type limits struct {
	name            string
	capability      int // 90 is 9.0
	multiprocessors int
	sharedOptIn     int
	l2Bytes         int
	memory          uint64
}

var profiles = [...]limits{
	H100: {"emulated H100", 90, 132, 227 << 10, 50 << 20, 80 << 30},
	SM86: {"emulated sm_86", 86, 82, 99 << 10, 6 << 20, 24 << 30},
	A100: {"emulated A100", 80, 108, 163 << 10, 40 << 20, 40 << 30},
	T4:   {"emulated T4", 75, 40, 64 << 10, 4 << 20, 15 << 30},
}

// Options configures a [Driver]. The zero value is an H100 without race checks.
type Options struct {
	Profile Profile
	// Seed decides the order of blocks, warps and atomics, what unwritten memory holds, the error of .approx
	// instructions and the order of float mma sums.
	Seed uint64
	// Races turns on the race detector, which takes several times as long.
	Races bool
	// MaxInstructions is how many warp instructions a block may run before it counts as hung. Zero means 1<<28.
	MaxInstructions uint64
}

// Counters holds what a kernel's launches did.
type Counters = sim.Counters

// Calls counts the work that the host has put on streams. Calls that a graph captures are not counted.
type Calls struct {
	GraphLaunches, KernelLaunches int
	Uploads, UploadBytes          int
	Downloads, DownloadBytes      int
}

// Driver is one emulated GPU. Its methods may be called from any goroutine.
type Driver struct {
	options Options
	limits  limits

	mu          sync.Mutex
	initialized bool
	retained    int
	context     *context                  // nil unless retained
	fault       error                     // of a kernel, in a context that has been released
	current     map[uint64]driver.Context // by OS thread
	lastHandle  uintptr
	launches    uint64
	counters    map[string]Counters
	calls       Calls
	recording   *[]*timing.Launch // nil outside Record
}

var _ driver.Driver = (*Driver)(nil)

// New returns a driver with one device.
func New(options Options) *Driver {
	options.MaxInstructions = cmp.Or(options.MaxInstructions, 1<<28)
	return &Driver{
		options: options, limits: profiles[options.Profile],
		current: map[uint64]driver.Context{}, counters: map[string]Counters{},
	}
}

// Counters returns the counters of each kernel, by name. A launch counts once it has run, so wait for its stream first.
func (d *Driver) Counters() map[string]Counters {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.counters)
}

// Total returns the sum of all the kernels' counters.
func (d *Driver) Total() (sum Counters) {
	for _, c := range d.Counters() {
		sum.Add(c)
	}
	return sum
}

// Calls returns the counts of the host's calls.
func (d *Driver) Calls() Calls {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.calls
}

// Traffic counts the loads from the allocations that it watches.
type Traffic = sim.Traffic

// Watch has the loads from the allocation at p added to t from now on. Like Counters, it needs no current context.
func (d *Driver) Watch(p driver.Ptr, t *Traffic) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.context == nil || !d.context.memory.Watch(uint64(p), t) {
		return failf(driver.ErrInvalidValue, "Watch: %#x is not allocated", p)
	}
	return nil
}

// ResetCounters sets what Counters and Calls return to zero.
func (d *Driver) ResetCounters() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.counters)
	d.calls = Calls{}
}

// failf returns an error that wraps result.
func failf(result driver.Result, format string, args ...any) error {
	return fmt.Errorf("%w: %w", result, fmt.Errorf(format, args...))
}

// Init implements [driver.Driver].
func (d *Driver) Init() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.initialized = true
	return nil
}

// The emulator is a CUDA 12.4 driver, which loads PTX up to ISA 8.4.
const (
	driverVersion = 12040
	newestPTX     = 84
)

// Version implements [driver.Driver].
func (d *Driver) Version() (int, error) { return driverVersion, nil }

// onDevice runs a call that needs an initialized driver but no context.
func (d *Driver) onDevice(device driver.Device, call func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case !d.initialized:
		return failf(driver.ErrNotInitialized, "Init has not been called")
	case device != 0:
		return failf(driver.ErrInvalidDevice, "there is no device %d; the emulator has one", device)
	case call == nil:
		return nil
	}
	return call()
}

// DeviceCount implements [driver.Driver].
func (d *Driver) DeviceCount() (int, error) { return 1, d.onDevice(0, nil) }

// Device implements [driver.Driver].
func (d *Driver) Device(ordinal int) (driver.Device, error) {
	return 0, d.onDevice(driver.Device(ordinal), nil)
}

// DeviceName implements [driver.Driver].
func (d *Driver) DeviceName(device driver.Device) (string, error) {
	return d.limits.name, d.onDevice(device, nil)
}

// DeviceAttribute implements [driver.Driver].
func (d *Driver) DeviceAttribute(device driver.Device, attribute driver.DeviceAttribute) (value int, err error) {
	err = d.onDevice(device, func() error {
		switch attribute {
		case driver.MultiprocessorCount:
			value = d.limits.multiprocessors
		case driver.ComputeMajor:
			value = d.limits.capability / 10
		case driver.ComputeMinor:
			value = d.limits.capability % 10
		case driver.MaxSharedBytesOptIn:
			value = d.limits.sharedOptIn
		case driver.L2CacheBytes:
			value = d.limits.l2Bytes
		default:
			return failf(driver.ErrInvalidValue, "unknown device attribute %d", attribute)
		}
		return nil
	})
	return value, err
}
