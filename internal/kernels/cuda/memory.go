package cuda

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
)

// alloc returns device memory, aligned to 256 bytes, that lives until the device closes. Its contents are undefined.
func (d *device) alloc(bytes int) (driver.Ptr, error) {
	ptr, err := d.driver.Alloc(max(bytes, 1))
	if errors.Is(err, driver.ErrOutOfMemory) {
		free, total, _ := d.driver.MemoryInfo()
		return 0, fmt.Errorf("%s is out of memory: %d MiB more is needed, and %d of its %d MiB are free; "+
			"use a shorter context, a smaller model or the CPU (%w)",
			d.card.name, ceilDiv(bytes, 1<<20), free>>20, total>>20, err)
	}
	if err != nil {
		return 0, err
	}
	d.onClose(func() error { return d.driver.Free(ptr) })
	return ptr, nil
}

// zero queues the clearing of device memory.
func (d *device) zero(dst driver.Ptr, bytes int) {
	if d.err == nil {
		d.check(d.driver.Memset(dst, 0, bytes, d.stream))
	}
}

// The ring's size. A step's uploads take a few stages, so the host can run ahead of the GPU.
const (
	stages     = 8
	stageBytes = 256 << 10
)

// A ring is the pinned memory that copies pass through, since the GPU can reach no other without stalling the stream.
type ring struct {
	stages [stages]stage
	next   int
}

// A stage is a part of the ring, with the event that follows the last upload from it.
type stage struct {
	bytes []byte
	sent  driver.Event
}

func (d *device) makeRing() error {
	pinned, err := d.driver.AllocHost(stages * stageBytes)
	if err != nil {
		return err
	}
	d.onClose(func() error { return d.driver.FreeHost(pinned) })
	for i := range d.ring.stages {
		event, err := d.driver.NewEvent()
		if err != nil {
			return err
		}
		d.onClose(func() error { return d.driver.DestroyEvent(event) })
		d.ring.stages[i] = stage{pinned[i*stageBytes:][:stageBytes], event}
	}
	return nil
}

// nextStage returns the stage that has been idle longest, once the GPU has finished with it, or nil after an error.
func (d *device) nextStage() *stage {
	s := &d.ring.stages[d.ring.next]
	d.ring.next = (d.ring.next + 1) % stages
	if d.err != nil || !d.check(d.driver.WaitEvent(s.sent)) {
		return nil
	}
	return s
}

// upload queues a copy to the device. The caller may change src as soon as it returns.
func (d *device) upload(dst driver.Ptr, src []byte) {
	for part := range slices.Chunk(src, stageBytes) {
		s := d.nextStage()
		if s == nil {
			return
		}
		copy(s.bytes, part)
		d.check(d.driver.Upload(dst, s.bytes[:len(part)], d.stream))
		d.check(d.driver.RecordEvent(s.sent, d.stream))
		dst += stageBytes
	}
}

// download waits for the work on the stream, and fills dst from the device.
func (d *device) download(dst []byte, src driver.Ptr) {
	for part := range slices.Chunk(dst, stageBytes) {
		s := d.nextStage()
		if s == nil {
			return
		}
		if d.check(d.driver.Download(s.bytes[:len(part)], src, d.stream)) && d.check(d.driver.WaitStream(d.stream)) {
			copy(part, s.bytes)
		}
		src += stageBytes
	}
}

// bytesOf returns the memory of values that hold no pointers. Every host that CUDA runs on is little-endian, as GPUs are.
func bytesOf[T any](values []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }
