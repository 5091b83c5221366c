package cuda

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/kernels"
)

// These mirror Path.
const (
	greedyPath = iota
	shortPath
	reweighedPath
	summedPath
	longPath
	narrowedPath
)

type pathCounts [narrowedPath + 1]int

// A pathSpy is a back end whose samplers count the jobs that go each way.
type pathSpy struct {
	kernels.Backend
	paths *pathCounts
}

func (s pathSpy) NewSampler(vocab int) (kernels.Sampler, error) {
	made, err := s.Backend.NewSampler(vocab)
	if err != nil {
		return nil, err
	}
	return countingSampler{made.(*sampler), s.paths}, nil
}

type countingSampler struct {
	*sampler
	paths *pathCounts
}

func (s countingSampler) Sample(logits kernels.Buffer, draws []kernels.Draw, results []kernels.Result) error {
	if err := s.sampler.Sample(logits, draws, results); err != nil {
		return err
	}
	for _, job := range s.jobs {
		down := s.down[job.outcome-s.outcomes:]
		s.paths[next[sampleOutcome](&down).path]++
	}
	return nil
}

// checkPaths runs a comparison with ref, and returns how many of its jobs went each way.
func checkPaths(t *testing.T, d driver.Driver, options Options, check func(conformance.Open) error) (paths pathCounts) {
	require.NoError(t, check(func(limits kernels.Limits) (kernels.Backend, error) {
		be, err := opener(d, options)(limits)
		return pathSpy{be, &paths}, err
	}))
	return paths
}

func racing(seed int) *emu.Driver {
	return emu.New(emu.Options{Profile: []emu.Profile{emu.H100, emu.T4}[seed%2], Seed: uint64(seed), Races: true})
}

func benchNamed(t *testing.T, name string) conformance.SampleBench {
	all := slices.Concat(conformance.SampleBenches(), conformance.HardSampleBenches())
	i := slices.IndexFunc(all, func(b conformance.SampleBench) bool { return b.Name == name })
	require.NotEqual(t, -1, i, name)
	return all[i]
}

func TestEachKindOfRowTakesItsPath(t *testing.T) {
	const vocab, steps = 8200, 2 // a second step meets what the first left in the workspace
	for path, names := range map[int][]string{
		greedyPath:    {"peaked/greedy"},
		shortPath:     {"peaked", "peaked/penalties", "peaked/half-masked", "peaked/few-allowed", "peaked/min-p", "flat/top-k", "peaked/cold"},
		reweighedPath: {"cut-between-twins", "cut-between-twins/penalties"},
		summedPath:    {"peaked/no-cut"},
		longPath:      {"flat", "plateau", "flat/penalties", "plateau/all-cuts"},
	} {
		t.Run(names[0], func(t *testing.T) {
			t.Parallel()
			var benches []conformance.SampleBench
			for _, name := range names {
				benches = append(benches, benchNamed(t, name))
			}
			var want pathCounts
			want[path] = steps * len(names)
			assert.Equal(t, want, checkPaths(t, racing(path), Options{}, conformance.BenchCase(vocab, steps, benches...).Check))
		})
	}
}

func TestTheProbeTakesEveryPathOfTheSampler(t *testing.T) {
	probe := func(open conformance.Open) error { return conformance.Probe(open, conformance.Needs{}) }
	assert.NotContains(t, checkPaths(t, racing(0), Options{}, probe), 0)
}

// randomRow returns a row whose weights fall by a power law, as a language model's do, with random settings. The plan has
// little to spare on such rows, the more so where the likely tokens are adjacent.
func randomRow(seed uint64, vocab int) conformance.SampleBench {
	rng := rand.New(rand.NewPCG(seed, 0))
	pick := func(values ...float64) float64 { return values[rng.IntN(len(values))] }
	logits, order := make([]float32, vocab), rng.Perm(vocab)
	if rng.IntN(2) == 0 {
		slices.Sort(order[:rng.IntN(vocab)])
	}
	slope, offset, noise, grain := 0.7+3*rng.Float64(), pick(0, 30, -1000), pick(0, 1), pick(1e-6, 1e-6, 0.5)
	for rank, token := range order {
		logits[token] = float32(offset + grain*math.Round((noise*rng.NormFloat64()-slope*math.Log(float64(1+rank)))/grain))
	}
	s := kernels.Sampling{
		Repeat: 1, InvTemp: float32(pick(1, 1/0.7, 3)), TempLast: rng.IntN(4) == 0, Seed: rng.Uint64(),
		TopK: int(pick(0, 0, 0, 5, 20)), Top: int(pick(0, 0, 0, 3)), Presence: float32(pick(0, 0, 2)),
		TopP: uint64(pick(1, 0.9, 0.99, rng.Float64()) * kernels.FullShare), MinP: uint64(pick(0, 0, 0, 0.05, 1e-4) * kernels.FullWeight),
	}
	b := rowOf(logits, func(to *kernels.Sampling) { *to = s })
	b.Name, b.Generated = fmt.Sprint("random row ", seed), 0.01
	if rng.IntN(4) == 0 {
		b.Allow = func(token int, _ float32) bool { return token%3 > 0 }
	}
	return b
}

func rowOf(logits []float32, change func(*kernels.Sampling)) conformance.SampleBench {
	return conformance.SampleBench{Vocab: len(logits), Fill: func(_ *rand.Rand, row []float32) { copy(row, logits) }, Change: change}
}

func TestRandomPowerLawRowsMatchRef(t *testing.T) {
	const vocab, rows = 6001, 40
	var benches []conformance.SampleBench
	for seed := range uint64(rows) {
		benches = append(benches, randomRow(seed, vocab))
	}
	paths := checkPaths(t, racing(2), Options{}, conformance.BenchCase(vocab, 2, benches...).Check)
	for _, path := range []int{shortPath, summedPath, longPath} {
		assert.Positive(t, paths[path], "path %d", path)
	}
}

// Each pair of rows has the two values of top-p on either side of a change in the cut. An estimate that was off by more than
// its stated error would decide one of them, and wrongly.
func TestACutTooCloseForTheEstimateIsWeighedExactly(t *testing.T) {
	const vocab, invTemp = 5000, 1 / 0.7
	var benches []conformance.SampleBench
	for seed := range uint64(6) {
		rng, logits := rand.New(rand.NewPCG(seed, 1)), make([]float32, vocab)
		for i := range logits {
			logits[i] = float32(1 + 0.3*float64(seed)*rng.NormFloat64())
		}
		logits[rng.IntN(vocab-1)], logits[vocab-1] = 7+float32(seed), 6.5+float32(seed)
		total := new(big.Int)
		for _, logit := range logits {
			total.Add(total, new(big.Int).SetUint64(exact.Weight(logit, slices.Max(logits), invTemp)))
		}
		below := new(big.Int).Div(new(big.Int).Lsh(big.NewInt(kernels.FullWeight), 32), total).Uint64() // the best token alone reaches this share
		for _, topP := range []uint64{below, below + 1} {
			benches = append(benches, rowOf(logits, func(s *kernels.Sampling) { s.InvTemp, s.TopP = invTemp, topP }))
		}
	}
	paths := checkPaths(t, racing(3), Options{}, conformance.BenchCase(vocab, 1, benches...).Check)
	assert.Equal(t, pathCounts{reweighedPath: len(benches)}, paths)
}

// The cut takes one token from a plateau that is too light for the plan's first list, and too wide for any. The plateau's
// heights span an octave, over which the error of a rough mass goes through its whole range.
func TestAListThatJustFallsShortIsRefused(t *testing.T) {
	const vocab = sampleRunLen + 100
	var benches []conformance.SampleBench
	for step := range 6 {
		logits := slices.Repeat([]float32{-9.6 - math.Ln2*float32(step)/6}, vocab)
		logits[0] = 0
		light := float64(exact.Weight(logits[1], 0, 1)) / kernels.FullWeight
		topP := uint64((1 + light/2) / (1 + (vocab-1)*light) * kernels.FullShare)
		benches = append(benches, rowOf(logits, func(s *kernels.Sampling) { s.InvTemp, s.TopP = 1, topP }))
	}
	paths := checkPaths(t, racing(5), Options{}, conformance.BenchCase(vocab, 1, benches...).Check)
	assert.Equal(t, pathCounts{longPath: len(benches)}, paths)
}

// With every splitter at -Inf the whole row lands in one bin, which is more than shared memory holds.
func TestARowThatDefeatsTheSplittersIsStillExact(t *testing.T) {
	const vocab = 3 * sampleRunLen
	logits := make([]float32, vocab)
	benchNamed(t, "flat").Fill(rand.New(rand.NewPCG(3, 4)), logits)
	bytesLoaded := func() uint64 {
		d := racing(4)
		paths := checkPaths(t, d, Options{}, conformance.BenchCase(vocab, 1, rowOf(logits, nil)).Check)
		assert.Equal(t, pathCounts{longPath: 1}, paths)
		return d.Counters()["sample"].BytesLoaded
	}
	usual := bytesLoaded()
	for i := range uint32(vocab / sampleChunk) { // as Classifier picks them in its first launch
		hash := i * 0x9e3779b9
		hash = (hash ^ hash>>15) * 0x85ebca6b
		logits[i*sampleChunk+hash>>24] = float32(math.Inf(-1))
	}
	assert.Greater(t, bytesLoaded(), usual+2*8*vocab, "the keys were not read several times")
}

// A gridSpy keeps the shape of the last launch.
type gridSpy struct {
	driver.Driver
	blocks, finishers int
}

func (s *gridSpy) LaunchKernel(l *driver.Launch, stream driver.Stream) error {
	params := l.Params
	s.blocks, s.finishers = int(l.Grid.X), int(next[sampleArgs](&params).finishers)
	return s.Driver.LaunchKernel(l, stream)
}

func TestSampleTuningChangesTheLaunchAndNoBit(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	for _, c := range []struct {
		choice Tunable
		tokens int // for each unit of it
		used   func(*gridSpy) int
	}{
		{sampleBlocks, sampleBlockTokens, func(s *gridSpy) int { return s.blocks }},
		{sampleFinishers, sampleRunLen, func(s *gridSpy) int { return s.finishers }},
	} {
		for _, value := range c.choice.Candidates {
			t.Run(fmt.Sprint(c.choice.Name, "=", value), func(t *testing.T) {
				t.Parallel()
				vocab := (value + 1) * c.tokens
				races := value == c.choice.Candidates[0] // the detector is too slow for the rest, which run the same code
				d := &gridSpy{Driver: claim{emu.New(emu.Options{Seed: uint64(value), Races: races}), driver.MultiprocessorCount, 1000}}
				both := conformance.BenchCase(vocab, 1, benchNamed(t, "peaked"), benchNamed(t, "flat"))
				paths := checkPaths(t, d, Options{Tuning: map[string]int{c.choice.Name: value}}, both.Check)
				assert.Equal(t, pathCounts{shortPath: 1, longPath: 1}, paths)
				assert.Equal(t, value, c.used(d))
			})
		}
	}
}
