package server

import (
	"embed"
	"math"
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/record"
	"github.com/lockstep/lockstep/internal/verify/invariance"
)

//go:embed lab
var page embed.FS

// The lab's routes serve only its page, and may change with it.
type lab struct {
	*Server
	rows       *lru.Cache[string, logitsRow]
	experiment chan struct{} // has a value while one runs
}

func newLab(s *Server) *lab {
	return &lab{Server: s, rows: newCache[logitsRow](cachedRows), experiment: make(chan struct{}, 1)}
}

func (l *lab) routes() []route {
	routes := []route{
		{"GET", "/{$}", true, index},
		{"GET", "/lab/info", false, l.info},
		{"POST", "/lab/generate", false, l.generate},
		{"POST", "/lab/next", false, l.next},
		{"POST", "/lab/trace", false, l.trace},
		{"POST", "/lab/invariance", false, l.invariance},
	}
	files, _ := page.ReadDir("lab") // the compiler has checked that it is there
	for _, f := range files {
		routes = append(routes, route{"GET", "/lab/" + f.Name(), true, file(f.Name())})
	}
	return routes
}

const pagePolicy = "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'"

func file(name string) func(*exchange) error {
	return func(x *exchange) error {
		x.writer.Header().Set("Content-Security-Policy", pagePolicy)
		http.ServeFileFS(x.writer, x.request, page, "lab/"+name)
		return nil
	}
}

func (l *lab) info(x *exchange) error {
	info, c := l.engine.Info(), l.newSettings().sampling
	return x.reply(object{
		"model": l.options.Name, "device": info.Device, "invariant": info.Invariant, "chat": info.Chat,
		"defaults": sliderValues(c),
	})
}

// A labRequest is a prompt, the tokens generated after it so far, and settings. Every route of the lab takes one.
type labRequest struct {
	settings
	text   string
	prompt record.Settings // says how the text becomes tokens
	chosen *int32          // the token that follows in the page's text, if one does
	engine.Request
}

func (l *lab) read(x *exchange) (r *labRequest, err error) {
	r = &labRequest{settings: l.newSettings()}
	var generated []int32
	var schema *string // as it was typed: JavaScript's JSON would round its numbers and reorder its properties
	own := fields{"prompt": &r.text, "raw": &r.prompt.Raw, "generated": &generated, "chosen": &r.chosen, "schema_text": &schema}
	if err := x.read(r.fields().with(own)); err != nil {
		return nil, err
	}
	if schema != nil {
		r.constraint.JSONSchema = []byte(*schema)
	}
	if r.Request, err = l.request(x.ctx, &r.settings); err != nil {
		return nil, err
	}
	r.Generated = generated
	if r.Prompt, err = r.prompt.Encode(l.engine, nil, r.text); err != nil {
		return nil, refuse("prompt", err)
	}
	return r, l.check("prompt", r.Request)
}

// generate streams each token, and then how the text ended.
func (l *lab) generate(x *exchange) error {
	r, err := l.read(x)
	if err != nil {
		return err
	}
	c := choice{request: r.Request, constraint: r.constraint, scoreEnd: true}
	c.askForScores(0)
	begun := l.begunBy(r.Generated)
	return l.run(x, []choice{c}, func(_ int, d delta) error {
		switch {
		case d.scored != nil:
			var token shownToken
			token, begun = l.describe(d.scored.ID, math.Exp(float64(d.scored.LogProb)), begun)
			token.Drafted = d.scored.drafted
			return x.event(token)
		case d.end != nil:
			if err := x.event(object{"finish": d.end.reason, "drafted": d.end.drafted}); err != nil {
				return err
			}
			return x.endEvents()
		}
		return nil
	})
}

func (l *lab) trace(x *exchange) error {
	r, err := l.read(x)
	if err != nil {
		return err
	}
	kernels, err := l.engine.Trace(x.ctx, append(r.Prompt, r.Generated...), r.Sampling)
	if err != nil {
		return err
	}
	return x.reply(object{"device": l.engine.Info().Device, "kernels": kernels})
}

// invariance streams each arm's progress and finding. An arm loads its own copy of the model, so experiments take turns.
func (l *lab) invariance(x *exchange) error {
	const runs, tokens = 12, 96
	r, err := l.read(x)
	if err != nil {
		return err
	}
	select {
	case l.experiment <- struct{}{}:
		defer func() { <-l.experiment }()
	case <-x.ctx.Done():
		return x.ctx.Err()
	}
	e := invariance.Experiment{Path: l.options.Path, Options: l.options.Engine, Prompt: r.text, Settings: r.prompt, Runs: runs}
	e.Settings.SetSampling(r.Sampling)
	e.Settings.MaxTokens, e.Options.Progress, e.Options.KVTokens = tokens, nil, 0
	e.Options.Context = min(l.engine.Info().Context, len(r.Prompt)+tokens)
	for i, arm := range invariance.Arms {
		e.Progress = func(done int) error {
			return x.event(object{"arm": arm, "done": done, "runs": runs, "progress": float64(i*runs+done) / float64(len(invariance.Arms)*runs)})
		}
		finding, err := e.Run(x.ctx, arm)
		if d := finding.Divergence; d != nil {
			for side := range d.Sides {
				_, d.Sides[side].Text, _ = spell(nil, d.Sides[side].Text)
			}
		}
		if err == nil {
			err = x.event(finding)
		}
		if err != nil {
			return err
		}
	}
	return x.endEvents()
}
