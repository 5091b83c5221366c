package kvcache_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/kvcache"
)

const pageLen = 4

type sequence struct {
	table    kvcache.Table
	tokens   []int32
	computed int
}

// The model keeps, in each position of each page, the whole prefix that was written there, as real keys depend on it.
// Sequences come and go at random over a two-token alphabet, so that prefixes often match.
func TestRandomTrafficNeverLeaksOrSharesAWrittenPage(t *testing.T) {
	hits, refusals := 0, 0
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 0))
		pages := 4 + rng.IntN(20)
		pool, memory := newPool(t, pages, pageLen, rng.IntN(pages+1)), make([][pageLen][]int32, pages)
		var live []*sequence
		token := func() int32 { return int32(rng.IntN(8) / 7) }

		for range 500 {
			holders := map[int32]int{}
			for _, s := range live {
				for _, page := range s.table.Pages {
					holders[page]++
				}
				for pos := range s.computed {
					if got := memory[s.table.Pages[pos/pageLen]][pos%pageLen]; !slices.Equal(got, s.tokens[:pos+1]) {
						t.Fatalf("seed %d: position %d of %v holds %v", seed, pos, s.tokens, got)
					}
				}
			}
			require.Equal(t, len(holders), pool.InUse())

			i := rng.IntN(len(live) + 1)
			if i == len(live) {
				s, ok := &sequence{}, false
				for range 1 + rng.IntN(3*pageLen+2) {
					s.tokens = append(s.tokens, token())
				}
				if s.computed, ok = pool.Acquire(&s.table, s.tokens); ok {
					require.Less(t, s.computed, len(s.tokens))
					live, hits = append(live, s), hits+s.computed
				} else {
					require.Empty(t, s.table.Pages)
					require.Greater(t, len(holders)+(len(s.tokens)+pageLen-1)/pageLen, pages, "there was room")
					refusals++
				}
				continue
			}
			switch s := live[i]; {
			case rng.IntN(6) == 0:
				pool.Release(&s.table)
				live = slices.Delete(live, i, i+1)
			case s.computed < len(s.tokens):
				for end := min(len(s.tokens), s.computed+1+rng.IntN(9)); s.computed < end; s.computed++ {
					page := s.table.Pages[s.computed/pageLen]
					require.Equal(t, 1, holders[page], "a page that is written has one owner")
					memory[page][s.computed%pageLen] = slices.Clone(s.tokens[:s.computed+1])
				}
				pool.Publish(&s.table, s.tokens[:s.computed])
			case pool.Grow(&s.table, len(s.tokens)+1):
				s.tokens = append(s.tokens, token())
			}
		}
		for _, s := range live {
			pool.Release(&s.table)
		}
		var all kvcache.Table
		require.True(t, pool.Grow(&all, pages*pageLen), "every page comes back")
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(all.Pages))), pages)
	}
	assert.Greater(t, hits, 1000)
	assert.Greater(t, refusals, 100)
}

// run computes tokens, lets go of their pages, and returns how many tokens were cached.
func run(t *testing.T, pool *kvcache.Pool, tokens ...int32) int {
	var table kvcache.Table
	cached, ok := pool.Acquire(&table, tokens)
	require.True(t, ok)
	pool.Publish(&table, tokens)
	pool.Release(&table)
	return cached
}

func TestOnlyWholePagesBeforeTheLastTokenAreShared(t *testing.T) {
	pool := newPool(t, 16, 2, 16)
	assert.Equal(t, 0, run(t, pool, 1, 2, 3, 4))
	assert.Equal(t, 2, run(t, pool, 1, 2, 3, 4))
	assert.Equal(t, 4, run(t, pool, 1, 2, 3, 4, 5))
	assert.Equal(t, 2, run(t, pool, 1, 2, 3, 9, 5))
	assert.Equal(t, 0, run(t, pool, 3, 4, 5), "the same tokens at another position")
}

func TestTheLeastRecentlyUsedPrefixGoesFirstFromItsEnd(t *testing.T) {
	pool := newPool(t, 16, 2, 3)
	run(t, pool, 1, 1, 1, 1, 0)
	run(t, pool, 2, 2, 2, 2, 0)
	assert.Equal(t, 4, run(t, pool, 2, 2, 2, 2, 0))
	assert.Equal(t, 2, run(t, pool, 1, 1, 1, 1, 0))
}

func newPool(t *testing.T, pages, pageLen, maxIdle int) *kvcache.Pool {
	pool, err := kvcache.New(kvcache.Options{Pages: pages, PageLen: pageLen, MaxIdle: maxIdle})
	require.NoError(t, err)
	return pool
}

func TestImpossibleSizesAreRefused(t *testing.T) {
	for _, o := range []kvcache.Options{{Pages: 1}, {PageLen: 1}, {Pages: 1, PageLen: 1, MaxIdle: -1}, {Pages: 1, PageLen: 1, Snapshots: -1},
		{Pages: 1, PageLen: 1, WindowPages: 1}} {
		_, err := kvcache.New(o)
		assert.ErrorContains(t, err, "a pool cannot have", "%+v", o)
	}
}

func TestMemoryFollowsUse(t *testing.T) {
	pool, err := kvcache.New(kvcache.Options{Pages: 1 << 30, PageLen: 2, MaxIdle: 4, IdleTables: 2})
	require.NoError(t, err)
	for i := range int32(300) {
		var table kvcache.Table
		tokens := []int32{i, i, i, i}
		pool.Acquire(&table, tokens)
		require.Less(t, slices.Max(table.Pages), int32(4+2), "short sequences take the same pages again")
		pool.Publish(&table, tokens)
		pool.Release(&table)
	}
	long := make([]int32, 101)
	run(t, pool, long...)
	run(t, pool, slices.Repeat([]int32{1}, 101)...)
	assert.Equal(t, 100, run(t, pool, long...), "long ones raise the bound")
}
