package tensor_test

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/tensor"
)

type pair struct {
	Type          tensor.Type
	Bytes, Floats []byte
}

// recorded reads what scripts/record_formats.py took from the gguf Python package.
func recorded(t *testing.T) (r struct {
	Decoded, Encoded []pair
	Layouts          []struct {
		Type          tensor.Type
		Name          string
		Weights, Size int
	}
}) {
	data, err := os.ReadFile("testdata/blocks.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &r))
	return r
}

func TestDecodeGivesThePythonPackagesBits(t *testing.T) {
	var seen []tensor.Type
	for _, p := range recorded(t).Decoded {
		values := make([]float32, len(p.Floats)/4)
		p.Type.Decode(values, p.Bytes)
		got, err := binary.Append(nil, binary.LittleEndian, values)
		require.NoError(t, err)
		assert.Equal(t, p.Floats, got, p.Type)
		seen = append(seen, p.Type)
	}
	assert.Subset(t, seen, tensor.SupportedTypes())
}

// scripts/compare_types.py recorded these from a model that llama-quantize made with an importance matrix.
func TestDecodeOfLlamaQuantizesBlocks(t *testing.T) {
	var blocks []struct {
		Type   tensor.Type
		Bytes  []byte
		SHA256 string
	}
	data, err := os.ReadFile("testdata/quantized.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &blocks))
	seen := []tensor.Type{tensor.F32, tensor.F16, tensor.BF16}
	for _, b := range blocks {
		values := make([]float32, len(b.Bytes)/b.Type.BlockBytes()*b.Type.BlockLen())
		b.Type.Decode(values, b.Bytes)
		got, err := binary.Append(nil, binary.LittleEndian, values)
		require.NoError(t, err)
		assert.Equal(t, b.SHA256, fmt.Sprintf("%x", sha256.Sum256(got)), b.Type)
		seen = append(seen, b.Type)
	}
	assert.Subset(t, seen, tensor.SupportedTypes())
}

func TestEncodeGivesThePythonPackagesBytes(t *testing.T) {
	pairs := recorded(t).Encoded
	require.Len(t, pairs, 5)
	for _, p := range pairs {
		values := make([]float32, len(p.Floats)/4)
		_, err := binary.Decode(p.Floats, binary.LittleEndian, values)
		require.NoError(t, err)
		got := make([]byte, p.Type.Bytes(len(values)))
		p.Type.Encode(got, values)
		assert.Equal(t, p.Bytes, got, p.Type)
	}
}

func TestLayouts(t *testing.T) {
	for _, l := range recorded(t).Layouts {
		require.True(t, l.Type.Known(), l.Name)
		assert.Equal(t, l.Name, l.Type.String())
		assert.Equal(t, l.Weights, l.Type.BlockLen(), l.Name)
		if l.Name != "Q8_1" { // the Python package counts its two scales as floats, and ggml stores halves
			assert.Equal(t, l.Size, l.Type.BlockBytes(), l.Name)
		}
	}
	assert.Equal(t, "type 4", tensor.Type(4).String())
	assert.False(t, tensor.Type(1<<31).Known())
}

func TestRandomWeightsHaveAboutTheDeviationAskedFor(t *testing.T) {
	for _, kind := range tensor.SupportedTypes() {
		values := tensor.Random(kind, 64, 512, rand.New(rand.NewPCG(1, 1)), 0.02).Floats()
		var sum, squares float64
		for _, v := range values {
			sum, squares = sum+float64(v), squares+float64(v*v)
		}
		n := float64(len(values))
		assert.InDelta(t, 0, sum/n, 0.003, kind)
		assert.InEpsilon(t, 0.02, math.Sqrt(squares/n), 0.15, kind)
	}
}
