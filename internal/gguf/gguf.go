// Package gguf reads and writes GGUF, the file format of llama.cpp's models: versions 2 and 3, little-endian.
//
// A file is a header, typed metadata, a directory of tensors, and the tensors' bytes. Reading maps the file into memory
// and copies no weights.
package gguf

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/lockstep/lockstep/internal/mmap"
	"github.com/lockstep/lockstep/internal/tensor"
)

const (
	magic            = "GGUF"
	alignmentKey     = "general.alignment"
	defaultAlignment = 32
	maxDimensions    = 4
)

// File is a parsed GGUF file.
type File struct {
	Version  int
	Metadata Metadata
	Tensors  []tensor.Tensor // in file order; one whose type is not [tensor.Type.Known] has no data

	data    []byte
	index   map[string]int // a tensor's name to its place in Tensors
	mapping *mmap.File     // nil if the caller supplied the bytes
}

// Open maps a file and parses it. The tensors' data is valid until Close.
func Open(path string) (*File, error) {
	mapping, err := mmap.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	} else if err != nil {
		return nil, err
	}
	f, err := Parse(mapping.Data)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), mapping.Close())
	}
	f.mapping = mapping
	return f, nil
}

// Tensor returns the tensor of that name, if there is one.
func (f *File) Tensor(name string) (tensor.Tensor, bool) {
	i, ok := f.index[name]
	if !ok {
		return tensor.Tensor{}, false
	}
	return f.Tensors[i], true
}

// Bytes returns the whole file.
func (f *File) Bytes() []byte { return f.data }

// Evict says that a tensor has been copied elsewhere, so its pages need not stay in memory. It remains readable.
func (f *File) Evict(t tensor.Tensor) {
	if f.mapping != nil {
		f.mapping.Evict(t.Data)
	}
}

// Close releases the tensors' data. The metadata stays valid.
func (f *File) Close() error {
	if f.mapping == nil {
		return nil
	}
	return f.mapping.Close()
}

func alignUp(n, alignment int) int { return (n + alignment - 1) / alignment * alignment }
