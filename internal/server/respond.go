package server

import (
	"context"
	"crypto/rand"
	"sync"
	"time"
)

// run checks the choices and runs them all at once. It passes their deltas to take, on the caller's goroutine.
// They queue on the way, so that a slow client holds neither pages nor rows of logits.
func (s *Server) run(x *exchange, choices []choice, take func(index int, d delta) error) error {
	if err := x.hold(len(choices)); err != nil {
		return err
	}
	for _, c := range choices {
		if err := s.engine.Check(c.request); err != nil {
			return refuse("", err)
		}
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, fail := context.WithCancelCause(x.ctx)
	defer fail(nil)

	type item struct {
		index int
		delta
	}
	var mu sync.Mutex
	var queue []item
	ready := make(chan struct{}, 1)
	for i, c := range choices {
		workers.Go(func() {
			if err := s.generate(ctx, c, func(d delta) {
				mu.Lock()
				defer mu.Unlock()
				if queue = append(queue, item{i, d}); len(queue) == 1 {
					ready <- struct{}{}
				}
			}); err != nil {
				fail(err)
			}
		})
	}
	firstToken := sync.OnceFunc(func() { s.metrics.firstToken.Observe(time.Since(x.arrived).Seconds()) })
	for left := len(choices); left > 0; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ready:
			firstToken()
		}
		mu.Lock()
		items := queue
		queue = nil
		mu.Unlock()
		for _, it := range items {
			if err := take(it.index, it.delta); err != nil {
				return err
			} else if it.end != nil {
				left--
			}
		}
	}
	s.metrics.duration.Observe(time.Since(x.arrived).Seconds())
	return nil
}

// A writer gathers one choice's deltas in the shape that a route gives them.
type writer interface {
	add(delta)
	// flush returns all that was added since it was last called, as an element of "choices".
	flush() object
}

// A dialect names the objects of a route's responses.
type dialect struct {
	idPrefix, whole, chunk string
	// opens is whether a stream starts with an empty chunk for each choice, in order. Python's client builds its list from them.
	opens bool
}

// respond runs the choices, and sends them whole or as a stream. Each c.n of them in a row share a prompt.
func (s *Server) respond(x *exchange, c *common, names dialect, choices []choice, writers []writer) error {
	id, created := names.idPrefix+rand.Text(), time.Now().Unix()
	response := func(kind string, choices []object, usage any) object {
		return object{
			"id": id, "object": kind, "created": created, "model": s.options.Name, "system_fingerprint": s.fingerprint,
			"choices": choices, "usage": usage,
		}
	}
	var prompt, cached, generated int
	whole := make([]object, len(choices))
	flush := func(i int, finish any) error {
		whole[i] = writers[i].flush()
		if whole[i]["index"], whole[i]["finish_reason"] = i, finish; !c.stream {
			return nil
		}
		return x.event(response(names.chunk, whole[i:i+1], nil))
	}
	opened := 0
	err := s.run(x, choices, func(i int, d delta) error {
		for ; c.stream && names.opens && opened < len(choices); opened++ {
			if err := flush(opened, nil); err != nil {
				return err
			}
		}
		switch writers[i].add(d); {
		case d.end != nil:
			if generated += d.end.generated; i%c.n == 0 {
				prompt, cached = prompt+len(choices[i].request.Prompt), cached+d.end.cached
			}
			return flush(i, d.end.reason)
		case c.stream && d.scored == nil: // a score goes with the text that follows it
			return flush(i, nil)
		}
		return nil
	})
	usage := object{
		"prompt_tokens": prompt, "completion_tokens": generated, "total_tokens": prompt + generated,
		"prompt_tokens_details": object{"cached_tokens": cached},
	}
	if err == nil && c.usage {
		err = x.event(response(names.chunk, []object{}, usage))
	}
	if err != nil {
		return err
	} else if c.stream {
		return x.endEvents()
	}
	return x.reply(response(names.whole, whole, usage))
}
