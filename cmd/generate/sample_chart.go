package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/setting"
	"github.com/lockstep/lockstep/sampler"
)

// A sampleChart is what `generate sample` prints: a table of bars for each stage that is on.
type sampleChart struct {
	strings.Builder
	show int // tokens in a table
}

func (c *sampleChart) stages(row *sampleRow, config sampler.Config, e *sampler.Explanation) {
	c.softmax("softmax of the logits", row.Logits)
	if !slices.Equal(e.Logits, row.Logits) {
		c.softmax("after bias, penalties and mask", e.Logits)
	}
	temperature, before := fmt.Sprintf("temperature %g", config.Temperature), len(e.Ranked)
	for _, stage := range e.Stages {
		by, kept := setting.ForStage(declared, stage.Name), len(stage.P)-stage.First
		switch {
		case stage.Name == "greedy":
			c.table(temperature+" takes the best token", e, stage)
		case stage.Name == "temperature":
			if row.settings.InvTemp != 1 {
				c.table(temperature, e, stage)
			}
		case stage.Name == "xtc":
			c.table(fmt.Sprintf("xtc, with chance %g, keeps %d of %d", config.XTCProbability, kept, before), e, stage)
		case by == nil:
			c.table(fmt.Sprintf("%s keeps %d of %d", stage.Name, kept, before), e, stage)
		case stage.Name == "top-p" && config.TopP < 1, stage.Name != "top-p" && by.On(&config): // top-p alone cuts at zero
			c.table(fmt.Sprintf("%s %v keeps %d of %d", stage.Name, by.In(&config), kept, before), e, stage)
		}
		before = kept
	}
}

// softmax shows logits at T = 1, unless a NaN that is masked later leaves them without probabilities.
func (c *sampleChart) softmax(title string, logits []float32) {
	if e, err := sampler.Explain(sampler.Config{Temperature: 1, TopP: 1}, sampler.Input{Logits: logits}); err == nil {
		c.table(title, e, sampler.Stage{P: e.P})
	}
}

// table lists the best tokens, with the running sum that top-p and the draw walk along.
func (c *sampleChart) table(title string, e *sampler.Explanation, stage sampler.Stage) {
	fmt.Fprintf(c, "%s\n%9s %9s %7s %7s\n", title, "id", "logit", "p", "sum")
	ps, sum := aboveZero(stage.P[stage.First:]), 0.0
	for rank, p := range ps[:min(c.show, len(ps))] {
		token := e.Ranked[stage.First+rank]
		sum += p
		c.line(p, "%9d %9.4g %7.3f %7.3f", token, e.Logits[token], p, sum)
	}
	if more := len(ps) - c.show; more > 0 {
		rest := max(0, 1-sum)
		c.line(rest, "%19s %7.3f %7.3f", fmt.Sprint(more, " more"), rest, 1.0)
	}
	c.WriteString("\n")
}

// aboveZero leaves out the tokens that are too unlikely ever to be drawn, which come last.
func aboveZero(ps []float64) []float64 {
	if end := slices.Index(ps, 0); end >= 0 {
		return ps[:end]
	}
	return ps
}

// draws lists the best of the tokens that were drawn.
func (c *sampleChart) draws(title string, ranked []int32, counts map[int32]int) {
	fmt.Fprintf(c, "%s\n%9s %9s %7s\n", title, "id", "times", "share")
	total := 0
	for _, count := range counts {
		total += count
	}
	rest := total
	line := func(name any, count int) {
		share := float64(count) / float64(total)
		c.line(share, "%9v %9d %7.3f %7s", name, count, share, "")
		rest -= count
	}
	drawn := slices.DeleteFunc(slices.Clone(ranked), func(token int32) bool { return counts[token] == 0 })
	for _, token := range drawn[:min(c.show, len(drawn))] {
		line(token, counts[token])
	}
	if rest > 0 {
		line("others", rest)
	}
}

// line writes some text, and then a bar for a share from 0 to 1.
func (c *sampleChart) line(share float64, format string, args ...any) {
	const width = 40
	eighths := int(math.Round(share * width * 8))
	bar := strings.Repeat("█", eighths/8) + string([]rune(" ▏▎▍▌▋▊▉")[eighths%8])
	c.WriteString(strings.TrimRight(fmt.Sprintf(format, args...)+" "+bar, " ") + "\n")
}
