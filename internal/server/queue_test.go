package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/lockstep/lockstep/internal/verify/testmodel"
)

func smallQueue(o *Options) { o.Engine.Batch, o.Queue = 2, 4 }

func TestOneRequestCannotTakeAllThePlaces(t *testing.T) {
	s, release := startBraked(t, smallQueue)
	many := s.inBackground(`{"n": 6, "max_tokens": 2}`)
	s.await("it is admitted", func() bool { return s.held() == 6 })
	other := s.inBackground(brief)
	assert.Equal(t, 429, s.send("POST", "/v1/completions", `{"n": 2}`).StatusCode)
	release()
	assert.Equal(t, []int{200, 200}, []int{(<-many).StatusCode, (<-other).StatusCode})
}

func TestHalfSentBodiesKeepNobodyOut(t *testing.T) {
	s := start(t, smallQueue)
	var halves []net.Conn
	for i := range leastSlowClients {
		halves = append(halves, s.post("/v1/completions", fmt.Sprint("Content-Length: ", len(brief)), brief[:5]))
		s.await("it waits", func() bool { return s.uploads.count() == i+1 })
	}
	assert.Equal(t, 200, s.send("POST", "/v1/completions", brief).StatusCode)
	assert.Equal(t, 429, statusOn(t, halves[0]), "the one that has waited longest")
	fmt.Fprint(halves[1], brief[5:])
	assert.Equal(t, 200, statusOn(t, halves[1]))
}

func TestUnreadAnswersKeepNobodyOut(t *testing.T) {
	s := start(t, smallQueue)
	s.downloads.mu.Lock()
	s.downloads.size = 1
	s.downloads.mu.Unlock()
	body := strings.Replace(flood, `"n": 8`, `"n": 6`, 1)
	s.post("/v1/chat/completions", fmt.Sprint("Content-Length: ", len(body)), body)
	s.await("it has only to be read", func() bool { return s.downloads.count() == 1 && s.taken() == 0 })
	assert.Equal(t, 200, s.send("POST", "/v1/completions", `{"n": 6, "max_tokens": 2}`).StatusCode)
	s.await("it made room", func() bool { return strings.Contains(s.send("GET", "/metrics", "").body, `status="499"`) })
}

func TestAGrammarThatTakesTooMuchWorkIsTheRequestsFault(t *testing.T) {
	c := testmodel.Tiny.Build()
	c.Metadata["tokenizer.ggml.tokens"].([]string)[testmodel.FirstPiece] = strings.Repeat("a", 4000)
	s := start(t, func(o *Options) { o.Path = c.File(t) })
	for range 2 {
		reply := s.send("POST", "/v1/completions", `{"grammar": "root ::= root root | [a-z ]", "seed": 1}`)
		assert.Equal(t, 400, reply.StatusCode)
		assert.Contains(t, reply.body, "too much work for one token")
	}
}

func TestRequestsShareACompilation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started, cancelled atomic.Int32
		all, finish, refusal := newCompilations[int](make(chan struct{}, 1)), make(chan struct{}), errors.New("refused")
		compile := func(ctx context.Context) (int, error) {
			started.Add(1)
			select {
			case <-finish:
				return 1, refusal
			case <-ctx.Done():
				cancelled.Add(1)
				return 0, ctx.Err()
			}
		}
		var clients sync.WaitGroup
		ask := func(ctx context.Context, key string, want error) {
			clients.Go(func() {
				_, err := all.get(ctx, key, compile)
				assert.ErrorIs(t, err, want)
			})
			synctest.Wait()
		}
		counts := func() []int32 { synctest.Wait(); return []int32{started.Load(), cancelled.Load()} }

		impatient, leave := context.WithCancel(t.Context())
		for range 12 {
			ask(impatient, "a", context.Canceled)
		}
		ask(impatient, "b", context.Canceled)
		ask(t.Context(), "b", refusal)
		assert.Equal(t, []int32{1, 0}, counts(), "one for all, and another source waits its turn")
		leave()
		assert.Equal(t, []int32{2, 1}, counts(), "only the one that all have left is cancelled")
		close(finish)
		clients.Wait()
		ask(t.Context(), "b", refusal)
		assert.Equal(t, []int32{2, 1}, counts(), "a refusal is kept")
		ask(t.Context(), "a", refusal)
		assert.Equal(t, []int32{3, 1}, counts(), "and a cancellation is not")
	})
}
