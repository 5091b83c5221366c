package engine

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lockstep/lockstep/internal/verify/testmodel"
)

func TestALongContextAllocatesNoMoreUntilItIsUsed(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux keeps the untouched pools outside the heap that this test counts")
	}
	path := testmodel.Tiny.Build().File(t)
	allocated := func(context int) float64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		s := newStepper(t, path, Options{Device: "cpu", Threads: 1, Context: context})
		for i := range 20 {
			s.alone(Request{Prompt: testmodel.Prompt(5, i), Sampling: force(testmodel.EOS)})
		}
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	usual := allocated(8192)
	assert.Less(t, allocated(1<<20), 1.1*usual)
}

func TestThePrefixCacheFillsOnlyAKVCacheThatWasAskedFor(t *testing.T) {
	path := testmodel.Tiny.Build().File(t)
	for kvTokens, cached := range map[int]int{0: 0, 1 << 16: 256} {
		s := newStepper(t, path, Options{Device: "cpu", Threads: 1, Batch: 1, Context: 1 << 16, KVTokens: kvTokens})
		for i := range usualLen/256 + 2 {
			s.alone(asking(1, slices.Repeat([]int32{int32(10 + i)}, 257)))
		}
		assert.Equal(t, cached, s.alone(asking(1, slices.Repeat([]int32{10}, 257))).cached)
	}
}
