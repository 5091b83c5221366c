//go:build amd64 || arm64

package cpu

import (
	"errors"
	"fmt"
	"unsafe"
)

const (
	hugePageBytes = 2 << 20
	maxSlabBytes  = 256 << 20
)

// memory owns the large allocations: weights, KV pools and RoPE tables. The system gives a page of them only when it is first touched.
type memory struct {
	regions   [][]byte
	slab      []byte // what is left of the latest region of weights
	slabBytes int    // in all such regions
}

// weights returns n zero bytes on huge pages. Matrices share slabs, because most are smaller than such a page.
func (m *memory) weights(n int) ([]byte, error) {
	n = roundUp(n, lineBytes)
	if n > len(m.slab) {
		size := roundUp(max(n, min(m.slabBytes, maxSlabBytes)), hugePageBytes)
		region, err := m.region(size+hugePageBytes, true)
		if err != nil {
			return nil, err
		}
		m.slab = region[-uintptr(unsafe.Pointer(&region[0]))%hugePageBytes:][:size]
		m.slabBytes += size
	}
	taken := m.slab[:n:n]
	m.slab = m.slab[n:]
	return taken, nil
}

// region returns n zero bytes of their own.
func (m *memory) region(n int, hugePages bool) ([]byte, error) {
	region, err := reserve(n, hugePages)
	if err != nil {
		return nil, fmt.Errorf("cannot reserve %d MiB of memory (%w); use a smaller model or context", ceilDiv(n, 1<<20), err)
	}
	m.regions = append(m.regions, region)
	return region, nil
}

func (m *memory) free() error {
	var err error
	for _, region := range m.regions {
		err = errors.Join(err, release(region))
	}
	*m = memory{}
	return err
}
