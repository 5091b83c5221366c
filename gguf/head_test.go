package gguf_test

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/verify/damage"
	"github.com/lockstep/lockstep/tensor"
)

// FuzzReadHead checks that a stream gives the same head as the whole file, however its bytes arrive, and that the head of a
// split model has the tensors of both parts.
func FuzzReadHead(f *testing.F) {
	var parts [2]bytes.Buffer
	for i, name := range []string{"a", "b"} {
		metadata := gguf.Metadata{"split.count": uint16(2), "split.no": uint16(i), "split.tensors.count": int32(2)}
		require.NoError(f, gguf.Write(&parts[i], metadata, []tensor.Tensor{{Name: name, Shape: []int{1}, Data: make([]byte, 4)}}))
	}
	_, err := gguf.ReadHead(bytes.NewReader(parts[0].Bytes()), bytes.NewReader(parts[1].Bytes()))
	require.NoError(f, err)
	f.Add(parts[0].Bytes(), parts[1].Bytes())
	f.Add(sampleBytes(f), []byte{})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		streams, size := []io.Reader{iotest.HalfReader(bytes.NewReader(first))}, len(first)+len(second)
		if len(second) > 0 {
			streams = append(streams, iotest.DataErrReader(bytes.NewReader(second)))
		}
		var head *gguf.File
		var err error
		require.Less(t, damage.Allocated(func() { head, err = gguf.ReadHead(streams...) }), 64*size+1<<20)

		var want []tensor.Tensor
		for i, data := range [][]byte{first, second}[:len(streams)] {
			whole, refused := gguf.Parse(data)
			if refused != nil || err != nil && (len(streams) > 1 || whole.Metadata.Has("split.count")) {
				return
			}
			require.NoError(t, err)
			for _, each := range whole.Tensors {
				each.Data = nil
				want = append(want, each)
			}
			if i == 0 { // NaN is not equal to itself, so the values are compared as they are written
				var written [2]bytes.Buffer
				for j, m := range []gguf.Metadata{whole.Metadata, head.Metadata} {
					delete(m, "general.alignment") // which may ask for 2 GiB of padding
					require.NoError(t, gguf.Write(&written[j], m, nil))
				}
				require.Equal(t, written[0].Bytes(), written[1].Bytes())
			}
		}
		require.Equal(t, want, head.Tensors)
	})
}
