// Package invariance is an experiment: run one prompt many times among other traffic, and count the different results.
package invariance

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/record"
)

// Arm is one way of running the model.
type Arm string

// The arms.
const (
	Invariant Arm = "invariant"  // with Options.Invariant
	Default   Arm = "default"    // without it
	SplitSums Arm = "split-sums" // a demonstration of what other engines do; ordinary generation never uses it
)

// Arms lists them in the order in which they are best read.
var Arms = []Arm{Invariant, Default, SplitSums}

// Experiment says what to run.
type Experiment struct {
	Path     string         // of the model
	Options  engine.Options // Batch is how many requests are in flight, at least 1
	Prompt   string
	Settings record.Settings // MaxTokens is at least 1
	Runs     int
	// Progress, if set, is told how many of an arm's runs are done, from 0. Its error ends the arm.
	Progress func(done int) error
}

// Finding is what one arm gave.
type Finding struct {
	Arm            Arm         `json:"arm"`
	Device         string      `json:"device"`
	Runs           int         `json:"runs"`
	DistinctLogits int         `json:"distinct_logits"`
	DistinctTexts  int         `json:"distinct_texts"`
	Divergence     *Divergence `json:"first_divergence,omitempty"`
}

// Divergence is the earliest token at which any run left the first.
type Divergence struct {
	Index  int       `json:"index"`
	Before string    `json:"before"` // the text on which they agree
	Sides  [2]Choice `json:"sides"`  // the first run's, then the other's
}

// Choice is what one run did at a divergence.
type Choice struct {
	ID   int32   `json:"id"`
	Text string  `json:"text"`
	Gap  float32 `json:"gap"` // between its two best logits
}

// A trial is one run of the prompt.
type trial struct {
	record.Record
	pieces []string // the text that each token showed
}

// Run runs one arm: the prompt once alone, and then again and again among random requests.
func (x Experiment) Run(ctx context.Context, arm Arm) (Finding, error) {
	if err := x.report(0); err != nil {
		return Finding{}, err
	}
	options := x.Options
	options.Invariant = arm == Invariant
	if arm == SplitSums {
		device.Register(splitDevice, openSplitSums)
		options.Device = splitDevice
	}
	e, err := engine.Open(x.Path, options)
	if err != nil {
		return Finding{}, err
	}
	defer e.Close()
	prompt, err := x.Settings.Encode(e, nil, x.Prompt)
	if err != nil {
		return Finding{}, err
	}

	subject := record.Job{Prompt: prompt, Config: record.Config{Settings: x.Settings}, Top: 2, Hash: true}
	alone, err := runTrial(ctx, e, subject)
	if err == nil {
		err = x.report(1)
	}
	if err != nil {
		return Finding{}, err
	}
	trials, jobs := []trial{alone}, x.traffic(subject, e.Info())
	err = record.InOrder(ctx, len(jobs), options.Batch,
		func(ctx context.Context, i int) (trial, error) { return runTrial(ctx, e, jobs[i]) },
		func(i int, t trial) error {
			if !jobs[i].Hash { // a filler
				return nil
			}
			trials = append(trials, t)
			return x.report(len(trials))
		})
	if err != nil {
		return Finding{}, err
	}
	return summarize(arm, trials), nil
}

func (x Experiment) report(done int) error {
	if x.Progress == nil {
		return nil
	}
	return x.Progress(done)
}

// traffic returns the other runs of the subject, shuffled among twice as many fillers of random tokens and lengths.
func (x Experiment) traffic(subject record.Job, info engine.Info) (jobs []record.Job) {
	const longestFiller = 24
	rng := rand.New(rand.NewPCG(x.Settings.Seed, 0))
	for range x.Runs - 1 {
		jobs = append(jobs, subject)
		for range 2 {
			filler := record.Job{Prompt: make([]int32, 1+rng.IntN(min(longestFiller, info.Context-1)))}
			for i := range filler.Prompt {
				filler.Prompt[i] = rng.Int32N(int32(info.Vocab))
			}
			filler.Config.Settings = record.Settings{
				Sampling:  record.Sampling{Temperature: 1, TopP: 1, Seed: rng.Uint64()},
				MaxTokens: 1 + rng.IntN(min(longestFiller, x.Settings.MaxTokens)),
			}
			jobs = append(jobs, filler)
		}
	}
	rng.Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
	return jobs
}

func runTrial(ctx context.Context, e *engine.Engine, job record.Job) (t trial, err error) {
	t.Record, err = job.Run(ctx, e, func(token engine.Token) error {
		t.pieces = append(t.pieces, token.Text)
		return nil
	})
	return t, err
}

func summarize(arm Arm, trials []trial) Finding {
	first, hashes, texts := trials[0], map[string]bool{}, map[string]bool{}
	f := Finding{Arm: arm, Device: first.Engine.Device, Runs: len(trials)}
	for _, t := range trials {
		hashes[t.LogitsSHA256], texts[t.Text] = true, true
		at := record.FirstDifference(first.Tokens, t.Tokens)
		if at < len(first.Tokens) && (f.Divergence == nil || at < f.Divergence.Index) {
			f.Divergence = &Divergence{at, strings.Join(first.pieces[:at], ""), [2]Choice{first.choice(at), t.choice(at)}}
		}
	}
	f.DistinctLogits, f.DistinctTexts = len(hashes), len(texts)
	return f
}

func (t trial) choice(at int) Choice {
	top := t.Top[at]
	c := Choice{ID: t.Tokens[at], Text: t.pieces[at], Gap: top[0].Logit - top[len(top)-1].Logit}
	if i := slices.IndexFunc(top, func(candidate record.Candidate) bool { return candidate.ID == c.ID }); i >= 0 {
		c.Text = top[i].Text // which names control tokens too
	}
	return c
}
