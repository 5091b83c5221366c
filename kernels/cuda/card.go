package cuda

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/gpu/driver"
)

// What the embedded PTX needs: it is PTX 8.4, which turing.go lowers as far as compute capability 7.5.
const (
	minVersion    = 12040
	minCapability = 75
)

// A card is a GPU that can run the kernels.
type card struct {
	handle          driver.Device
	name            string
	driverVersion   int
	multiprocessors int
	maxSharedBytes  int // for one block
	l2Bytes         int
	turing          bool // compute capability 7.5, which has no BF16 and no asynchronous copies
	hopper          bool // compute capability 9.0 or later, which has dependent launch
}

// findCard starts the driver and checks that it and the GPU are recent enough.
func findCard(d driver.Driver, ordinal int) (card, error) {
	if err := d.Init(); err != nil {
		return card{}, fmt.Errorf("the NVIDIA driver did not start: %w", err)
	}
	version, err := d.Version()
	if err != nil {
		return card{}, err
	}
	if version < minVersion {
		return card{}, fmt.Errorf("the NVIDIA driver supports CUDA %d.%d, and 12.4 is needed: install driver 550 or later",
			version/1000, version%1000/10)
	}
	count, err := d.DeviceCount()
	if err != nil {
		return card{}, err
	}
	if ordinal < 0 || ordinal >= count {
		return card{}, fmt.Errorf("there is no GPU %d: the driver sees %d, numbered from 0", ordinal, count)
	}

	c := card{driverVersion: version}
	if c.handle, err = d.Device(ordinal); err != nil {
		return card{}, err
	}
	if c.name, err = d.DeviceName(c.handle); err != nil {
		return card{}, err
	}
	var major, minor int
	for attribute, value := range map[driver.DeviceAttribute]*int{
		driver.ComputeMajor:        &major,
		driver.ComputeMinor:        &minor,
		driver.MultiprocessorCount: &c.multiprocessors,
		driver.MaxSharedBytesOptIn: &c.maxSharedBytes,
		driver.L2CacheBytes:        &c.l2Bytes,
	} {
		if *value, err = d.DeviceAttribute(c.handle, attribute); err != nil {
			return card{}, err
		}
	}
	if 10*major+minor < minCapability {
		return card{}, fmt.Errorf("%s has compute capability %d.%d, and 7.5 (Turing) or later is needed: use the CPU",
			c.name, major, minor)
	}
	c.turing, c.hopper = major < 8, major >= 9
	return c, nil
}
