package engine

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/grammar"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/verify/effort"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/sampler"
)

// addStages turns on the stages that depend on the order of the tokens, or that take a kernel of their own.
func addStages(c *sampler.Config) {
	c.DRYMultiplier, c.DRYBase, c.DRYAllowedLength, c.DRYPenaltyLastN, c.DRYSequenceBreakers = 0.5, 1.3, 1, 40, []string{"\n"}
	c.TopNSigma, c.Typical, c.XTCProbability, c.XTCThreshold = 3, 0.95, 0.3, 0.05
}

// echo is a stage on the host that favours the token before the last.
type echo struct{}

func (echo) Process(logits []float32, _, generated []int32) {
	if n := len(generated); n >= 2 {
		logits[generated[n-2]] += 2
	}
}

// randomRequest has any settings, and a prompt that repeats itself and ends a little short of a page's edge.
func randomRequest(t *testing.T, rng *rand.Rand, tokens int) Request {
	maybe := func(value float64) float64 { return value * float64(rng.IntN(2)) }
	r := Request{
		Prompt: slices.Repeat(testmodel.Prompt(6, rng.IntN(3)), 11)[:kernels.PageLen-1-rng.IntN(tokens/2)],
		Sampling: sampler.Config{
			Temperature: maybe(0.7), TopK: int(maybe(5)), TopP: 1 - maybe(0.2), MinP: maybe(0.1), TempLast: rng.IntN(2) == 0,
			RepeatPenalty: 1 + maybe(0.3), RepeatLastN: 1 + rng.IntN(9), FrequencyPenalty: maybe(0.2), PresencePenalty: maybe(0.2),
			LogitBias: map[int32]float64{token("a"): maybe(6), token("b"): maybe(6)}, Seed: rng.Uint64(),
		},
		MaxTokens: tokens - rng.IntN(tokens/4), Top: rng.IntN(3), LogProb: rng.IntN(2) == 0, Logits: rng.IntN(3) > 0, SplitReasoning: true,
	}
	if r.Sampling.Seed%2 == 0 {
		addStages(&r.Sampling)
	}
	if r.Sampling.Seed%3 == 0 {
		r.Sampling.Processors = []sampler.Processor{echo{}}
	}
	var err error
	switch rng.IntN(4) {
	case 0:
		r.Grammar, err = grammar.Regex(`(name is [a-c]+\. ){1,3}`)
		require.NoError(t, err)
	case 1:
		r.Stop = []string{"ba"}
	default:
		r.IgnoreEOS = true
	}
	return r
}

// transcript hashes all that a finished sequence's caller would see, but for which tokens were drafted.
func transcript(t *testing.T, seq *sequence) string {
	hash, drafted := sha256.New(), 0
	err := seq.out.receive(t.Context(), func(token Token) error {
		if token.Drafted {
			drafted++
		}
		token.Drafted = false
		_, err := fmt.Fprintf(hash, "%+v\n", token)
		return err
	})
	assert.Contains(t, []int{0, 1}, drafted-seq.draft.counts.Accepted, "only a token that ends the text is drafted and saves no step")
	return fmt.Sprintf("%d tokens, %q, %v, %x", len(seq.tokens), seq.finish, err, hash.Sum(nil))
}

// plainly runs the requests one by one, without speculation.
func plainly(t *testing.T, path string, requests []Request) (transcripts []string) {
	s := newStepper(t, path, Options{Device: "cpu", Threads: 1, Context: 128, NoSpeculation: true})
	for _, r := range requests {
		seq := s.submit(r)
		for s.step() {
		}
		require.Zero(t, seq.draft.counts)
		transcripts = append(transcripts, transcript(t, seq))
	}
	return transcripts
}

// checkSpeculation runs requests as they trickle in, with too few pages for all, and beside one that is cancelled.
func checkSpeculation(t *testing.T, path string, o Options, requests []Request, want []string) (sum Speculation, preempted bool) {
	o.Threads, o.Context, o.Batch, o.KVTokens, o.Invariant, o.NoAutotune = 1, 128, 3, 4*kernels.PageLen, true, true
	o.DraftMax = kernels.MaxDraft
	s := newStepper(t, path, o)
	cancelled := s.submit(Request{Prompt: testmodel.Prompt(3, 1), IgnoreEOS: true})
	var seqs []*sequence
	for step := 0; s.step() || len(seqs) < len(requests); step++ {
		if len(seqs) < len(requests) {
			seqs = append(seqs, s.submit(requests[len(seqs)]))
		}
		if step == 4 {
			s.scheduler.cancel(cancelled)
		}
		for _, seq := range seqs {
			if d := &seq.draft; d.byModel && o.Draft == path {
				for i, drawn := range seq.tokens[d.offeredAt:min(d.offeredAt+len(d.Guesses), len(seq.tokens))] {
					require.Equal(t, drawn, d.Guesses[i].Token, "a model that drafts for itself is never wrong")
				}
			}
		}
		preempted = preempted || slices.ContainsFunc(s.scheduler.waiting, func(seq *sequence) bool { return len(seq.tokens) > seq.promptLen })
	}
	for i, seq := range seqs {
		assert.Equal(t, want[i], transcript(t, seq), "request %d with %+v", i, o)
		c := seq.draft.counts
		sum = Speculation{sum.Steps + c.Steps, sum.Drafted + c.Drafted, sum.Accepted + c.Accepted}
	}
	assert.Zero(t, s.scheduler.pool.InUse())
	return sum, preempted
}

func TestSpeculationChangesNothingInAnyFamily(t *testing.T) {
	paths, err := filepath.Glob("../testdata/families/*.gguf")
	require.NoError(t, err)
	if testing.Short() {
		paths = []string{recurrentModel}
	}
	others := []string{"../testdata/families/qwen35.gguf", "../testdata/families/mistral.gguf"}
	for i, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".gguf")
		if path != recurrentModel && !effort.Takes(name, 4) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rng := rand.New(rand.NewPCG(18, uint64(i)))
			var requests []Request
			for range 6 {
				requests = append(requests, randomRequest(t, rng, 40))
			}
			want, anyPreempted := plainly(t, path, requests), false
			// The model drafts for itself and is always right. Another is mostly wrong. With neither, it is n-grams or the MTP layer.
			for _, draft := range []string{path, others[i%2], ""} {
				for _, fixed := range []int{0, 1 + rng.IntN(4), 5 + rng.IntN(11)} {
					got, preempted := checkSpeculation(t, path, Options{Device: "cpu", Draft: draft, DraftFixed: fixed}, requests, want)
					anyPreempted = anyPreempted || preempted
					if fixed > 0 && draft == path {
						assert.Greater(t, got.Accepted, got.Drafted/2, "it made most drafts; filler takes its place while it lacks pages")
					} else if fixed > 0 && draft != "" {
						assert.Less(t, got.Accepted, got.Drafted, "some drafts were wrong")
					}
				}
			}
			assert.True(t, anyPreempted)

			if testing.Short() {
				return
			}
			// The emulator is slow, so the families take the drafters in turn.
			requests = []Request{randomRequest(t, rng, 6), randomRequest(t, rng, 6)}
			requests[0].Prompt, requests[1].Prompt = requests[0].Prompt[:2], requests[1].Prompt[:7]
			o := Options{Device: "emu", DraftFixed: 3}
			if i%4 == 0 && name != "qwen35-stacked" {
				o.Draft = path
			}
			got, _ := checkSpeculation(t, path, o, requests, plainly(t, path, requests))
			assert.Positive(t, got.Drafted)
		})
	}
}

func TestSpeculationChangesNothingOnAGPUAtPageEdges(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	t.Parallel()
	path, rng := testmodel.Tiny.Build().File(t), rand.New(rand.NewPCG(18, 0))
	var requests []Request
	for range 3 {
		r := randomRequest(t, rng, 12)
		r.Grammar, r.Stop, r.IgnoreEOS = nil, nil, true // so that all three need a second page
		requests = append(requests, r)
	}
	want, anyPreempted := plainly(t, path, requests), false
	for _, o := range []Options{{Draft: path, DraftFixed: 7}, {DraftFixed: 2}} {
		o.Device = "emu"
		got, preempted := checkSpeculation(t, path, o, requests, want)
		assert.Positive(t, got.Drafted)
		anyPreempted = anyPreempted || preempted
	}
	assert.True(t, anyPreempted)
}

// Without Invariant a GPU multiplies several rows by F16 weights on tensor cores. It must not for a draft, whose length follows
// the clock: one seed would then give many texts.
func TestDraftsKeepTheBitsOfAGPUsDefaultMode(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	t.Parallel()
	const path = "../testdata/families/qwen3.gguf"
	run := func(o Options) string {
		o.Device, o.NoAutotune, o.Context = "emu", true, 64
		return generateFingerprint(t, open(t, path, o), subject(3, 18))
	}
	assert.Equal(t, run(Options{NoSpeculation: true}), run(Options{Draft: path, DraftFixed: kernels.MaxDraft}))
}

func TestAStepVerifiesWithOnePassAndOneSamplerLaunch(t *testing.T) {
	path := testmodel.Tiny.Build().File(t)
	s := newStepper(t, path, Options{Device: "emu", NoAutotune: true, Context: 64, Draft: path, DraftFixed: 5})
	seq := s.submit(subject(3, 20))
	s.step()
	emulator := device.Emulator(s.scheduler.model.Backend)
	emulator.ResetCounters()
	s.step()
	assert.Equal(t, Speculation{Steps: 1, Drafted: 5, Accepted: 5}, seq.draft.counts)
	assert.Len(t, seq.tokens, 3+1+6)
	assert.EqualValues(t, 1, emulator.Calls().GraphLaunches)
	assert.EqualValues(t, 1, emulator.Counters()["sample"].Launches)
}

func TestWrongDraftsStayOutOfThePrefixCache(t *testing.T) {
	path := testmodel.Tiny.Build().File(t)
	e := open(t, path, Options{Device: "cpu", Threads: 1, DraftFixed: 9})
	first := subject(kernels.PageLen-10, 2*kernels.PageLen)
	result, err := e.Generate(t.Context(), first, nil)
	require.NoError(t, err)
	require.Greater(t, result.Speculation.Drafted, 2*result.Speculation.Accepted)

	next := subject(1, 4)
	next.Prompt = slices.Concat(first.Prompt, result.Tokens)
	result, err = e.Generate(t.Context(), next, nil)
	require.NoError(t, err)
	assert.Equal(t, 2*kernels.PageLen, result.CachedTokens)
	assert.Equal(t, generateFingerprint(t, open(t, path, Options{Device: "ref", NoSpeculation: true}), next), generateFingerprint(t, e, next))
}

func TestDraftsFollowThoughtsAndAGrammar(t *testing.T) {
	path := testmodel.Tiny.Build().File(t)
	g, err := grammar.Regex(`xy(ab|12)z`)
	require.NoError(t, err)
	r := Request{
		Prompt: []int32{token("q"), token("<think>")}, Grammar: g, Logits: true,
		Sampling: force(token("m"), token("n"), token("</think>"), token("x"), token("y"), token("12")),
	}
	want, err := open(t, path, Options{Device: "cpu", NoSpeculation: true}).Generate(t.Context(), r, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"mn", "xy12z"}, []string{want.Reasoning, want.Text})
	for _, draft := range []string{path, ""} {
		got, err := open(t, path, Options{Device: "cpu", Draft: draft, DraftFixed: 8}).Generate(t.Context(), r, nil)
		require.NoError(t, err)
		assert.Equal(t, []any{want.Reasoning, want.Text, want.Tokens}, []any{got.Reasoning, got.Text, got.Tokens})
		// The draft model gets all right. The grammar forces "z" at least.
		assert.GreaterOrEqual(t, got.Speculation.Accepted, map[bool]int{true: 6, false: 1}[draft != ""])
	}
}

func TestTextThatAGrammarForcesIsDrafted(t *testing.T) {
	const text = "only one way"
	g, err := grammar.Regex(text)
	require.NoError(t, err)
	result, err := openTiny(t, Options{DraftFixed: kernels.MaxDraft}).Generate(t.Context(), Request{Prompt: []int32{1}, Grammar: g}, nil)
	require.NoError(t, err)
	assert.Equal(t, text, result.Text)
	assert.GreaterOrEqual(t, result.Speculation.Accepted, len(text)/2, "no n-gram of it is in the prompt")
}

func TestADraftModelWithAnotherVocabularyIsRefusedBeforeLoading(t *testing.T) {
	path := testmodel.Tiny.Build().File(t)
	renamed := testmodel.Tiny.Build()
	renamed.Metadata["tokenizer.ggml.tokens"].([]string)[token("ab")] = "ba"
	for draft, why := range map[string]string{Demo: "tokens, and the model's has", renamed.File(t): `is "ba", and the model's is "ab"`} {
		_, err := Open(path, Options{Draft: draft, Progress: func(int64, int64) { t.Error("weights were loaded") }})
		assert.ErrorContains(t, err, draft+" cannot be the draft model: its vocabulary")
		assert.ErrorContains(t, err, why)
	}
	for _, o := range []Options{{NoSpeculation: true, Draft: path}, {DraftMax: 16}, {DraftMax: 2, DraftFixed: 3}} {
		_, err := Open(path, o)
		assert.ErrorContains(t, err, "draft", "%+v", o)
	}
}
