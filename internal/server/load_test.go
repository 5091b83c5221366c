package server

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestManyClientsGetWhatEachWouldAloneAndLeaveNothingBehind(t *testing.T) {
	const clients = 64
	s, endless := start(t), option.WithJSONSet("ignore_eos", true)
	request := func(i int) openai.ChatCompletionNewParams {
		p := hello(i)
		p.Messages = append(p.Messages, openai.UserMessage(strings.Repeat("x", 3*i)))
		p.MaxCompletionTokens, p.Logprobs = openai.Int(int64(20+i)), openai.Bool(i%2 == 0)
		return p
	}
	var alone []openai.ChatCompletionChoice
	for i := range clients {
		alone = append(alone, s.streamChat(request(i), endless).Choices[0])
	}
	http.DefaultClient.CloseIdleConnections()
	goroutines, heap := runtime.NumGoroutine(), liveHeap()

	var all sync.WaitGroup
	for i := range clients {
		all.Go(func() {
			p := request(i)
			if i%4 != 3 {
				assert.Equal(t, alone[i], s.streamChat(p, endless).Choices[0])
				return
			}
			p.MaxCompletionTokens = openai.Int(1000)
			stream := s.client.Chat.Completions.NewStreaming(t.Context(), p, endless)
			assert.True(t, stream.Next())
			assert.NoError(t, stream.Close())
		})
	}
	all.Wait()
	s.await("its pages and its room in the queue are free", func() bool { return s.engine.Status().KVInUse == 0 && s.held() == 0 })
	assert.Contains(t, s.send("GET", "/metrics", "").body, `status="499"`)
	s.await("memory is back at its level", func() bool {
		http.DefaultClient.CloseIdleConnections()
		return runtime.NumGoroutine() <= goroutines+2 && liveHeap() < heap+512<<10 // waiting takes two goroutines
	})
	runtime.KeepAlive(alone)
}

// flood asks for some 25 MB, which no socket's buffers hold.
const flood = `{"messages": [{"role": "user", "content": "a"}], "n": 8, "stream": true, "logprobs": true, "top_logprobs": 64, "ignore_eos": true}`

func TestAClientThatDoesNotReadHoldsUpNobody(t *testing.T) {
	s := start(t, func(o *Options) { o.Engine.Batch = 1 })
	s.post("/v1/chat/completions", fmt.Sprint("Content-Length: ", len(flood)), flood)
	s.await("it runs", func() bool { return s.engine.Status().Running == 1 })

	assert.Equal(t, 200, s.send("POST", "/v1/completions", brief).StatusCode)
	s.await("its pages are free", func() bool { return s.engine.Status().KVInUse == 0 })
	s.await("so is its room in the queue, while its answer still waits", func() bool { return s.taken() == 0 && s.downloads.count() == 1 })
}

// startNginx runs the shipped configuration in front of two replicas.
func startNginx(t *testing.T, first, second *running) *running {
	nginx, dir := program(t, "nginx"), t.TempDir()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	shipped, err := os.ReadFile("../../deploy/nginx.conf")
	require.NoError(t, err)
	configuration := "daemon off; master_process off; pid pid; events {} http { access_log off;"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		configuration += kind + "_temp_path " + kind + ";"
	}
	configuration += strings.NewReplacer("127.0.0.1:8080", free.Addr().String(), "127.0.0.1:8081", first.address(), "127.0.0.1:8082", second.address()).
		Replace(string(shipped)) + "}"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(configuration), 0o644))

	cmd := exec.CommandContext(t.Context(), nginx, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	cmd.Stderr = t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { assert.ErrorContains(t, cmd.Wait(), "killed") })
	proxy := connect(t, "http://"+free.Addr().String())
	proxy.await("nginx listens", proxy.listens)
	return proxy
}

func TestAnotherReplicaTakesOverWithTheSameAnswers(t *testing.T) {
	const clients = 12
	stopped, _ := startBraked(t, func(o *Options) { o.APIKey = "secret" })
	other := start(t, func(o *Options) { o.APIKey, o.Engine.Batch, o.Engine.Threads, o.Engine.Chunk = "secret", 3, 2, 7 })
	proxy, alone := startNginx(t, stopped, other), start(t, func(o *Options) { o.Engine.Device, o.Engine.Threads = "ref", 0 })

	var all sync.WaitGroup
	for i := range clients {
		all.Go(func() {
			ask := []func(*running, openai.ChatCompletionNewParams, ...option.RequestOption) *openai.ChatCompletion{(*running).chat, (*running).streamChat}[i%2]
			assert.Equal(t, ask(alone, hello(i)).Choices, ask(proxy, hello(i)).Choices)
		})
	}
	stopped.await("it is in the middle of a request", func() bool { return stopped.engine.Status().Running > 0 })
	stopped.stop()
	all.Wait()
	assert.Equal(t, 404, proxy.send("GET", "/metrics", "").StatusCode)
}
