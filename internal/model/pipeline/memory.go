package pipeline

import (
	"slices"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// A matrix is on the device that its name says.
type matrix struct {
	base.Matrix
	on     []kernels.Matrix // by device
	source *tensor.Tensor   // nil unless a GPU may stream it
}

// NewMatrix implements [kernels.Allocator].
func (be *Backend) NewMatrix(t tensor.Tensor) (kernels.Matrix, error) {
	m := &matrix{Matrix: base.NewMatrix(t), on: make([]kernels.Matrix, len(be.devices))}
	devices := []int{be.placement.Of(t.Name)}
	if be.placement.Tied && t.Name == "token_embd" {
		devices = append(devices, be.last())
	}
	for _, d := range devices {
		var err error
		if m.on[d], err = be.devices[d].NewMatrix(t); !be.check(d, err) {
			return nil, be.err
		}
	}
	if be.offload != nil && devices[0] == host && be.offload.Streams(t) {
		m.source = &t
	}
	return m, nil
}

// A cache gets its memory on the device that first attends to it.
type cache struct {
	base.Seal
	layout kernels.KVLayout
	pages  int
	device int
	own    kernels.KV
}

func (c *cache) Layout() kernels.KVLayout { return c.layout }

// NewKV implements [kernels.Allocator]. If there is no room for it, the first Read after Compile says so.
func (be *Backend) NewKV(layout kernels.KVLayout, pages int) (kernels.KV, error) {
	return &cache{layout: layout, pages: pages}, nil
}

func (be *Backend) cacheOn(c *cache, d int) kernels.KV {
	if c.own == nil && be.err == nil {
		own, err := be.devices[d].NewKV(c.layout, c.pages)
		if be.check(d, err) {
			c.device, c.own = d, own
		}
	}
	return c.own
}

// A buffer has a replica on each device that uses it. When one device writes to its own, the others become stale.
type buffer struct {
	base.Shape
	on     []kernels.Buffer // by device
	stale  []bool
	latest int // a device whose replica is not stale, or -1 while there is none

	written int       // how many values Write gave it, which a new replica starts with
	values  []float32 // those values, until there is a replica
}

// NewBuffer implements [kernels.Allocator]. If there is no room for it, the first Read after Compile says so.
func (be *Backend) NewBuffer(rows, cols int) (kernels.Buffer, error) {
	return &buffer{Shape: base.NewShape(rows, cols), on: make([]kernels.Buffer, len(be.devices)), stale: make([]bool, len(be.devices)), latest: -1}, nil
}

// replica returns a device's own copy of a buffer, or nil after an error.
func (be *Backend) replica(b *buffer, d int) kernels.Buffer {
	if b.on[d] != nil || be.err != nil {
		return b.on[d]
	}
	own, err := be.devices[d].NewBuffer(b.Rows(), b.Cols())
	if !be.check(d, err) {
		return nil
	}
	if b.on[d] = own; b.latest < 0 {
		be.check(d, be.devices[d].Write(own, b.values))
		b.latest, b.values = d, nil
	} else if b.written > 0 {
		be.transfer(b, d, make([]float32, b.written))
	}
	return own
}

// refresh brings the first rows of a device's replica up to date.
func (be *Backend) refresh(b *buffer, d, rows int) {
	if b.stale[d] {
		be.scratch = slices.Grow(be.scratch[:0], rows*b.Cols())
		be.transfer(b, d, be.scratch[:rows*b.Cols()])
	}
}

// whole returns a replica with all its rows up to date.
func (be *Backend) whole(b *buffer, d int) kernels.Buffer {
	own := be.replica(b, d)
	be.refresh(b, d, b.Rows())
	return own
}

// transfer is a crossing: it waits for the device that has the values, and passes them through host memory.
func (be *Backend) transfer(b *buffer, to int, through []float32) {
	if from := b.latest; be.err == nil && be.check(from, be.devices[from].Read(through, b.on[from], 0)) {
		be.check(to, be.devices[to].Write(b.on[to], through))
	}
	b.stale[to] = false
}

func (b *buffer) writtenOn(d int) {
	for other := range b.stale {
		b.stale[other] = other != d
	}
	b.latest = d
}

// Write implements [kernels.Backend].
func (be *Backend) Write(dst kernels.Buffer, src []float32) error {
	b := dst.(*buffer)
	if b.written = max(b.written, len(src)); b.latest < 0 {
		b.values = append(slices.Clone(src), b.values[min(len(src), len(b.values)):]...)
	}
	for d, own := range b.on {
		if own != nil && be.err == nil {
			be.check(d, be.devices[d].Write(own, src))
			b.stale[d] = false
		}
	}
	return be.err
}

// Read implements [kernels.Backend]. With an empty dst, it waits for every device.
func (be *Backend) Read(dst []float32, src kernels.Buffer, first int) error {
	if len(dst) == 0 {
		for d := 0; d < len(be.devices) && be.err == nil; d++ {
			be.wait(d)
		}
		return be.err
	}
	b := src.(*buffer)
	d := max(b.latest, 0)
	if own := be.replica(b, d); be.err == nil {
		be.check(d, be.devices[d].Read(dst, own, first))
	}
	return be.err
}

func (be *Backend) wait(d int) { be.check(d, be.devices[d].Read(nil, be.fences[d], 0)) }

// CopyRow implements [kernels.Backend].
func (be *Backend) CopyRow(of kernels.Buffer, to, from int) {
	b := of.(*buffer)
	for d, own := range b.on {
		if own != nil && !b.stale[d] && be.err == nil {
			be.devices[d].CopyRow(own, to, from)
		}
	}
}
