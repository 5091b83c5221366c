package server

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/sampler"
)

const (
	cachedRows = 8 // so that moving a slider runs only the sampler
	shownBest  = 14
	shownKept  = 8 // as well, since a grammar may allow none of the model's best
)

// A logitsRow is what the sampler is given at one position.
type logitsRow struct {
	logits  []float32
	allowed []uint32 // nil without a grammar
}

func (l *lab) row(x *exchange, r *labRequest) (row logitsRow, err error) {
	key := fmt.Sprint(r.Prompt, r.Generated, r.constraint.Key())
	row, known := l.rows.Get(key)
	if known {
		return row, nil
	}
	one := engine.Request{Prompt: r.Prompt, Generated: r.Generated, Grammar: r.Grammar, MaxTokens: len(r.Generated) + 1, Logits: true}
	if _, err = l.engine.Generate(x.ctx, one, func(t engine.Token) error {
		row = logitsRow{slices.Clone(t.Logits), t.Allowed}
		return nil
	}); err == nil {
		l.rows.Add(key, row)
	}
	return row, err
}

// A chartRow is a token that might be drawn.
type chartRow struct {
	shownToken
	Rank  int     `json:"rank"`  // by the model alone, from 1
	Drawn float64 `json:"drawn"` // its chance under the settings
	Cut   string  `json:"cut"`   // the stage that dropped it, if one did
}

// otherTokens sums the tokens that have no row.
type otherTokens struct {
	Count int     `json:"count"`
	P     float64 `json:"p"`
	Drawn float64 `json:"drawn"`
}

// next says how the sampler narrows the choice of the next token.
func (l *lab) next(x *exchange) error {
	r, err := l.read(x)
	if err != nil {
		return err
	}
	row, err := l.row(x, r)
	if err != nil {
		return err
	}
	input := sampler.Input{Logits: row.logits, Mask: row.allowed, Prompt: r.Prompt, Generated: r.Generated}
	drawn, err := sampler.Explain(l.engine.Sampling(r.Request), input)
	if err != nil {
		return err
	}
	own, err := sampler.Explain(sampler.Config{Temperature: 1, TopP: 1}, sampler.Input{Logits: row.logits})
	if err != nil {
		return err
	}

	begun, shown := l.begunBy(r.Generated), worthShowing(own, drawn, r.chosen)
	ranks := slices.Repeat([]int{-1}, len(row.logits))
	for rank, id := range drawn.Ranked {
		ranks[id] = rank
	}
	var tokens []chartRow
	rest := otherTokens{Count: len(row.logits)}
	for ownRank, id := range own.Ranked {
		p, share := shareAt(own.P, ownRank), shareAt(drawn.P, ranks[id])
		if !slices.Contains(shown, id) {
			rest.P, rest.Drawn = rest.P+p, rest.Drawn+share
			continue
		}
		token, _ := l.describe(id, p, begun)
		masked := row.allowed != nil && row.allowed[id/32]>>(id%32)&1 == 0
		tokens = append(tokens, chartRow{token, ownRank + 1, share, cutBy(drawn.Stages, ranks[id], masked)})
		rest.Count--
	}
	left := [][2]any{{"vocabulary", len(row.logits)}, {"allowed", len(drawn.Ranked)}}
	for _, stage := range drawn.Stages {
		if stage.Name != "temperature" { // which cuts nothing
			left = append(left, [2]any{stage.Name, len(stage.P) - stage.First})
		}
	}
	return x.reply(object{"tokens": tokens, "rest": rest, "left": left})
}

// worthShowing returns the best tokens, the chosen one, and those on both sides of each stage's cut.
func worthShowing(own, drawn *sampler.Explanation, chosen *int32) []int32 {
	first := drawn.Stages[len(drawn.Stages)-1].First
	shown := slices.Concat(own.Ranked[:min(shownBest, len(own.Ranked))], drawn.Ranked[first:min(first+shownKept, len(drawn.P))])
	if chosen != nil {
		shown = append(shown, *chosen)
	}
	for _, stage := range drawn.Stages {
		if kept := len(stage.P); kept < len(drawn.Ranked) {
			shown = append(shown, drawn.Ranked[kept-1:kept+1]...)
		}
		if stage.First > 0 {
			shown = append(shown, drawn.Ranked[stage.First-1:stage.First+1]...)
		}
	}
	return shown
}

func shareAt(shares []float64, rank int) float64 {
	if rank < 0 || rank >= len(shares) {
		return 0
	}
	return shares[rank]
}

// cutBy names the stage that dropped the token of a rank, which is -1 if it has none.
func cutBy(stages []sampler.Stage, rank int, masked bool) string {
	switch {
	case masked:
		return "grammar"
	case rank < 0:
		return "bias"
	}
	for _, stage := range stages {
		if rank < stage.First || rank >= len(stage.P) {
			return stage.Name
		}
	}
	return ""
}
