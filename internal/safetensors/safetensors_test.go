package safetensors

import (
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/tensor"
)

// Package convert's tests read files that transformers wrote. These spell theirs out, to get them wrong.

func file(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

func open(t *testing.T, files map[string]string) (*Checkpoint, error) {
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
	}
	c, err := Open(dir)
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, c.Close()) })
	}
	return c, err
}

func TestShardsMakeOneCheckpoint(t *testing.T) {
	c, err := open(t, map[string]string{
		IndexFile: `{"weight_map": {"a": "1.safetensors", "b": "1.safetensors", "c": "2.safetensors"}}`,
		"1.safetensors": file(`{"__metadata__": {"format": "pt"},
			"b": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [4, 8]},
			"a": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]}}   `, "aaaabbbb"),
		"2.safetensors": file(`{"c": {"dtype": "I8", "shape": [3], "data_offsets": [0, 3]}}`, "ccc"),
	})
	require.NoError(t, err)
	contents := map[string]string{}
	for name, found := range c.Tensors {
		data, err := io.ReadAll(found.Data)
		require.NoError(t, err)
		contents[name] = string(data)
	}
	assert.Equal(t, map[string]string{"a": "aaaa", "b": "bbbb", "c": "ccc"}, contents)
	assert.Equal(t, []int{1, 2}, c.Tensors["b"].Shape)
	typ, _ := c.Tensors["b"].Type()
	assert.Equal(t, tensor.BF16, typ)
	_, ok := c.Tensors["c"].Type()
	assert.False(t, ok)
}

func TestBadFilesAreNamed(t *testing.T) {
	entry := func(shape, offsets string) string {
		return file(`{"w": {"dtype": "F16", "shape": `+shape+`, "data_offsets": `+offsets+`}}`, "1234")
	}
	for _, c := range []struct{ content, want string }{
		{"", "cut off within its first bytes"},
		{entry("[2]", "[0, 4]")[:20], "cut off within its header"},
		{"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
		{"<!DOCTYPE html>", "not a safetensors file"},
		{file("{]", ""), "header is damaged"},
		{entry("[3]", "[0, 6]"), `"w" is cut off`},
		{entry("[2]", "[4, 0]"), "damaged entry"},
		{entry("[2]", "[-2, 2]"), "damaged entry"},
		{entry("[2]", "[4]"), "damaged entry"},
		{entry("[1]", "[0, 4]"), "does not fit"},
		{entry("[-1, -2]", "[0, 4]"), "does not fit"},
		{entry("[4294967296, 4294967296]", "[0, 0]"), "does not fit"}, // the product wraps to 0
	} {
		_, err := open(t, map[string]string{SingleFile: c.content})
		assert.ErrorContains(t, err, c.want)
		assert.ErrorContains(t, err, SingleFile)
	}
}

func TestBadFoldersAreNamed(t *testing.T) {
	shard := file(`{"w": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]}}`, "1234")
	const two = `{"weight_map": {"w": "1.safetensors", "x": "2.safetensors"}}`
	for want, files := range map[string]map[string]string{
		"has neither":                          {"pytorch_model.bin": ""},
		"does not list any shard":              {IndexFile: "{}"},
		"2.safetensors: this shard is missing": {IndexFile: two, "1.safetensors": shard},
		`"w" is in another shard too`:          {IndexFile: two, "1.safetensors": shard, "2.safetensors": shard},
		`lists "../1.safetensors"`:             {IndexFile: `{"weight_map": {"w": "../1.safetensors"}}`},
		`lists "config.json"`:                  {IndexFile: `{"weight_map": {"w": "config.json"}}`},
	} {
		_, err := open(t, files)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(`{"__metadata__": {"a": "b"}, "w": {"dtype": "F16", "shape": [2, 1], "data_offsets": [0, 4]}}`, "abcd")
	f.Fuzz(func(t *testing.T, header, data string) {
		c, err := open(t, map[string]string{"model.safetensors": file(header, data)})
		if err != nil {
			return
		}
		for _, each := range c.Tensors {
			read, err := io.ReadAll(each.Data)
			require.NoError(t, err)
			require.Len(t, read, int(each.Data.Size()))
		}
	})
}
