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
			put[uint32](w, block[2:])
			put[uint16](w, block[:2])
		case tensor.Q5_0:
			put[uint32](w, block[6:])
			putValue(w, transposeBits(binary.LittleEndian.Uint32(block[2:])))
			put[uint16](w, block[:2])
		case tensor.Q4_K:
			w.blockQ4K(block)
		case tensor.Q6_K:
			w.blockQ6K(block)
		}
	}
}

// blockQ4K deals the 96 bits of scales and minimums out again, so that the kernel can treat every chunk alike.
func (w *rowWriter) blockQ4K(block []byte) {
	le := binary.LittleEndian
	a, b, shared := uint64(le.Uint32(block[4:])), uint64(le.Uint32(block[8:])), uint64(le.Uint32(block[12:]))
	scales := a&0x3f3f3f3f | (shared&0x0f0f0f0f|a>>2&0x30303030)<<32 // a byte each
	mins := b&0x3f3f3f3f | (shared>>4&0x0f0f0f0f|b>>2&0x30303030)<<32
	headers, nibbles := scales|mins&0x3030303030303030<<2, uint64(0)
	for chunk := range 4 {
		put[uint32](w, block[16+32*chunk:][:32])
		putValue(w, uint16(headers))
		nibbles |= (mins&0x0f | mins&0x0f00<<8) << (4 * chunk)
		headers, mins = headers>>16, mins>>16
	}
	put[uint16](w, block[:4])
	putValue(w, uint32(nibbles))
}

// blockQ6K puts the six bits of each weight together, so that most weights are one instruction away.
func (w *rowWriter) blockQ6K(block []byte) {
	le := binary.LittleEndian
	var fields [48]byte
	for chunk := range 4 {
		half, nibble := chunk/2, uint(chunk%2*4)
		low, top := (*[64]byte)(block[64*half:]), (*[32]byte)(block[128+32*half:])
		eight := func(i int) uint64 { // weights i to i+7 of the chunk
			pair := nibble + uint(i/32*2)
			return le.Uint64(low[i:])>>nibble&0x0f0f0f0f0f0f0f0f | le.Uint64(top[i%32:])>>pair&0x0303030303030303<<4
		}
		for g := range 4 {
			first, second := eight(16*g), eight(16*g+8)
			last := second >> 32
			le.PutUint64(fields[12*g:], first|last&0x03030303<<6|last&0x0c0c0c0c<<36)
			le.PutUint32(fields[12*g+8:], uint32(second|last&0x30303030<<2))
		}
		put[uint32](w, fields[:])
		put[uint8](w, block[192+4*chunk:][:4])
	}
	put[uint16](w, block[208:])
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

// put writes src as fields of type T. This is the loop that loading spends its time in, so it checks its bounds once.
func put[T field](w *rowWriter, src []byte) {
	size := int(unsafe.Sizeof(T(0)))
	dst, from := unsafe.Pointer(&w.panel[w.at:][:len(src)*w.lanes][w.lane*size]), unsafe.Pointer(&src[0])
	for i, lanes := 0, w.lanes; i < len(src); i += size {
		*(*T)(unsafe.Add(dst, i*lanes)) = *(*T)(unsafe.Add(from, i))
	}
	w.at += len(src) * w.lanes
}

func putValue[T field](w *rowWriter, value T) {
	size := int(unsafe.Sizeof(value))
	*(*T)(unsafe.Pointer(&w.panel[w.at+w.lane*size:][:size][0])) = value
	w.at += size * w.lanes
}
