package record

import (
	"context"
	"sync"
	"sync/atomic"
)

// InOrder calls run(0) to run(n-1), at most atOnce at a time, and passes the results to emit in that order, on the caller's
// goroutine. At the first error it cancels the rest, and waits for them.
func InOrder[T any](ctx context.Context, n, atOnce int, run func(context.Context, int) (T, error), emit func(int, T) error) error {
	type outcome struct {
		index int
		value T
		err   error
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var started atomic.Int64
	finished := make(chan outcome, min(n, atOnce))
	for range min(n, atOnce) {
		workers.Go(func() {
			for i := int(started.Add(1) - 1); i < n && ctx.Err() == nil; i = int(started.Add(1) - 1) {
				value, err := run(ctx, i)
				select {
				case finished <- outcome{i, value, err}:
				case <-ctx.Done():
				}
			}
		})
	}
	early := map[int]*outcome{} // finished before their turn
	for i := range n {
		for early[i] == nil {
			select {
			case o := <-finished:
				early[o.index] = &o
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		o := early[i]
		delete(early, i)
		if o.err == nil {
			o.err = emit(i, o.value)
		}
		if o.err != nil {
			return o.err
		}
	}
	return nil
}
