package codebook

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The hashes are those of the gguf Python package's grids, as in gguf.quants.IQ2_S.grid.astype(numpy.int8).
func TestEveryEntry(t *testing.T) {
	for want, values := range map[string]func() []int8{
		"07540ffc1aeaf6ad4d97e96b0fcc765aae39671d4ae4a27bbd0e796fde167c6a": IQ1,
		"05826b5d3e472a3a78f196be62ac78acf81df0f909626e12ab9fa2a5d490dd54": IQ2XXS,
		"06e47aaca60b4dc1d9b5a3f34540437058a6b142b4d7a59d5ded769b4d1bf1de": IQ2XS,
		"e1aa1473412b0552c2174c30ef22ab4073f6a181b85a17056e8249bd2932fd88": IQ2S,
		"46e35f5a997efdee6c99ce57854c8a0d4f0ff8ca57e5e8a60c0793ea580acf5d": IQ3XXS,
		"bd1af4945a1717c65610b0284e4628b9a1ba3b306fae3a06f6e5f597356e349f": IQ3S,
	} {
		data, err := binary.Append(nil, binary.LittleEndian, values())
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprintf("%x", sha256.Sum256(data)))
	}
}
