package engine

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
)

// The test families' windows have 40 positions.
func family(name string) string { return "../testdata/families/" + name + ".gguf" }

// tinyWindow is the quickest model with both kinds of layer, for the emulator.
func tinyWindow(t *testing.T) string {
	c := testmodel.Tiny.Build()
	c.Metadata["llama.attention.sliding_window"], c.Metadata["llama.attention.sliding_window_pattern"] = uint32(65), []bool{true, false}
	return c.File(t)
}

// oneTable returns an engine whose layers all keep every position, since it has too many slots for a window each.
func oneTable(t *testing.T, path string, context int) stepper {
	s := newStepper(t, path, Options{Device: "cpu", Threads: 1, Context: context, KVTokens: context, Batch: 16})
	require.Zero(t, s.scheduler.model.WindowPages)
	return s
}

// alone runs a request to its end.
func (s stepper) alone(r Request) *sequence {
	seq := s.submit(r)
	for s.step() {
	}
	return seq
}

// text is n tokens that share no page with another variant's.
func text(n, variant int) []int32 { return testmodel.Prompt(n+1, variant)[1:] }

func asking(tokens int, parts ...[]int32) Request {
	r := subject(1, tokens)
	r.Prompt = slices.Concat(parts...)
	return r
}

// A page that was given back is NoPage in its table, so a step that would read it fails.
func TestKeepingOnlyTheWindowChangesNoBit(t *testing.T) {
	const context = 15 * kernels.PageLen
	// The first two fill the cache, and then both need another page.
	requests := []Request{
		asking(12, text(570, 1)), asking(12, text(320, 1), text(380, 2)), asking(3, text(570, 1)), asking(4, text(130, 1), text(5, 3)),
	}
	for _, c := range []struct {
		path string
		Options
	}{
		{family("gemma3"), Options{Device: "cpu", Chunk: 30, DraftFixed: 5}},
		{family("gemma4"), Options{Device: "cpu", Chunk: 21, DraftFixed: 15}},    // it shares keys between layers
		{family("phi3-window"), Options{Device: "cpu", Chunk: 9, DraftFixed: 3}}, // all its layers slide
		{family("muse-glimmer"), Options{Device: "cpu", Chunk: 65}},
		{family("gpt-oss"), Options{Device: "cpu", Chunk: 17, DraftFixed: 4}},
		{tinyWindow(t), Options{Device: "emu", Chunk: 33, DraftFixed: 2}},
	} {
		t.Run(filepath.Base(c.path)+" on "+c.Device, func(t *testing.T) {
			if c.Device == "emu" && testing.Short() {
				t.Skip("too slow for -short")
			}
			c.Threads, c.Context, c.KVTokens, c.Batch, c.Invariant = 1, context, context, 2, true
			s, plain := newStepper(t, c.path, c.Options), oneTable(t, c.path, context)
			require.NotZero(t, s.scheduler.model.WindowPages)
			var seqs []*sequence
			for _, r := range requests {
				seqs = append(seqs, s.submit(r))
			}
			preempted, cached, drafted := false, 0, 0
			for s.step() {
				preempted = preempted || slices.ContainsFunc(s.scheduler.waiting, func(seq *sequence) bool { return !seq.admitted.IsZero() })
			}
			for i, seq := range seqs {
				assert.Equal(t, finishedFingerprint(t, plain.alone(requests[i])), finishedFingerprint(t, seq), "request %d", i)
				cached, drafted = cached+seq.cached, drafted+seq.draft.counts.Drafted
			}
			assert.True(t, preempted)
			assert.GreaterOrEqual(t, cached, 320+512)
			assert.Equal(t, c.DraftFixed > 0, drafted > 0)
			assert.Zero(t, s.scheduler.pool.WindowInUse())
		})
	}
}

func TestAGPURunsAheadPastItsWindow(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	path, r := tinyWindow(t), asking(8, text(188, 1))
	r.Logits = false
	s := newStepper(t, path, Options{Device: "emu", Invariant: true, Batch: 1, Context: 2048})
	seq, ahead := s.submit(r), false
	for s.step() {
		ahead = ahead || s.scheduler.ahead && seq.table.WindowPages[0] == kernels.NoPage
	}
	assert.True(t, ahead)
	assert.Equal(t, oneTable(t, path, 256).alone(r).tokens, seq.tokens)
}

// A model that drafts for itself is always right, unless it reads a wrong page.
func TestADraftModelKeepsOnlyItsWindow(t *testing.T) {
	path := tinyWindow(t)
	s := newStepper(t, path, Options{Device: "cpu", Threads: 1, Batch: 2, Chunk: 64, Context: 1024, Draft: path, DraftFixed: 7})
	draft, plain := s.scheduler.speculator.predictor.drafter.(*draftModel), oneTable(t, path, 1024)
	require.NotZero(t, draft.WindowPages)
	requests := []Request{asking(700, text(300, 1)), asking(700, text(200, 2)), asking(200, text(300, 1))}
	var seqs []*sequence
	for _, r := range requests {
		seqs = append(seqs, s.submit(r))
	}
	for s.step() {
	}
	for i, seq := range seqs {
		assert.Equal(t, finishedFingerprint(t, plain.alone(requests[i])), finishedFingerprint(t, seq))
		assert.LessOrEqual(t, seq.draft.counts.Drafted-seq.draft.counts.Accepted, 7*300/64, "only while it reads the prompt")
		assert.Greater(t, seq.draft.counts.Accepted, requests[i].MaxTokens*3/4)
	}
	assert.Zero(t, draft.pool.WindowInUse())
}

// Every prompt here is longer than the window pool.
func TestAChatResumesFromItsWindows(t *testing.T) {
	path := family("gemma4-moe")
	s, plain := newStepper(t, path, Options{Device: "cpu", Threads: 1, Batch: 2, Chunk: 64, Context: 2048, KVTokens: 1 << 14}), oneTable(t, path, 2048)
	require.Less(t, s.scheduler.model.WindowPages*kernels.PageLen, 1400)
	ask := func(why string, cached, tokens int, parts ...[]int32) []int32 {
		r := asking(tokens, parts...)
		seq := s.alone(r)
		assert.Equal(t, cached, seq.cached, why)
		assert.Equal(t, finishedFingerprint(t, plain.alone(r)), finishedFingerprint(t, seq), why)
		return seq.tokens
	}
	system := text(200, 1)
	first := ask("nothing is known", 0, 200, system, text(1210, 2))
	ask("the next turn, whose template changed the last 30 tokens", 1536, 2, first[:1580], text(40, 3))
	ask("a next turn without the answer", 1344, 2, first[:1400], text(40, 4))
	ask("the system prompt's window has been evicted", 0, 2, system, text(1600, 5))
	ask("but it is kept once a second prompt has started with it", 192, 2, system, text(1600, 6))
}

func TestSamplesAndScoresShareAWindow(t *testing.T) {
	path, r := family("gemma4-moe"), asking(3, text(900, 1))
	s, plain := newStepper(t, path, Options{Device: "cpu", Threads: 1, Batch: 2, Chunk: 64, Context: 1024}), oneTable(t, path, 1024)
	require.NotZero(t, s.scheduler.model.WindowPages)
	samples, want := []*sequence{s.submit(r), s.submit(r), s.submit(r)}, finishedFingerprint(t, plain.alone(r))
	for s.step() {
	}
	for i, seq := range samples {
		assert.Equal(t, min(i, 1)*896, seq.cached)
		assert.Equal(t, want, finishedFingerprint(t, seq))
	}

	score := func(s stepper, choice int) *sequence {
		seq, err := s.newScoring(ScoreRequest{Tokens: slices.Concat(text(600, 2), text(400, choice)), From: 600})
		require.NoError(t, err)
		require.NoError(t, s.scheduler.submit(seq))
		for s.step() {
		}
		return seq
	}
	for i := range 2 {
		seq := score(s, 3+i)
		assert.Equal(t, i*576, seq.cached)
		assert.Equal(t, score(plain, 3+i).scoring.scores[600:], seq.scoring.scores[600:])
	}
}
