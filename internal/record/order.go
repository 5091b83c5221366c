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
		value T
		err   error
	}
	outcomes := make([]chan outcome, n)
	for i := range outcomes {
		outcomes[i] = make(chan outcome, 1)
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var started atomic.Int64
	for range min(n, atOnce) {
		workers.Go(func() {
			for i := int(started.Add(1) - 1); i < n && ctx.Err() == nil; i = int(started.Add(1) - 1) {
				value, err := run(ctx, i)
				outcomes[i] <- outcome{value, err}
			}
		})
	}
	for i := range n {
		select {
		case o := <-outcomes[i]:
			if o.err == nil {
				o.err = emit(i, o.value)
			}
			if o.err != nil {
				return o.err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
