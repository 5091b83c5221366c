package gguf

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/zstd"

	"github.com/lockstep/lockstep/internal/mmap"
)

const zstdMagic = "\x28\xb5\x2f\xfd"

// contents is the mapped bytes of one file.
type contents struct {
	*mmap.File
	temporary string // a file to remove afterwards, where the system could not at once
}

func openContents(path string) (*contents, error) {
	mapping, err := mmap.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	} else if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(mapping.Data, []byte(zstdMagic)) {
		return &contents{File: mapping}, nil
	}
	defer mapping.Close()
	c, err := unpack(mapping.Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// unpack writes to a nameless temporary file. Unlike the heap, that gives its pages back once a device has the weights.
func unpack(packed []byte) (*contents, error) {
	decoder, err := zstd.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	unpacked := bufio.NewReader(decoder)
	// A file that is something else is refused before it takes any room.
	if start, err := unpacked.Peek(512); err != nil && !errors.Is(err, io.EOF) {
		return nil, damaged("it cannot be unpacked (%v)", err)
	} else if err := checkMagic(start); err != nil {
		return nil, fmt.Errorf("once unpacked: %w", err)
	}

	out, err := os.CreateTemp("", "lockstep-*.gguf")
	if err != nil {
		return nil, noRoom(err)
	}
	c := &contents{File: &mmap.File{}}
	if os.Remove(out.Name()) != nil {
		c.temporary = out.Name()
	}
	var mapping *mmap.File
	size, err := io.Copy(out, unpacked)
	if _, unwritten := errors.AsType[*fs.PathError](err); unwritten {
		err = noRoom(err)
	} else if err != nil {
		err = damaged("it cannot be unpacked (%v)", err)
	} else if mapping, err = mmap.Map(out, int(size)); err == nil {
		c.File = mapping
	}
	if err := errors.Join(err, out.Close()); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func noRoom(err error) error {
	return fmt.Errorf("cannot unpack it (%w); set TMPDIR to a folder with room, or run `zstd -d` on it", err)
}

func (c *contents) close() error {
	err := c.Close()
	if c.temporary != "" {
		err, c.temporary = errors.Join(err, os.Remove(c.temporary)), ""
	}
	return err
}
