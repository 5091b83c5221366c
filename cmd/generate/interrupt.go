package main

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

// diverted, while it is set, takes the next Ctrl-C in place of the whole program.
var diverted atomic.Pointer[context.CancelFunc]

// untilSignalled returns a context that ends when the program is told to stop. A second signal ends the program at once.
func untilSignalled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		defer cancel()
		defer signal.Stop(signals)
		for <-signals == os.Interrupt {
			part := diverted.Swap(nil)
			if part == nil {
				return
			}
			(*part)()
		}
	}()
	return ctx
}

// untilInterrupted returns a context for a part of the work, which Ctrl-C ends while the program goes on.
func untilInterrupted(parent context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(parent)
	diverted.Store(&cancel)
	return ctx, func() {
		diverted.Store(nil)
		cancel()
	}
}
