package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// object is a JSON object in a response.
type object = map[string]any

// An exchange is one request and its response.
type exchange struct {
	server  *Server
	request *http.Request
	ctx     context.Context
	writer  http.ResponseWriter
	control *http.ResponseController

	id        string // of the response, if it has one
	arrived   time.Time
	admitted  int         // completions
	dropped   atomic.Bool // as a slow client
	streaming bool
	named     bool // its events have names
}

// answer runs a route, and tells the client and the metrics how it went.
func (s *Server) answer(r route, w http.ResponseWriter, request *http.Request) {
	x := &exchange{server: s, request: request, ctx: request.Context(), writer: w, control: http.NewResponseController(w), arrived: time.Now()}
	if limit := s.options.Timeout; limit > 0 {
		var cancel func()
		x.ctx, cancel = context.WithTimeoutCause(x.ctx, limit, failf(http.StatusGatewayTimeout, "the request took over %v, the server's --timeout", limit))
		defer cancel()
	}
	defer s.downloads.leave(x)
	defer x.hold(0) //nolint:errcheck // giving room back cannot fail
	// Even a body that is refused unread must arrive in time, since the response waits for it. A broken connection fails later.
	_ = x.control.SetReadDeadline(x.arrived.Add(s.options.stall))
	_ = x.control.SetWriteDeadline(x.arrived.Add(s.options.stall))

	status := http.StatusOK
	if err := x.run(r); err != nil {
		failure := explain(x.ctx, err)
		if broken := s.engine.Status().Err; failure.status == http.StatusInternalServerError && broken != nil {
			failure.status = http.StatusServiceUnavailable // another replica may do better
			s.failed.Do(func() { s.log.Printf("every request fails until the server is restarted: %v", broken) })
		} else if failure.status == http.StatusInternalServerError {
			s.log.Printf("%s failed: %v", r.path, failure)
		}
		status = failure.status
		x.fail(failure)
	}
	s.metrics.requests.WithLabelValues(r.path, strconv.Itoa(status)).Inc()
}

func (x *exchange) run(r route) error {
	if method := x.request.Method; r.method != "" && method != r.method && (method != http.MethodHead || r.method != http.MethodGet) {
		x.writer.Header().Set("Allow", r.method)
		return failf(http.StatusMethodNotAllowed, "this path takes %s", r.method)
	}
	if err := x.server.authorize(x.request); err != nil && !r.public {
		return err
	}
	return r.handle(x)
}

// hold admits the request for n completions.
func (x *exchange) hold(n int) error { return x.server.admission.resize(&x.admitted, n) }

// write sends text at once. A client that does not take it counts as having left.
func (x *exchange) write(format string, args ...any) error {
	for part := range slices.Chunk(fmt.Appendf(nil, format, args...), partBytes) {
		_ = x.control.SetWriteDeadline(time.Now().Add(x.server.options.stall))
		if x.dropped.Load() {
			return context.Canceled
		} else if _, err := x.writer.Write(part); err != nil || x.control.Flush() != nil {
			return context.Canceled
		}
	}
	return nil
}

func (x *exchange) reply(value any) error { return x.replyWith(http.StatusOK, value) }

func (x *exchange) replyWith(status int, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if len(data) > partBytes { // a socket takes less at once
		x.onlyWrites()
	}
	x.writer.Header().Set("Content-Type", "application/json")
	x.writer.Header().Set("Content-Length", strconv.Itoa(len(data)+1))
	x.writer.WriteHeader(status)
	return x.write("%s\n", data)
}

// event sends a value as a server-sent event. Until the first, a failure can still set the status.
func (x *exchange) event(value any) error { return x.send("", value) }

// namedEvent is event for the APIs that name each event by its type.
func (x *exchange) namedEvent(kind string, value object) error {
	x.named, value["type"] = true, kind
	return x.send("event: "+kind+"\n", value)
}

func (x *exchange) send(header string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if !x.streaming {
		x.streaming = true
		x.writer.Header().Set("Content-Type", "text/event-stream")
		x.writer.Header().Set("Cache-Control", "no-cache")
		x.writer.Header().Set("X-Accel-Buffering", "no")
	}
	return x.write("%sdata: %s\n\n", header, data)
}

// endEvents marks a stream as whole.
func (x *exchange) endEvents() error { return x.write("data: [DONE]\n\n") }

// fail has nobody to tell if its own write fails.
func (x *exchange) fail(e *apiError) {
	switch e.status {
	case http.StatusTooManyRequests:
		x.writer.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		x.writer.Header().Set("WWW-Authenticate", "Bearer")
	}
	body := e.body()
	if strings.HasPrefix(x.request.URL.Path, anthropicPath) {
		body = e.anthropicBody()
	} else if x.named { // the Responses API has these at the top, though its clients look inside too
		body["message"], body["param"], body["code"] = e.message, orNull(e.param), orNull(e.code)
	}
	switch {
	case x.named:
		_ = x.namedEvent("error", body)
	case x.streaming:
		_ = x.event(body)
	default:
		_ = x.replyWith(e.status, body)
	}
}
