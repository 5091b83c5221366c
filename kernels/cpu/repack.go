//go:build amd64 || arm64

package cpu

import (
	"encoding/binary"
	"unsafe"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// A matrix is a series of panels, each as many rows as a vector has lanes. A panel holds the first field of each of its
// rows, then the second of each, and so on, so that one load brings a field of every row. No field is wider than a lane.
// It takes the same bytes as the file does, but for rows of zeros that fill up the last pair of panels.
type matrix struct {
	base.Matrix
	panels     []byte
	panelBytes int
	pairs      int // of panels
	form       form
	kernel     matmulKernel
	unpacker
	unpackedBytes int  // of a pair of panels; 0 if there is no unpacker
	anyTile       bool // the unpacker takes every batch of more than one token, and tiles that are not full
}

// NewMatrix implements [kernels.Allocator]. It keeps nothing of t.Data.
func (be *backend) NewMatrix(t tensor.Tensor) (kernels.Matrix, error) {
	return be.Repack(t, func([]byte) {})
}

// Repack is NewMatrix that calls copied with each share of t.Data that it will not read again.
func (be *backend) Repack(t tensor.Tensor, copied func(data []byte)) (kernels.Matrix, error) {
	if err := base.CheckWeights(t); err != nil {
		return nil, err
	}
	if hasCodebook(t.Type) {
		fillCodes()
	}
	lanes := be.isa.lanes
	m := &matrix{
		Matrix: base.NewMatrix(t), form: be.isa.formFor(t.Type), kernel: be.isa.matmuls[t.Type],
		panelBytes: lanes * t.Type.Bytes(t.Cols()), pairs: ceilDiv(t.Rows(), 2*lanes),
	}
	var err error
	if m.panels, err = be.memory.weights(2 * m.pairs * m.panelBytes); err != nil {
		return nil, err
	}
	// Threads that touch a fresh huge page together each clear one, so their shares are large.
	items := min(m.pairs, max(be.pool.threads, len(m.panels)/(4*hugePageBytes)))
	be.pool.run(&repacking{m, t, lanes, items, copied}, items)
	be.input.reserve(m.form, be.limits.Rows, t.Cols())
	be.embedding.reserve(t)
	be.matmul.reserveUnpacked(m, be.isa, be.limits.Rows)
	return m, nil
}

type repacking struct {
	*matrix
	source       tensor.Tensor
	lanes, items int
	copied       func(data []byte)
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
	offset := func(pair int) int { return min(2*pair*r.lanes, t.Rows()) * t.Type.Bytes(t.Cols()) }
	r.copied(t.Data[offset(first):offset(end)])
}

var le = binary.LittleEndian

// A rowWriter writes one row's fields into its panel.
type rowWriter struct {
	panel       []byte
	lanes, lane int
	at          int // where the next field of the panel's first row goes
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
