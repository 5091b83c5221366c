// Package safetensors reads the weights of a Hugging Face checkpoint, single or sharded, without loading them.
//
// A file is the length of a JSON header, that header, and the tensors' bytes.
package safetensors

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/lockstep/lockstep/internal/tensor"
)

// maxHeader is the format's own limit.
const maxHeader = 100_000_000

var floatTypes = map[string]tensor.Type{"F32": tensor.F32, "F16": tensor.F16, "BF16": tensor.BF16}

// Tensor is one tensor in an open file.
type Tensor struct {
	DType string // as the file spells it
	Shape []int  // outermost first, as in PyTorch: a matrix is {rows, columns}
	Data  *io.SectionReader
}

// Type returns the element type, if it is F32, F16 or BF16. Only then is Data sure to have the size that Shape implies.
func (t Tensor) Type() (tensor.Type, bool) {
	typ, ok := floatTypes[t.DType]
	return typ, ok
}

// readDirectory returns a file's tensors by name.
func readDirectory(f *os.File) (map[string]Tensor, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	var start [8]byte
	if _, err := io.ReadFull(f, start[:]); err != nil {
		return nil, errors.New("the file is cut off within its first bytes; download it again")
	}
	length := binary.LittleEndian.Uint64(start[:])
	switch {
	case bytes.Equal(start[:], []byte("version ")):
		return nil, errors.New("this is a Git LFS pointer, not the weights; run `git lfs pull`")
	case length > maxHeader:
		return nil, errors.New("this is not a safetensors file; download it again")
	case int64(length) > info.Size()-8:
		return nil, errors.New("the file is cut off within its header; download it again")
	}
	var header map[string]json.RawMessage
	if err := json.NewDecoder(io.LimitReader(f, int64(length))).Decode(&header); err != nil {
		return nil, fmt.Errorf("the header is damaged (%w); download the file again", err)
	}
	delete(header, "__metadata__")

	data := io.NewSectionReader(f, 8+int64(length), info.Size()-8-int64(length))
	tensors := make(map[string]Tensor, len(header))
	for name, entry := range header {
		if tensors[name], err = locate(entry, data); err != nil {
			return nil, fmt.Errorf("tensor %q %w; download the file again", name, err)
		}
	}
	return tensors, nil
}

// locate finds the tensor that a header's entry describes.
func locate(entry json.RawMessage, data *io.SectionReader) (Tensor, error) {
	var e struct {
		DType   string  `json:"dtype"`
		Shape   []int   `json:"shape"`
		Offsets []int64 `json:"data_offsets"`
	}
	if json.Unmarshal(entry, &e) != nil || len(e.Offsets) != 2 || e.Offsets[0] < 0 || e.Offsets[0] > e.Offsets[1] {
		return Tensor{}, errors.New("has a damaged entry")
	}
	if e.Offsets[1] > data.Size() {
		return Tensor{}, errors.New("is cut off")
	}
	t := Tensor{e.DType, e.Shape, io.NewSectionReader(data, e.Offsets[0], e.Offsets[1]-e.Offsets[0])}
	if typ, ok := t.Type(); ok && !fills(t.Shape, typ.BlockBytes(), t.Data.Size()) {
		return Tensor{}, fmt.Errorf("has %d bytes, which does not fit %s of shape %v", t.Data.Size(), typ, t.Shape)
	}
	return t, nil
}

// fills reports whether elements of that shape take exactly size bytes.
func fills(shape []int, elementBytes int, size int64) bool {
	product := float64(elementBytes) // cannot wrap round, and is exact for any size that a file can have
	for _, n := range shape {
		if n < 0 {
			return false
		}
		product *= float64(n)
	}
	return product == float64(size)
}
