package hub

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// refusal explains an HTTP status.
func (c *client) refusal(resp *http.Response) error {
	code, kind := resp.StatusCode, resp.Header.Get("X-Error-Code")
	status := fmt.Sprintf("%d %s", code, http.StatusText(code))
	if message := resp.Header.Get("X-Error-Message"); message != "" {
		status += fmt.Sprintf(": %.300q", message)
	}
	switch {
	case code == http.StatusTooManyRequests:
		return transient{error: errors.New("the answer was " + status), wait: waitAskedFor(resp),
			remedy: "wait a while, or set HF_TOKEN for a higher limit,"}
	case code >= 500 || code == http.StatusRequestTimeout:
		return transient{error: errors.New("the answer was " + status), wait: waitAskedFor(resp)}
	case !c.isHub(resp.Request.URL): // a signed address may have expired; the hub will give a new one
		return transient{error: fmt.Errorf("%s answered %s", resp.Request.URL.Host, status)}
	case kind == "RevisionNotFound":
		return fmt.Errorf("the repository has no main branch, or it has just been rewritten (%s); download the model yourself", status)
	case kind == "GatedRepo" || code == http.StatusForbidden:
		return c.noAccess(status)
	case code == http.StatusUnauthorized && c.token == "":
		return fmt.Errorf("the repository does not exist, or is private or gated (%s); check the name, or set HF_TOKEN", status)
	case code == http.StatusUnauthorized:
		return fmt.Errorf("the token was not accepted (%s); check HF_TOKEN and the repository's name", status)
	case code == http.StatusNotFound:
		return fmt.Errorf("%s does not have it (%s); check the name, and that your token may see it", c.endpoint.Host, status)
	}
	return fmt.Errorf("%s answered %s; check HF_ENDPOINT", c.endpoint.Host, status)
}

// Every answer has a RateLimit header, with the requests that remain and the seconds until there are more.
var quotaSpent = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// waitAskedFor returns 0 if the answer does not say.
func waitAskedFor(resp *http.Response) time.Duration {
	var reset string
	if m := quotaSpent.FindStringSubmatch(resp.Header.Get("RateLimit")); m != nil {
		reset = m[1]
	}
	seconds, err := strconv.ParseUint(cmp.Or(reset, resp.Header.Get("Retry-After")), 10, 32)
	if err != nil {
		return 0
	}
	return time.Duration(seconds+1) * time.Second // it was rounded down
}

func (c *client) noAccess(evidence string) error {
	return fmt.Errorf("access is denied (%s); if the model is gated, accept its terms at %s and set HF_TOKEN",
		evidence, c.endpoint.JoinPath(c.repo).Redacted())
}

func (c *client) notAHub() error {
	return fmt.Errorf("%s does not answer as Hugging Face's hub does; check HF_ENDPOINT and any proxy", c.endpoint.Host)
}
