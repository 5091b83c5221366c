package transformer_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"path"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/ref"
	"github.com/lockstep/lockstep/transformer"
)

// These families have what else touches the cache: windows, shared keys, QK-norm, sinks and recurrent layers between.
// Their hashes pin the arithmetic, and say nothing of what is right.
var quantizedCacheHashes = map[string]string{
	"gemma4":  "504eb26c3d2aadbe",
	"gpt-oss": "3a1184b0082efccf",
	"qwen35":  "9b2de04967b4d523",
}

func TestAQuantizedCacheStaysCloseAndGivesTheSameBitsEverywhere(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *model.Model, r recording) {
		run := func(o model.Options) [][]float32 {
			o.Context, o.KVType = r.Context, kernels.KVQ8_0
			return logits(t, m, r.Tokens[:70], o)
		}
		want := run(model.Options{Device: "cpu", Threads: 1, Chunk: 1})
		for i, pos := range r.Positions[:slices.Index(r.Positions, 64)+1] {
			assert.Less(t, kl(r.Transformers[i], want[pos]), 5e-3, pos)
		}
		golden, pinned := quantizedCacheHashes[path.Base(t.Name())]
		if !pinned {
			return
		}
		hash := sha256.New()
		require.NoError(t, binary.Write(hash, binary.LittleEndian, slices.Concat(want...)))
		assert.Equal(t, golden, fmt.Sprintf("%.8x", hash.Sum(nil)))
		for _, o := range []model.Options{{Device: "ref"}, {Device: "emu", Invariant: true, NoAutotune: true, Chunk: 23}} {
			assert.Equal(t, want, run(o), o.Device)
		}
	})
}

// pageCounter adds up the size of a page of each cache that is allocated.
type pageCounter struct {
	kernels.Backend
	bytes int
}

func (c *pageCounter) NewKV(layout kernels.KVLayout, pages int) (kernels.KV, error) {
	c.bytes += layout.PageBytes()
	return c.Backend.NewKV(layout, pages)
}

func TestPageBytesIsWhatEachTypeOfCacheAllocates(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *model.Model, _ recording) {
		for _, typ := range []kernels.KVType{kernels.KVQ8_0, kernels.KVF16, 2} {
			be := &pageCounter{Backend: ref.New(kernels.Limits{Rows: 1, Outputs: 1, Sequences: 1, Context: 1})}
			loaded, err := transformer.Load(m.File, be, transformer.Options{KVType: typ, MTP: m.Config.HasMTP()})
			if typ == 2 {
				assert.ErrorContains(t, err, "must be f16 or q8_0")
				continue
			}
			require.NoError(t, err)
			assert.Equal(t, be.bytes, loaded.Config.PageBytes())
			assert.Equal(t, typ == kernels.KVF16, be.bytes == m.Config.PageBytes())
		}
	})
}
