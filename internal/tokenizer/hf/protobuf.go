package hf

import (
	"encoding/binary"
	"iter"
)

// A message is a protocol buffer in its wire format. It is read where it lies, so no file can make it allocate.
type message []byte

type field struct {
	key    uint64
	number uint64  // a varint, or the bits of a float
	bytes  message // a string or a nested message
}

// cut returns the first field and the rest, or false if there is no whole field.
func (m message) cut() (f field, rest message, ok bool) {
	tag, n := binary.Uvarint(m)
	if n <= 0 {
		return f, nil, false
	}
	f.key, m = tag>>3, m[n:]
	switch value, n := binary.Uvarint(m); {
	case tag&7 == 0 && n > 0:
		f.number = value
		return f, m[n:], true
	case tag&7 == 1 && len(m) >= 8:
		return f, m[8:], true
	case tag&7 == 2 && n > 0 && value <= uint64(len(m)-n):
		f.bytes = m[n:][:value]
		return f, m[n:][value:], true
	case tag&7 == 5 && len(m) >= 4:
		f.number = uint64(binary.LittleEndian.Uint32(m))
		return f, m[4:], true
	}
	return f, nil, false
}

func (m message) valid() bool {
	ok := true
	for ok && len(m) > 0 {
		_, m, ok = m.cut()
	}
	return ok
}

func (m message) all(key uint64) iter.Seq[field] {
	return func(yield func(field) bool) {
		for f, rest, ok := m.cut(); ok; f, rest, ok = rest.cut() {
			if f.key == key && !yield(f) {
				return
			}
		}
	}
}

// bytes returns nil if there is no such field. Here and in number, the last one counts.
func (m message) bytes(key uint64) (last message) {
	for f := range m.all(key) {
		last = f.bytes
	}
	return last
}

func (m message) number(key, fallback uint64) uint64 {
	for f := range m.all(key) {
		fallback = f.number
	}
	return fallback
}
