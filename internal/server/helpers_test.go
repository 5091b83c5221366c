package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
)

const patience = time.Minute // only a test that fails waits so long

// A running server has a tiny model with random weights.
type running struct {
	*Server
	t      testing.TB
	url    string
	client openai.Client
	stop   func()
}

func modelFile(t testing.TB, template string) string {
	c := testmodel.Tiny.Build()
	c.Metadata["tokenizer.chat_template"] = template
	return c.File(t)
}

func start(t testing.TB, changes ...func(*Options)) *running {
	o := Options{
		Path: modelFile(t, testmodel.ChatTemplate+"{# <think> #}"), Name: "tiny", MaxBody: 1 << 20, Queue: 100,
		Engine: engine.Options{Device: "cpu", Threads: 1, Batch: 8, Invariant: true},
	}
	for _, change := range changes {
		change(&o)
	}
	s, err := Open(o)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- s.Serve(ctx, listener) }()
	r := connect(t, "http://"+listener.Addr().String())
	r.Server, r.stop = s, sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-served)
	})
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		r.stop()
		assert.NoError(t, s.Close())
	})
	return r
}

func connect(t testing.TB, url string) *running {
	return &running{t: t, url: url, client: openai.NewClient(
		option.WithBaseURL(url+"/v1"), option.WithAPIKey("secret"), option.WithMaxRetries(0), option.WithHTTPClient(http.DefaultClient))}
}

// A brake holds up a server's forward passes until it is released, so that a test knows what is in flight.
type brake struct {
	kernels.Backend
	released chan struct{}
}

func (b brake) Embed(batch *kernels.Batch, x kernels.Buffer, table kernels.Matrix) {
	<-b.released
	b.Backend.Embed(batch, x, table)
}

func startBraked(t *testing.T, change func(*Options)) (_ *running, release func()) {
	released, name := make(chan struct{}), fmt.Sprintf("%p", t)
	device.Register(name, func(l kernels.Limits, o device.Options) (kernels.Backend, error) {
		be, err := device.Open("cpu", l, o)
		return brake{be, released}, err
	})
	s := start(t, change, func(o *Options) { o.Engine.Device = name })
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return s, release
}

// held counts the completions that are admitted, and the answers that are being sent.
func (r *running) held() int { return r.taken() + r.downloads.count() }

func (r *running) taken() int {
	r.admission.mu.Lock()
	defer r.admission.mu.Unlock()
	return r.admission.requests + r.admission.more
}

func (l *slowClients) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting)
}

func (r *running) await(what string, holds func() bool) {
	require.Eventually(r.t, holds, patience, time.Millisecond, what)
}

type response struct {
	*http.Response
	body string
}

// send makes a request, whose headers come in pairs.
func (r *running) send(method, path, body string, headers ...string) response {
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(body))
	require.NoError(r.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	require.NoError(r.t, err)
	return response{reply, string(data)}
}

func decode[T any](t *testing.T, text string) (value T) {
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func hello(seed int) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: "any", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(fmt.Sprint("Hello ", seed))},
		Seed: openai.Int(int64(seed)), MaxCompletionTokens: openai.Int(24), Temperature: openai.Float(1),
	}
}

func (r *running) chat(p openai.ChatCompletionNewParams, options ...option.RequestOption) *openai.ChatCompletion {
	reply, err := r.client.Chat.Completions.New(r.t.Context(), p, options...)
	require.NoError(r.t, err)
	return reply
}

func (r *running) streamChat(p openai.ChatCompletionNewParams, options ...option.RequestOption) *openai.ChatCompletion {
	p.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := r.client.Chat.Completions.NewStreaming(r.t.Context(), p, options...)
	var all openai.ChatCompletionAccumulator
	for stream.Next() {
		require.True(r.t, all.AddChunk(stream.Current()))
	}
	require.NoError(r.t, stream.Err())
	return &all.ChatCompletion
}

// force makes a request generate these different tokens in order: each has a bias, which the penalty takes away again.
func force(tokens ...int32) []option.RequestOption {
	bias := map[int32]int{}
	for i, token := range tokens {
		bias[token] = 100 * (len(tokens) - i)
	}
	return []option.RequestOption{option.WithJSONSet("logit_bias", bias), option.WithJSONSet("presence_penalty", 1e5)}
}

func char(c byte) int32 { return testmodel.FirstByte + int32(c) }

func piece(text string) int32 {
	return testmodel.FirstPiece + int32(slices.Index(testmodel.Pieces[:], text))
}

// program returns the path of a program that a test needs, or skips the test.
func program(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not on the PATH", name)
	}
	return path
}

func (r *running) address() string { return strings.TrimPrefix(r.url, "http://") }

func (r *running) listens() bool {
	connection, err := net.Dial("tcp", r.address())
	return err == nil && connection.Close() == nil
}
