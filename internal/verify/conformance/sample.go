package conformance

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/ref"
)

// SampleCases returns the suite for the sampler. Each case is a batch of rows of different shapes, with settings of
// their own, and most follow them for a few steps.
func SampleCases() (cases []Case) {
	cases = append(cases, BenchCase(8200, 1, HardSampleBenches()...), BenchCase(8300, 2, StageSampleBenches()...))
	all := len(rowShapes)
	for i, b := range []sampleBatch{
		{vocab: 1, rows: all, steps: 2},
		{vocab: 2, rows: all, steps: 4},
		{vocab: 31, rows: 3 * all, steps: 4}, // more rows than a GPU launch carries in its parameters
		{vocab: 33, rows: all, steps: 4},
		{vocab: 64, rows: all, steps: 4},
		{vocab: 129, rows: all, steps: 3},
		{vocab: 1000, rows: 2 * all, steps: 3},
		{vocab: 4100, rows: all, steps: 3}, // the smallest that a GPU finishes in several blocks
		{vocab: 12289, rows: all, steps: 2},
		{vocab: 50257, rows: 4, steps: 2},
		{vocab: 128256, rows: 3, steps: 1, defaults: true},
		{vocab: 262144, rows: 3, steps: 1},
	} {
		b.seed = uint64(i)
		cases = append(cases, b.asCase())
	}
	cases = append(cases, scoreCase(1, all), scoreCase(33, 130), scoreCase(4100, all), scoreCase(50257, 2))
	return append(cases, draftCase(33, 40), draftCase(1000, 12), draftCase(9000, 4))
}

// RandomSampleCase returns a case like those of [SampleCases], of any size. The seed chooses its logits and settings.
func RandomSampleCase(vocab, rows, steps int, seed uint64) Case {
	return sampleBatch{vocab: vocab, rows: rows, steps: steps, seed: seed}.asCase()
}

// checkSampler is small enough to run at every start. It still has a row of each shape with random settings, and a row for
// each path of a GPU's sampler. Those are just too long for the short path to take any row.
func checkSampler(open Open) error {
	random := sampleBatch{vocab: 1100, rows: len(rowShapes), steps: 1}
	chosen := playBenches(4400, 1, []SampleBench{
		bench("greedy", peakedLogits, greedy),
		bench("peaked", peakedLogits, repeat).after(0.01),
		bench("a cut between twins", twinLogits, topP(0.5)),
		bench("no cut", peakedLogits, topP(1)),
		bench("flat", flatLogits, temperature(2)),
		bench("a plateau", plateauLogits, topK(3000), minP(1e-9), tempLast, top(2)),
		bench("every stage", peakedLogits, dry, sigma(3), typical, minP(0.01), xtc, temperature(2)).looping(64),
	})
	limits := kernels.Limits{Rows: random.rows, Outputs: random.rows, Sequences: random.rows, Context: 2*longestHistory + 64}
	return sampleCase("sampling", limits, func(be kernels.Backend) ([]sampled, error) {
		first, err := random.play(be)
		if err != nil {
			return nil, err
		}
		second, err := chosen(be)
		if err != nil {
			return nil, err
		}
		third, err := playDrafts(be, 300, 3)
		if err != nil {
			return nil, err
		}
		fourth, err := playScores(be, 300, 4)
		return slices.Concat(first, second, third, fourth), err
	}).Check(open)
}

type sampleBatch struct {
	vocab, rows, steps int
	seed               uint64
	defaults           bool // every row has the default settings and no mask
}

// longestHistory bounds a random prompt, and what a resumed sequence has generated.
const longestHistory = 600

func (b sampleBatch) asCase() Case {
	limits := kernels.Limits{Rows: b.rows, Outputs: b.rows, Sequences: b.rows, Context: 2*longestHistory + b.steps}
	return sampleCase(fmt.Sprintf("sampling %d rows of %d logits", b.rows, b.vocab), limits, b.play)
}

// sampleCase plays on ref and on the back end, and compares the results.
func sampleCase(name string, limits kernels.Limits, play func(kernels.Backend) ([]sampled, error)) Case {
	return Case{name, func(open Open) error {
		want, err := play(ref.New(limits))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		be, err := open(limits)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		got, err := play(be)
		if err := errors.Join(err, be.Close()); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		for i, w := range want {
			if g := got[i]; g.result != w.result {
				return fmt.Errorf("%s: %s gives %s, but ref has %s", name, w.row, g.result, w.result)
			}
		}
		return nil
	}}
}

// A sampled row is described in text. That tells every two floats apart, +0 and -0 included.
type sampled struct{ row, result string }

func (b sampleBatch) play(be kernels.Backend) (all []sampled, err error) {
	rng := rand.New(rand.NewPCG(b.seed, uint64(b.vocab)))
	sampler, err := be.NewSampler(b.vocab)
	if err != nil {
		return nil, err
	}
	buffer, err := be.NewBuffer(b.rows, b.vocab)
	if err != nil {
		return nil, err
	}
	logits := make([]float32, b.rows*b.vocab)
	for r := range b.rows {
		rowShapes[r%len(rowShapes)].fill(rng, logits[r*b.vocab:][:b.vocab])
	}
	if err := be.Write(buffer, logits); err != nil {
		return nil, err
	}

	// The logits stay the same, so that what a sequence has drawn bears on its next draw.
	slots, settings := rng.Perm(b.rows), make([]*kernels.Sampling, b.rows)
	for step := range b.steps {
		var draws []kernels.Draw
		for _, r := range rng.Perm(b.rows) {
			if step > 0 && len(draws) > 0 && rng.IntN(8) == 0 {
				continue // the sequence sits this step out
			}
			if step == 0 || rng.IntN(5) == 0 { // a new sequence takes the slot
				likely := likelyTokens(rng, logits[r*b.vocab:][:b.vocab])
				if settings[r] = randomSettings(rng, b.vocab, likely); b.defaults {
					settings[r] = defaultSettings()
				}
				prompt, generated := randomHistory(rng, likely), randomHistory(rng, likely)
				if err := sampler.Start(slots[r], settings[r], prompt, generated); err != nil {
					return nil, err
				}
			}
			d := kernels.Draw{Row: r, Slot: slots[r]}
			if !b.defaults {
				d.Mask = randomMask(rng, b.vocab)
			}
			draws = append(draws, d)
		}
		results := make([]kernels.Result, len(draws))
		if err := sampler.Sample(buffer, draws, results); err != nil {
			return nil, err
		}
		for i, d := range draws {
			shape := rowShapes[d.Row%len(rowShapes)].name
			row := fmt.Sprintf("seed %d, step %d, row %d (%s, masked: %t, %+v)", b.seed, step, d.Row, shape, d.Mask != nil, *settings[d.Row])
			all = append(all, sampled{row, fmt.Sprintf("%+v", results[i])})
		}
	}

	after := make([]float32, len(logits))
	if err := be.Read(after, buffer, 0); err != nil {
		return nil, err
	}
	if !slices.EqualFunc(after, logits, func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }) {
		return nil, errors.New("the sampler changed the logits")
	}
	return all, nil
}
