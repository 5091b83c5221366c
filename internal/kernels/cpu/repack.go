//go:build amd64 || arm64

package cpu

import (
	"encoding/binary"
	"fmt"
	"unsafe"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/tensor"
)

// A matrix is a series of panels, each as many rows as a vector has lanes. A panel holds the first field of each of its
// rows, then the second of each, and so on, so that one load brings a field of every row. No field is wider than a lane.
// It takes the same bytes as the file does, but for rows of zeros that fill up the last pair of panels.
type matrix struct {
	kernels.Shape
	typ        tensor.Type
	panels     []byte
	panelBytes int
	pairs      int // of panels
	form       form
	kernel     productKernel
}

func (m *matrix) Stored() tensor.Type { return m.typ }

// NewMatrix implements [kernels.Allocator]. It keeps nothing of t.Data.
func (be *Backend) NewMatrix(t tensor.Tensor) (kernels.Matrix, error) {
	kernel, ok := be.isa.products[t.Type]
	if !ok {
		return nil, fmt.Errorf("tensor %s is %s, which the cpu device cannot multiply by", t.Name, t.Type)
	}
	lanes := be.isa.lanes
	m := &matrix{
		Shape: kernels.NewShape(t.Rows(), t.Cols()), typ: t.Type, form: formFor(t.Type), kernel: kernel,
		panelBytes: lanes * t.Type.Bytes(t.Cols()), pairs: ceilDiv(t.Rows(), 2*lanes),
	}
	var err error
	if m.panels, err = be.memory.weights(2 * m.pairs * m.panelBytes); err != nil {
		return nil, err
	}
	// Threads that touch a fresh huge page together each clear one, so their shares are large.
	items := min(m.pairs, max(be.pool.threads, len(m.panels)/(4*hugePageBytes)))
	be.pool.run(&repacking{m, t, lanes, items}, items)
	be.input.reserve(m.form, be.limits.Rows, t.Cols())
	be.embedding.reserve(t, lanes)
	return m, nil
}

type repacking struct {
	*matrix
	source       tensor.Tensor
	lanes, items int
}

func (r *repacking) do(_, item int) {
	t, rowBytes := r.source, r.panelBytes/r.lanes
	first, end := share(r.pairs, r.items, item)
	step := roundUp(256, t.Type.BlockBytes()) // so little of each row that the panel's part stays in the fastest cache
	for panel := 2 * first; panel < 2*end; panel++ {
		w := rowWriter{panel: r.panels[panel*r.panelBytes:][:r.panelBytes], lanes: r.lanes}
		for at := 0; at < rowBytes; at += step {
			for lane := range min(r.lanes, r.Rows()-panel*r.lanes) {
				w.lane, w.at = lane, at*r.lanes
				w.row(t.Type, t.Data[(panel*r.lanes+lane)*rowBytes:][at:min(at+step, rowBytes)])
			}
		}
	}
}

var le = binary.LittleEndian

// A rowWriter writes one row's fields into its panel.
type rowWriter struct {
	panel       []byte
	lanes, lane int
	at          int // where the next field of the panel's first row goes
}

// row writes the layouts that gen/formats.go reads. Package tensor describes the file's.
func (w *rowWriter) row(t tensor.Type, src []byte) {
	switch t {
	case tensor.F32:
		put[uint32](w, src)
		return
	case tensor.F16:
		put[uint16](w, src)
		return
	}
	for size := t.BlockBytes(); len(src) > 0; src = src[size:] {
		switch block := src[:size]; t {
		case tensor.Q8_0, tensor.Q4_0:
			putFours[uint32](w, block[2:])
			putValue(w, le.Uint16(block))
		case tensor.Q5_0:
			putFours[uint32](w, block[6:])
			putValue(w, transposeBits(le.Uint32(block[2:])))
			putValue(w, le.Uint16(block))
		case tensor.Q4_K:
			w.blockQ4K(block)
		case tensor.Q6_K:
			w.blockQ6K(block)
		}
	}
}

// blockQ4K deals the 96 bits of scales and minimums out again, so that the kernel can treat every chunk alike.
func (w *rowWriter) blockQ4K(block []byte) {
	a, b, shared := uint64(le.Uint32(block[4:])), uint64(le.Uint32(block[8:])), uint64(le.Uint32(block[12:]))
	scales := a&0x3f3f3f3f | (shared&0x0f0f0f0f|a>>2&0x30303030)<<32 // a byte each
	mins := b&0x3f3f3f3f | (shared>>4&0x0f0f0f0f|b>>2&0x30303030)<<32
	headers, nibbles := scales|mins&0x3030303030303030<<2, uint64(0)
	for chunk := range 4 {
		putFours[uint32](w, block[16+32*chunk:][:32])
		putValue(w, uint16(headers))
		nibbles |= (mins&0x0f | mins&0x0f00<<8) << (4 * chunk)
		headers, mins = headers>>16, mins>>16
	}
	putValue(w, le.Uint16(block))
	putValue(w, le.Uint16(block[2:]))
	putValue(w, uint32(nibbles))
}

// blockQ6K puts the six bits of each weight together, so that most weights are one instruction away.
func (w *rowWriter) blockQ6K(block []byte) {
	var fields [96]byte
	group := func(at int, low0, low1, top0, top1 uint64) { // of 16 weights, whose bits are lowest in these bytes
		const nibbles, pairs = 0x0f0f0f0f0f0f0f0f, 0x0303030303030303
		first, second := low0&nibbles|top0&pairs<<4, low1&nibbles|top1&pairs<<4
		last := second >> 32
		le.PutUint64(fields[at:], first|last&0x03030303<<6|last&0x0c0c0c0c<<36)
		le.PutUint32(fields[at+8:], uint32(second|last&0x30303030<<2))
	}
	for half := range 2 {
		for g := range 2 {
			low, top := (*[48]byte)(block[64*half+16*g:]), (*[16]byte)(block[128+32*half+16*g:])
			a0, a1, b0, b1 := le.Uint64(low[:]), le.Uint64(low[8:]), le.Uint64(low[32:]), le.Uint64(low[40:])
			t0, t1 := le.Uint64(top[:]), le.Uint64(top[8:])
			group(12*g, a0, a1, t0, t1)
			group(12*g+24, b0, b1, t0>>2, t1>>2)
			group(12*g+48, a0>>4, a1>>4, t0>>4, t1>>4)
			group(12*g+72, b0>>4, b1>>4, t0>>6, t1>>6)
		}
		for chunk := range 2 {
			putFours[uint32](w, fields[48*chunk:][:48])
			putFours[uint8](w, block[192+8*half+4*chunk:][:4])
		}
	}
	putValue(w, le.Uint16(block[208:]))
}

// transposeBits moves bit i to bit i/4 of byte i%4.
func transposeBits(x uint32) (transposed uint32) {
	for b := range 4 {
		bits := x >> b & 0x11111111
		bits = (bits | bits>>3) & 0x03030303
		bits = (bits | bits>>6) & 0x000f000f
		transposed |= (bits | bits>>12) & 0xff << (8 * b)
	}
	return transposed
}

type field interface{ uint8 | uint16 | uint32 }

// put writes src as fields of type T.
func put[T field](w *rowWriter, src []byte) {
	size := int(unsafe.Sizeof(T(0)))
	fours := len(src) &^ (4*size - 1)
	if fours > 0 {
		putFours[T](w, src[:fours])
	}
	for i := fours; i < len(src); i += size {
		putValue(w, *(*T)(unsafe.Pointer(&src[i])))
	}
}

// putFours is put for a multiple of four fields. Loading spends its time here, so the bounds are checked only once.
func putFours[T field](w *rowWriter, src []byte) {
	size := int(unsafe.Sizeof(T(0)))
	step := size * w.lanes
	dst := unsafe.Pointer(&w.panel[w.at:][:len(src)*w.lanes][w.lane*size])
	w.at += len(src) * w.lanes
	for i, at := 0, 0; i < len(src); i, at = i+4*size, at+4*step {
		four, to := (*[4]T)(unsafe.Pointer(&src[i])), unsafe.Add(dst, at)
		*(*T)(to), *(*T)(unsafe.Add(to, step)) = four[0], four[1]
		*(*T)(unsafe.Add(to, 2*step)), *(*T)(unsafe.Add(to, 3*step)) = four[2], four[3]
	}
}

func putValue[T field](w *rowWriter, value T) {
	size := int(unsafe.Sizeof(value))
	*(*T)(unsafe.Pointer(&w.panel[w.at+w.lane*size:][:size][0])) = value
	w.at += size * w.lanes
}
