package hub

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRefusalsSayWhatToDo(t *testing.T) {
	hidden := `[{"type": "file", "path": "m.gguf", "lfs": {"oid": "` + strings.Repeat("*", 64) + `"}}]`
	revision := `{"sha": "` + commit + `"}`
	for _, c := range []struct {
		code                        int
		token, revision, tree, want string
	}{
		{401, "", "", "", "does not exist, or is private or gated (401 Unauthorized); check the name, or set HF_TOKEN"},
		{401, "secret", "", "", "the token was not accepted"},
		{403, "secret", "", "", "accept its terms at http://127.0.0.1"},
		{404, "secret", "", "", "does not have it (404 Not Found); check the name"},
		{200, "", "<html>", "", "does not answer as Hugging Face's hub does"},
		{200, "", `{"sha": "../.."}`, "[]", "does not answer as Hugging Face's hub does"},
		{200, "", revision, `[{"type": "file", "path": "m.gguf", "oid": "../.."}]`, "does not answer as"},
		{200, "", revision, hidden, "accept its terms"},
	} {
		useServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(c.code)
			send(w, map[bool]string{false: c.revision, true: c.tree}[strings.Contains(r.URL.Path, "/tree/")])
		}))
		t.Setenv("HF_TOKEN", c.token)
		err := failure(t, name)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "secret")
	}
	t.Setenv("HF_ENDPOINT", "no scheme")
	assert.ErrorContains(t, failure(t, name), "HF_ENDPOINT must be an address")
}

func TestTheHubsHeadersExplainARefusal(t *testing.T) {
	for _, c := range []struct {
		code                int
		header, value, want string
	}{
		{401, "X-Error-Code", "GatedRepo", "accept its terms"},
		{404, "X-Error-Code", "RevisionNotFound", "no main branch"},
		{403, "X-Error-Message", "Access to this resource is disabled.", `403 Forbidden: "Access to this resource is disabled."`},
		{403, "X-Error-Message", "\u009b2J", `"\u009b2J"`},
		{429, "RateLimit", `"api";r=9;t=55`, "set HF_TOKEN for a higher limit"},
		{429, "Retry-After", "3599", "run this again in 1h0m0s"},
	} {
		useServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(c.header, c.value)
			w.WriteHeader(c.code)
		}))
		assert.ErrorContains(t, failure(t, name), c.want)
	}
}

func TestARateLimitIsWaitedFor(t *testing.T) {
	for header, value := range map[string]string{"RateLimit": `"resolvers";r=0;t=55`, "Retry-After": "55"} {
		h := oneModel(t, func(w http.ResponseWriter, _ *http.Request, _ int) bool {
			w.Header().Set(header, value)
			return status(w, http.StatusTooManyRequests)
		})
		ctx, cancel := context.WithCancel(t.Context())
		_, err := Resolve(ctx, name, Options{pause: time.Nanosecond, Progress: func(task string, _, _ int64) {
			assert.Contains(t, task, "waiting 56s")
			cancel()
		}})
		assert.ErrorIs(t, err, context.Canceled)
		assert.Len(t, h.requested(), 1)
	}
}

func TestTheTokenGoesOnlyToTheHub(t *testing.T) {
	tokens := make(chan string, 8)
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tokens <- r.Header.Get("Authorization") + r.Header.Get("Range")
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(weights))
	}))
	defer storage.Close()
	for _, variable := range []string{"", "from-variable"} {
		h := oneModel(t, func(w http.ResponseWriter, r *http.Request, n int) bool {
			tokens <- r.Header.Get("Authorization")
			http.Redirect(w, r, []string{r.URL.Path + "?moved", storage.URL}[n], http.StatusFound)
			return true
		})
		h.plantPart(t, weights[:100])
		plant(t, filepath.Join(h.home, "token"), "from-file\n")
		t.Setenv("HF_TOKEN", variable)
		assert.Equal(t, weights, resolved(t, name, quick))
		want := "Bearer " + cmp.Or(variable, "from-file")
		assert.Equal(t, []string{want, want, "bytes=100-"}, []string{<-tokens, <-tokens, <-tokens})
	}
}

// routeTo sends every connection to one of two local servers, whatever host it is meant for: port 443 to the secure one.
func routeTo(t *testing.T, secure, plain *httptest.Server) {
	transport := secure.Client().Transport.(*http.Transport).Clone()
	transport.TLSClientConfig.ServerName = "example.com" // which its certificate names
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		server := map[bool]*httptest.Server{true: secure, false: plain}[strings.HasSuffix(address, "443")]
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	before := http.DefaultTransport
	t.Cleanup(func() { http.DefaultTransport = before })
	http.DefaultTransport = transport
}

func TestNoRedirectOrLinkTakesTheTokenElsewhere(t *testing.T) {
	for _, other := range []string{
		"https://hub.test:8443", "https://cdn.hub.test", "http://hub.test", "https://hub.test.other.test", "https://hub.test@other.test",
	} {
		h := newHub(t, map[string]string{"a": "", "b": "", "m.gguf": weights}) // in two pages
		h.URL = other                                                          // for the link to the second
		var atHub, elsewhere atomic.Int32
		handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.TLS != nil && r.Host == "hub.test" {
				atHub.Add(1)
				assert.Equal(t, "Bearer secret", r.Header.Get("Authorization"))
				http.Redirect(w, r, other+r.RequestURI, http.StatusTemporaryRedirect)
				return
			}
			elsewhere.Add(1)
			assert.NotContains(t, fmt.Sprint(r.URL, r.Header), "secret", other)
			h.Config.Handler.ServeHTTP(w, r)
		})
		secure, plain := httptest.NewTLSServer(handler), httptest.NewServer(handler)
		t.Cleanup(secure.Close)
		t.Cleanup(plain.Close)
		routeTo(t, secure, plain)
		t.Setenv("HF_ENDPOINT", "https://hub.test")
		t.Setenv("HF_TOKEN", "secret")
		assert.Equal(t, weights, resolved(t, name, quick))
		assert.Equal(t, []int32{4, 4}, []int32{atHub.Load(), elsewhere.Load()}, "the revision, two pages and the file")
	}
}

func TestEveryFormOfLinkIsFollowedButNotForEver(t *testing.T) {
	for _, links := range [][]string{
		{`<?c=1>; rel="next"`}, {`<?c=0>; rel="prev", <?c=1>; title="more"; rel=next`}, {`<?c=0>; rel="prev"`, `<?c=1>; rel="next"`},
	} {
		useServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.NotEqual(t, "0", r.FormValue("c"))
			w.Header()["Link"] = links
			send(w, map[bool]string{false: `{"sha": "` + commit + `"}`, true: "[]"}[strings.Contains(r.URL.Path, "/tree/")])
		}))
		assert.ErrorContains(t, failure(t, name), "over 100 pages")
	}
}

func TestAnEndlessAnswerIsRefused(t *testing.T) {
	useServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for spaces := strings.Repeat(" ", 1<<20); r.Context().Err() == nil; {
			send(w, spaces)
		}
	}))
	assert.ErrorContains(t, failure(t, name), "does not answer as")
}

func TestWhereTheTokenComesFrom(t *testing.T) {
	for _, c := range []struct{ variables, file, want string }{
		{"", "\ufeffsaved\r\n", "saved"},
		{"", "\xff\xfes\x00\r\x00\n\x00", "s"}, // as PowerShell's > writes it
		{"HUGGING_FACE_HUB_TOKEN=older", "saved", "older"},
		{"HUGGING_FACE_HUB_TOKEN=older HF_TOKEN=newer", "", "newer"},
		{"HF_TOKEN_PATH=~/other", "saved", "from another file"},
		{"HF_TOKEN_PATH=${HF_HOME}/other", "saved", "from another file"},
		{"HF_HUB_DISABLE_IMPLICIT_TOKEN=1 HF_TOKEN=newer", "saved", ""},
	} {
		h := newHub(t, nil)
		t.Setenv("HOME", h.home)
		t.Setenv("USERPROFILE", h.home)
		plant(t, filepath.Join(h.home, "token"), c.file)
		plant(t, filepath.Join(h.home, "other"), "from another file")
		for setting := range strings.FieldsSeq(c.variables) {
			key, value, _ := strings.Cut(setting, "=")
			t.Setenv(key, value)
		}
		got, err := token()
		require.NoError(t, err)
		assert.Equal(t, c.want, got, c.variables)
	}
}

func TestOtherVariablesAreHonouredOrRefused(t *testing.T) {
	for _, c := range []struct{ key, value, want string }{
		{"HF_TOKEN", "hf_\x16", "a character that no token has"},
		{"TRANSFORMERS_OFFLINE", "TRUE", "TRANSFORMERS_OFFLINE is set"},
		{"HF_HUB_DOWNLOAD_TIMEOUT", "1m", "a whole number of seconds"},
	} {
		newHub(t, nil)
		t.Setenv(c.key, c.value)
		assert.ErrorContains(t, failure(t, name), c.want)
	}
	newHub(t, nil)
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "120")
	c, err := newClient("a/b", Options{})
	require.NoError(t, err)
	assert.Equal(t, 2*time.Minute, c.opts.stall)
}
