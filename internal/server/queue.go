package server

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

// admission is the admission control: it bounds the requests that run or wait for the engine. Their completions beyond the
// first count apart, so that a single request cannot shut the others out.
type admission struct {
	mu             sync.Mutex
	requests, more int
	size           int
}

// resize changes for how many completions a request is admitted, unless there is no room.
func (a *admission) resize(held *int, n int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	requests, more := a.requests-min(*held, 1)+min(n, 1), a.more-max(*held-1, 0)+max(n-1, 0)
	if n > a.size {
		return refusef("n", "the request asks for %d completions, and this server takes %d at once", n, a.size)
	} else if requests > a.size || more >= a.size {
		return errQueueFull
	}
	a.requests, a.more, *held = requests, more, n
	return nil
}

var errQueueFull = failf(http.StatusTooManyRequests, "the queue is full; try again shortly")

// slowClients bounds the requests that wait for their clients, to send a body or to take an answer. Those hold memory, but are not admitted.
// When it is full, the one that has waited longest is dropped, so slow clients keep nobody out.
type slowClients struct {
	mu      sync.Mutex
	size    int
	waiting []*exchange
}

func (l *slowClients) enter(x *exchange, expire func(*http.ResponseController, time.Time) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.Contains(l.waiting, x) {
		return
	}
	if l.waiting = append(l.waiting, x); len(l.waiting) > l.size {
		l.waiting[0].dropped.Store(true)
		_ = expire(l.waiting[0].control, time.Now()) // a broken connection has ended its wait already
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
}

// leave reports whether a request was still there.
func (l *slowClients) leave(x *exchange) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := len(l.waiting)
	l.waiting = slices.DeleteFunc(l.waiting, func(other *exchange) bool { return other == x })
	return len(l.waiting) < before
}

// awaitBody is receive, as one of the slow clients.
func (x *exchange) awaitBody() ([]byte, error) {
	x.server.uploads.enter(x, (*http.ResponseController).SetReadDeadline)
	body, err := x.receive()
	if !x.server.uploads.leave(x) {
		x.dropped.Store(false) // it may still be told
		return nil, errQueueFull
	}
	return body, err
}

// onlyWrites ends a request's admission, now that all it has left to do is to send its answer.
func (x *exchange) onlyWrites() {
	x.server.downloads.enter(x, (*http.ResponseController).SetWriteDeadline)
	_ = x.hold(0) // giving room back cannot fail
}
