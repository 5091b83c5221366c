package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// attempts is how many times in a row a request may fail without getting any further.
const attempts = 4

// A client talks to the hub about one repository.
type client struct {
	repo     string
	endpoint *url.URL
	token    string
	stall    time.Duration
	pause    time.Duration
}

func newClient(repo string, opts Options) (c *client, err error) {
	c = &client{repo: repo, stall: cmp.Or(opts.stall, 30*time.Second), pause: cmp.Or(opts.pause, time.Second/2)}
	if c.endpoint, err = endpoint(); err != nil {
		return nil, err
	}
	c.token, err = token()
	return c, err
}

// RoundTrip adds the token to requests for the hub itself. Large files redirect to other hosts, which must not see it,
// and net/http on its own would pass it on to subdomains and other ports.
func (c *client) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.token != "" && c.isHub(req.URL) {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	return http.DefaultTransport.RoundTrip(req)
}

func (c *client) isHub(u *url.URL) bool {
	return u.Scheme == c.endpoint.Scheme && u.Host == c.endpoint.Host
}

// A transient error may not happen again.
type transient struct{ error }

// retry calls try until it succeeds, fails for good, or fails too often in a row. A try that got further than any before
// starts the count again.
func (c *client) retry(ctx context.Context, try func() (advanced bool, err error)) error {
	for failures := 1; ; failures++ {
		advanced, err := try()
		if advanced {
			failures = 1
		}
		switch _, again := errors.AsType[transient](err); {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case !again:
			return err
		case failures == attempts:
			return fmt.Errorf("%s: %w; check the network and run this again, which keeps what has arrived", c.endpoint.Host, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(c.pause << (failures - 1)):
		}
	}
}

// get requests an address from the given byte on, and has use read the answer, whose status is 200 or 206.
// The request ends if nothing arrives for too long.
func (c *client) get(ctx context.Context, address *url.URL, from int64, use func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.stall, func() { cancel(fmt.Errorf("nothing arrived for %v", c.stall)) })
	defer watchdog.Stop()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	req.Header.Set("User-Agent", "lockstep")
	if from > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", from))
	}
	resp, err := (&http.Client{Transport: c}).Do(req)
	if err != nil {
		return transient{cmp.Or(context.Cause(ctx), errors.Unwrap(err), err)} // without the address, which may be signed
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		return c.refusal(resp)
	}
	resp.Body = watchedBody{resp.Body, ctx, watchdog, c.stall}
	return use(resp)
}

// A watchedBody runs the watchdog while it waits for bytes, and marks its errors as transient.
type watchedBody struct {
	io.ReadCloser
	ctx      context.Context // which the watchdog cancels
	watchdog *time.Timer
	stall    time.Duration
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(b.stall)
	defer b.watchdog.Stop()
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = transient{cmp.Or(context.Cause(b.ctx), err)}
	}
	return n, err
}

// refusal explains an HTTP status.
func (c *client) refusal(resp *http.Response) error {
	code := resp.StatusCode
	status := fmt.Sprintf("%d %s", code, http.StatusText(code))
	switch {
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return transient{errors.New("the answer was " + status)}
	case !c.isHub(resp.Request.URL): // a signed address may have expired; the hub will give a new one
		return transient{fmt.Errorf("%s answered %s", resp.Request.URL.Host, status)}
	case code == http.StatusUnauthorized && c.token == "":
		return fmt.Errorf("the repository does not exist, or is private or gated (%s); check the name, or set HF_TOKEN", status)
	case code == http.StatusUnauthorized:
		return fmt.Errorf("the token was not accepted (%s); check HF_TOKEN and the repository's name", status)
	case code == http.StatusForbidden:
		return c.noAccess(status)
	case code == http.StatusNotFound:
		return fmt.Errorf("%s does not have it (%s); check the name, and that your token may see it", c.endpoint.Host, status)
	}
	return fmt.Errorf("%s answered %s; check HF_ENDPOINT", c.endpoint.Host, status)
}

func (c *client) noAccess(evidence string) error {
	return fmt.Errorf("access is denied (%s); if the model is gated, accept its terms at %s and set HF_TOKEN",
		evidence, c.endpoint.JoinPath(c.repo).Redacted())
}
