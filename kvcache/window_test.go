package kvcache_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/kvcache"
)

// As in the test of the full pages, a position holds the whole prefix that was written there. The pool is the least that
// WindowPages allows, and each step also writes rows that are then rewound, as a wrong draft's are.
func TestEveryRowFindsItsWindowInTheLeastPool(t *testing.T) {
	hits, shortened, full := 0, 0, 0
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 1))
		window, tables, rows := 1+rng.IntN(14), 1+rng.IntN(4), 1+rng.IntN(16)
		size := kvcache.WindowPages(window, pageLen, tables, rows)
		pool, err := kvcache.New(kvcache.Options{Pages: 200, PageLen: pageLen, MaxIdle: 100, WindowPages: size, Window: window})
		require.NoError(t, err)
		memory, live := make([][pageLen][]int32, size), []*sequence(nil)
		token := func() int32 { return int32(rng.IntN(30) / 29) }

		for range 300 {
			if len(live) < tables {
				s := &sequence{}
				for range 1 + rng.IntN(50) {
					s.tokens = append(s.tokens, token())
				}
				s.computed, _ = pool.Acquire(&s.table, s.tokens)
				if live, hits = append(live, s), hits+s.computed; s.computed < s.table.Known {
					shortened++
				}
			}
			for _, s := range live {
				require.True(t, pool.Slide(&s.table, s.computed, s.computed))
			}
			left := rows
			for _, s := range live {
				n := rng.IntN(left + 1)
				written := append(slices.Clone(s.tokens), slices.Repeat([]int32{9}, n)...)[:s.computed+n]
				require.True(t, pool.Slide(&s.table, s.computed, len(written)), "seed %d", seed)
				for pos := s.computed; pos < len(written); pos++ {
					memory[s.table.WindowPages[pos/pageLen]][pos%pageLen] = written[:pos+1]
				}
				for pos := max(0, s.computed+1-window); pos < len(written); pos++ {
					if got := memory[s.table.WindowPages[pos/pageLen]][pos%pageLen]; !slices.Equal(got, written[:pos+1]) {
						t.Fatalf("seed %d: position %d of %v holds %v", seed, pos, written, got)
					}
				}
				left, s.computed = left-n, min(len(written), len(s.tokens))
			}
			if pool.WindowInUse() == size {
				full++
			}
			live = slices.DeleteFunc(live, func(s *sequence) bool {
				if pool.Publish(&s.table, s.tokens[:s.computed]); s.computed == len(s.tokens) {
					s.tokens = append(s.tokens, token())
				}
				ends := rng.IntN(12) == 0 || !pool.Grow(&s.table, len(s.tokens))
				if ends {
					pool.Release(&s.table)
				}
				return ends
			})
		}
		for _, s := range live {
			pool.Release(&s.table)
		}
		assert.Zero(t, pool.WindowInUse())
		var all kvcache.Table
		require.False(t, pool.Slide(&all, 0, size*pageLen+1))
		require.True(t, pool.Slide(&all, 0, size*pageLen), "every page comes back")
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(all.WindowPages))), size)
	}
	assert.Greater(t, hits, 1000)
	assert.Greater(t, shortened, 100, "prefixes whose last window was gone")
	assert.Greater(t, full, 10, "steps that needed the whole pool")
}
