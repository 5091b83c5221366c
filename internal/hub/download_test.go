package hub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type behaviour = func(w http.ResponseWriter, r *http.Request, n int) bool

func oneModel(t *testing.T, serve behaviour) *fakeHub {
	h := newHub(t, map[string]string{"m.gguf": weights})
	h.serve = serve
	return h
}

func send(w http.ResponseWriter, data string) bool {
	_, _ = io.WriteString(w, data) // the client may have gone
	w.(http.Flusher).Flush()
	return true
}

// sendSome promises the whole of the requested range, but sends only its first n bytes.
func sendSome(w http.ResponseWriter, r *http.Request, n int) bool {
	from, _ := strconv.Atoi(strings.Trim(r.Header.Get("Range"), "bytes=-"))
	w.Header().Set("Content-Length", strconv.Itoa(len(weights)-from))
	w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, len(weights)-1, len(weights)))
	w.WriteHeader(http.StatusPartialContent)
	return send(w, weights[from:min(from+n, len(weights))])
}

func status(w http.ResponseWriter, code int) bool {
	w.WriteHeader(code)
	return true
}

func (h *fakeHub) plantPart(t *testing.T, content string) {
	part := fmt.Sprintf("lockstep/v1/owner--repo/partial/%x.part", sha256.Sum256([]byte(weights)))
	plant(t, filepath.Join(h.home, part), content)
}

// offsets returns where each download was asked to start.
func (h *fakeHub) offsets() (starts []int) {
	for _, request := range h.requested() {
		_, from, _ := strings.Cut(request, "bytes=")
		start, _ := strconv.Atoi(strings.TrimSuffix(from, "-"))
		starts = append(starts, start)
	}
	return starts
}

func TestADownloadRecovers(t *testing.T) {
	for title, c := range map[string]struct {
		left  string // by an earlier run
		serve behaviour
		want  []int
	}{
		"from more drops than attempts": {"", func(w http.ResponseWriter, r *http.Request, _ int) bool {
			return sendSome(w, r, 200)
		}, []int{0, 200, 400, 600, 800, 1000}},
		"from a busy server": {"", func(w http.ResponseWriter, _ *http.Request, n int) bool {
			return n < 2 && status(w, []int{503, 429}[n])
		}, []int{0, 0, 0}},
		"from a short answer": {"", func(w http.ResponseWriter, _ *http.Request, n int) bool {
			return n == 0 && send(w, weights[:10])
		}, []int{0, 10}},
		"from an ignored range": {weights[:100], func(w http.ResponseWriter, _ *http.Request, _ int) bool {
			return send(w, weights)
		}, []int{100}},
		"from the wrong range": {weights[:100], func(_ http.ResponseWriter, r *http.Request, n int) bool {
			if n == 0 {
				r.Header.Set("Range", "bytes=50-")
			}
			return false
		}, []int{100, 0}},
		"an earlier run's bytes":      {weights[:100], nil, []int{100}},
		"an earlier run's whole file": {weights, nil, nil},
		"from damaged earlier bytes":  {"damaged", nil, []int{7, 0}},
		"from too many earlier bytes": {weights + "more", nil, []int{0}},
	} {
		t.Run(title, func(t *testing.T) {
			h := oneModel(t, c.serve)
			h.plantPart(t, c.left)
			assert.Equal(t, weights, resolved(t, name, quick))
			assert.Equal(t, c.want, h.offsets())
			assert.Equal(t, []string{"default", "lock", "m.gguf"}, h.cached(t))
		})
	}
}

func TestAStalledRequestIsRepeated(t *testing.T) {
	h := oneModel(t, func(w http.ResponseWriter, r *http.Request, n int) bool {
		if n == 1 { // the first stalls before its headers, and the second within its body
			sendSome(w, r, 100)
		}
		if n < 2 {
			<-r.Context().Done()
		}
		return n < 2
	})
	assert.Equal(t, weights, resolved(t, name, Options{stall: 300 * time.Millisecond, pause: time.Millisecond}))
	assert.GreaterOrEqual(t, len(h.requested()), 3)
}

func TestAnInterruptedDownloadResumes(t *testing.T) {
	h := oneModel(t, func(w http.ResponseWriter, r *http.Request, n int) bool { return n == 0 && sendSome(w, r, 300) })
	ctx, cancel := context.WithCancel(t.Context())
	var seen []string
	watch := Options{Progress: func(task string, done, total int64) {
		if seen = append(seen, fmt.Sprint(task, " ", done, total)); done == 300 {
			cancel()
		}
	}}
	_, err := Resolve(ctx, name, watch)
	require.ErrorIs(t, err, context.Canceled)
	assert.NotContains(t, h.cached(t), "m.gguf")

	seen = nil
	assert.Equal(t, weights, resolved(t, name, watch))
	assert.Equal(t, []int{0, 300}, h.offsets())
	assert.Equal(t, "downloading m.gguf 300 1050", seen[0])
	assert.Equal(t, "downloading m.gguf 1050 1050", seen[len(seen)-1])
}

func TestADownloadGivesUp(t *testing.T) {
	for want, c := range map[string]struct {
		serve    behaviour
		requests int
	}{
		"502 Bad Gateway": {func(w http.ResponseWriter, _ *http.Request, _ int) bool { return status(w, 502) }, attempts},
		"403 Forbidden":   {func(w http.ResponseWriter, _ *http.Request, _ int) bool { return status(w, 403) }, 1},
		"ended early":     {func(w http.ResponseWriter, _ *http.Request, _ int) bool { return send(w, weights[:9]) }, attempts},
		"wrong checksum":  {func(w http.ResponseWriter, _ *http.Request, _ int) bool { return send(w, "x"+weights[1:]) }, 1},
	} {
		h := oneModel(t, c.serve)
		assert.ErrorContains(t, failure(t, name), want)
		assert.Len(t, h.requested(), c.requests, want)
		assert.NotContains(t, h.cached(t), "m.gguf")
	}
}

func TestSmallFilesAreCheckedAgainstGitsHash(t *testing.T) {
	p := part{file: file{Size: 6}}
	p.resetHash()
	p.hash.Write([]byte("hello\n"))
	assert.Equal(t, "ce013625030ba8dba906f756967f9e9ca394464a", fmt.Sprintf("%x", p.hash.Sum(nil))) // git hash-object

	h := newHub(t, llama(t))
	h.serve = func(w http.ResponseWriter, _ *http.Request, _ int) bool {
		return send(w, strings.Replace(h.files["config.json"], "512", "513", 1))
	}
	assert.ErrorContains(t, failure(t, name), `"config.json" arrived with the wrong checksum`)
}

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
