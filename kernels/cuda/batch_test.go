package cuda

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/kernels"
)

// decodeAt returns a row for each of some sequences, all at one position.
func decodeAt(sequences, pos int) *kernels.Batch {
	b := &kernels.Batch{Pages: slices.Repeat([][]int32{make([]int32, kernels.Pages(pos+1))}, sequences)}
	for seq := range int32(sequences) {
		b.Rows = append(b.Rows, kernels.Row{Pos: int32(pos), Seq: seq})
	}
	return b
}

func TestALongContextChangesNoLaunchOfAShallowBatch(t *testing.T) {
	launches := func(context int) (all []string) {
		opened, err := open(emu.New(emu.Options{}), kernels.Limits{Rows: 32, Outputs: 32, Sequences: 32, Context: context}, Options{})
		require.NoError(t, err)
		defer opened.Close()
		be, rows := kernels.Backend(opened).(*backend), &buffer{Shape: base.NewShape(32, 8192)}
		kv, err := be.NewKV(kernels.KVLayout{Heads: 2, HeadDim: 128}, 1)
		require.NoError(t, err)
		require.NoError(t, be.do(func() error {
			for _, b := range []*kernels.Batch{decodeAt(32, 4000), decodeAt(8, 4000), decodeAt(1, 8000), decodeAt(1, 10)} {
				k := be.bucketOf(b)
				plan := be.newPlan(k, func(b *kernels.Batch) { be.Attend(b, rows, rows, rows, kv, &kernels.Attention{Heads: 16}) })
				all = append(all, fmt.Sprint(plan.steps[len(plan.steps)-1].blocks, len(k.encode(make([]int32, maxBatchWords(be.limits)), b))))
			}
			return nil
		}))
		return all
	}
	assert.Equal(t, launches(8192), launches(1<<20))
}

func TestOnlyTheWindowOfItsTableGoesUp(t *testing.T) {
	b, k := decodeAt(1, 999*kernels.PageLen), bucket{rows: 1, windows: true}
	b.WindowPages = [][]int32{append(slices.Repeat([]int32{kernels.NoPage}, 998), 7, 3)}
	words := k.encode(make([]int32, 2000), b)
	assert.Len(t, words[k.pagesAt():], 1000+2)
	table := int(words[k.windowRowsAt()+2])
	assert.Equal(t, []int32{7, 3}, words[k.pagesAt()+table+998:])
}
