package model

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/ref"
)

// countsKV is a back end that only adds up the pools that it is asked for.
type countsKV struct {
	kernels.Backend
	bytes int
}

func (be *countsKV) NewKV(layout kernels.KVLayout, pages int) (kernels.KV, error) {
	be.bytes += pages * layout.PageBytes()
	return be.Backend.NewKV(layout, 1)
}

// gemma3 returns a model with the layers and the window of a real one. Their heads are all alike, so a ratio of sizes holds for any.
func gemma3(t *testing.T, layers, window uint32) *Model {
	f, err := gguf.Open("../../testdata/families/gemma3.gguf")
	require.NoError(t, err)
	defer f.Close()
	c := testmodel.Contents{Metadata: f.Metadata}
	c.Metadata["gemma3.block_count"], c.Metadata["gemma3.attention.sliding_window"] = layers, window
	for _, tensor := range f.Tensors {
		if name, first := strings.CutPrefix(tensor.Name, "blk.0."); first {
			for i := range layers {
				tensor.Name = fmt.Sprintf("blk.%d.%s", i, name)
				c.Tensors = append(c.Tensors, tensor)
			}
		} else if !strings.HasPrefix(tensor.Name, "blk.") {
			c.Tensors = append(c.Tensors, tensor)
		}
	}
	deep, err := Open(c.File(t))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, deep.File.Close()) })
	return deep
}

func TestGemma3At32kTakesAThirdOfTheKVMemory(t *testing.T) {
	const context = 32768
	for _, c := range []struct {
		name            string
		layers, window  uint32
		batch, contexts int
	}{
		{"1B", 26, 512, 1, 1}, {"1B", 26, 512, 8, 8}, {"1B", 26, 512, 8, 1},
		{"4B", 34, 1024, 1, 1}, {"4B", 34, 1024, 8, 8},
		{"27B", 62, 1024, 1, 1}, {"27B", 62, 1024, 8, 8}, {"27B", 62, 1024, 8, 2},
	} {
		m := gemma3(t, c.layers, c.window)
		r := m.speculative(Options{Batch: c.batch})
		sizes := r.sizes(context, c.contexts*context)
		be := &countsKV{Backend: ref.New(sizes.Limits)}
		_, err := r.loadOn(be, sizes, nil)
		require.NoError(t, err)

		everyPosition := c.contexts * context * int(c.layers) * 2 * 48 * 2 // a key and a value of 48 halves
		assert.LessOrEqual(t, 3*be.bytes, everyPosition, "%+v", c)
		assert.Equal(t, be.bytes, r.kvBytes(sizes))
		t.Logf("%+v: %d window pages, %.1f%%", c, sizes.WindowPages, 100*float64(be.bytes)/float64(everyPosition))
	}
}
