// Package hub fetches models from Hugging Face into a cache, by names of the form hf:OWNER/REPO[:QUANT].
//
// It reads the variables that Hugging Face's own client does, such as HF_HOME, HF_TOKEN and HF_ENDPOINT.
// A model that is in the cache needs no network, and is never updated.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/convert"
)

// Options may be left zero.
type Options struct {
	// Progress, if set, is told how many of a task's bytes are done. Tasks come one after another,
	// and total is 0 for one that only waits. It is not called for a model that is in the cache.
	Progress func(task string, done, total int64)

	// Tests shorten these.
	stall time.Duration // a request ends when nothing arrives for this long
	pause time.Duration // before the first retry; it doubles for each further one
}

func (o Options) report(task string, done, total int64) {
	if o.Progress != nil {
		o.Progress(task, done, total)
	}
}

// Resolve returns the path of the GGUF file that a name stands for. If it is not in the cache,
// it is fetched from a GGUF repository or converted from a safetensors one.
func Resolve(ctx context.Context, name string, opts Options) (path string, err error) {
	return run(ctx, name, opts, (*job).resolve)
}

// Source returns a folder that holds the safetensors model of that name, for [convert.Folder].
func Source(ctx context.Context, name string, opts Options) (dir string, err error) {
	return run(ctx, name, opts, (*job).source)
}

// A job is one call's work on one repository.
type job struct {
	repo, quant string
	opts        Options
	cache       cache

	// These are set once the network proves necessary.
	client  *client
	listing listing
}

func run(ctx context.Context, name string, opts Options, f func(*job, context.Context) (string, error)) (string, error) {
	repo, quant, err := parseName(name)
	if err != nil {
		return "", err
	}
	j := &job{repo: repo, quant: quant, opts: opts}
	if j.cache, err = openCache(repo); err != nil {
		return "", err
	}
	path, err := f(j, ctx)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return path, nil
}

func (j *job) resolve(ctx context.Context) (string, error) {
	if path, ok := j.cache.find(j.quant); ok {
		return path, nil
	}
	quant, produce, err := j.plan(ctx)
	if err != nil {
		return "", err
	}
	var path string
	err = j.change(ctx, func() error {
		if _, made := j.cache.find(quant); !made { // another process may have made it meanwhile
			if err := produce(j.cache.model(quant)); err != nil {
				return err
			}
		}
		path, _ = j.cache.find(quant)
		if j.quant != "" {
			return nil
		}
		return j.cache.setDefault(quant)
	})
	return path, err
}

// plan decides which model is meant and how to get it. A GGUF file that the repository has beats a conversion.
func (j *job) plan(ctx context.Context) (quant string, produce func(path string) error, err error) {
	target, unconvertible := convert.ParseQuant(cmp.Or(j.quant, string(convert.Q80)), false)
	conversion := func(path string) error { return j.convert(ctx, target, path) }
	if unconvertible == nil && exists(j.cache.source()) {
		return string(target), conversion, nil
	}
	if err := j.connect(ctx); err != nil {
		return "", nil, err
	}
	offers := j.listing.offers()
	quant, err = choose(offers, j.quant)
	switch safetensors := j.listing.hasSafetensors(); {
	case err == nil:
		return quant, func(path string) error { return j.downloadModel(ctx, offers[quant], path) }, j.listing.checkParts(offers[quant])
	case safetensors && unconvertible == nil:
		return string(target), conversion, nil
	case len(offers) > 0:
		return "", nil, err
	case safetensors:
		return "", nil, fmt.Errorf("the repository has only safetensors, and Lockstep %w", unconvertible)
	}
	return "", nil, errors.New("the repository has neither a GGUF model nor safetensors with a config.json; choose another")
}

func (j *job) connect(ctx context.Context) (err error) {
	if name := offline(); name != "" {
		others := ""
		if quants := slices.Sorted(maps.Keys(j.cache.models())); len(quants) > 0 {
			others = ", or name a QUANT that is: " + strings.ToUpper(strings.Join(quants, ", "))
		}
		return fmt.Errorf("it is not in the cache and %s is set; unset that%s", name, others)
	}
	if j.client, err = newClient(j.repo, j.opts); err != nil {
		return err
	}
	j.listing, err = j.client.list(ctx)
	return err
}

func (j *job) change(ctx context.Context, f func() error) error {
	return j.cache.change(ctx, func() { j.opts.report("waiting for another process that is fetching "+j.repo, 0, 0) }, f)
}
