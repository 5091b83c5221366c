//go:build amd64 || arm64

package cpu

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/kernels"
)

func openForSampling(t testing.TB, threads int) conformance.Open {
	if !Supported() {
		t.Skip("this processor lacks AVX2")
	}
	return func(limits kernels.Limits) (kernels.Backend, error) { return New(limits, Options{Threads: threads}) }
}

func TestSampleMatchesRef(t *testing.T) {
	for _, c := range append(conformance.SampleCases(), conformance.RandomSampleCase(kernels.MaxVocab, 1, 1, 0)) {
		t.Run(c.Name, func(t *testing.T) { require.NoError(t, c.Check(openForSampling(t, 2))) })
	}
}

func TestSampleMatchesRefAtAnySize(t *testing.T) {
	open := openForSampling(t, 1)
	rapid.Check(t, func(t *rapid.T) {
		vocab, seed := rapid.IntRange(1, 3000).Draw(t, "vocab"), rapid.Uint64().Draw(t, "seed")
		require.NoError(t, conformance.RandomSampleCase(vocab, 15, 3, seed).Check(open))
	})
}

// Every weight is the largest, so every lane's sum is as near to overflow as it can be.
func TestSampleWeighsTheLargestRow(t *testing.T) {
	openForSampling(t, 1)
	require.Equal(t, uint64(1)<<60, newLogitList(kernels.MaxVocab).weigh(0, 1))
}

// The weights have an exp of their own. This walks the floats from -0 to -Inf, a vector at a time.
func TestSampleWeighsAsRef(t *testing.T) {
	openForSampling(t, 1)
	list := newLogitList(sampleStep)
	for bits := uint32(1 << 31); bits <= math.Float32bits(minusInf); {
		var want, surprise uint64
		for i := range list {
			list[i] = math.Float32frombits(min(bits, math.Float32bits(minusInf)))
			want += exact.Weight(list[i], 0, 1)
			surprise += exact.Surprise(exact.Depth(list[i], 0, 1))
			bits += 997
		}
		if got := list.weigh(0, 1); got != want {
			t.Fatalf("%v weighs %d, not %d", list, got, want)
		}
		if got := list.surprise(0, 1); got != surprise {
			t.Fatalf("the surprise of %v is %d, not %d", list, got, surprise)
		}
	}
}

func startSampleBench(t testing.TB, bench conformance.SampleBench, sequences int, mask []uint32) func() error {
	be, err := openForSampling(t, sequences)(kernels.Limits{Rows: 1, Outputs: 1, Sequences: sequences, Context: 64})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, be.Close()) })
	step, err := bench.Start(be, sequences, mask)
	require.NoError(t, err)
	return step
}

func TestSampleDoesNotAllocate(t *testing.T) {
	for _, bench := range append(conformance.SampleBenches(), conformance.StageSampleBenches()...) {
		t.Run(bench.Name, func(t *testing.T) {
			step := startSampleBench(t, bench, 2, slices.Repeat([]uint32{0xf0f0f0f0}, kernels.MaskWords(bench.Vocab)))
			require.Zero(t, testing.AllocsPerRun(10, func() { require.NoError(t, step()) }))
		})
	}
}

// BenchmarkSample draws from 128,256 logits on one thread, at -t 0.7 -p 0.9 unless the name says more.
func BenchmarkSample(b *testing.B) {
	for _, bench := range conformance.SampleBenches() {
		b.Run(bench.Name, func(b *testing.B) {
			step := startSampleBench(b, bench, 1, nil)
			for b.Loop() {
				if err := step(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
