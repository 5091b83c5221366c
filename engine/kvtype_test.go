package engine

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/kernels"
)

// Drafts come from n-grams in a model with windows, and from the other's layer for multi-token prediction.
func TestAQuantizedCacheKeepsItsBitsThroughBatchesDraftsAndThePrefixCache(t *testing.T) {
	for _, name := range []string{"gemma3", "qwen35-stacked"} {
		path, rng := "../testdata/families/"+name+".gguf", rand.New(rand.NewPCG(8, 0))
		alone := newStepper(t, path, Options{Device: "cpu", Threads: 1, Context: 128, NoSpeculation: true, KVType: kernels.KVQ8_0})
		require.Equal(t, name == "qwen35-stacked", alone.scheduler.model.Config.HasMTP())
		var requests []Request
		var want []string
		for range 6 {
			r := randomRequest(t, rng, 40)
			r.Logits = true
			seq := alone.submit(r)
			for alone.step() {
			}
			requests, want = append(requests, r), append(want, transcript(t, seq))
		}
		assert.NotEqual(t, plainly(t, path, requests[:1]), want[:1], "F16 gives other bits")
		for _, draft := range []string{path, ""} {
			got, _ := checkSpeculation(t, path, Options{Device: "cpu", Draft: draft, DraftFixed: 4, KVType: kernels.KVQ8_0}, requests, want)
			assert.Positive(t, got.Drafted)
		}

		e, r := open(t, path, Options{Device: "cpu", Threads: 1, Context: 128, KVType: kernels.KVQ8_0}), subject(70, 4)
		assert.Equal(t, generateFingerprint(t, e, r), generateFingerprint(t, e, r), "cold and cached")
		result, err := e.Generate(t.Context(), r, nil)
		require.NoError(t, err)
		assert.Equal(t, kernels.PageLen, result.CachedTokens)
	}
}
