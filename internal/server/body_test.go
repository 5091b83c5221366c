package server

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestABodyAsPeopleSaveItGivesTheCleanResultOrTheCause(t *testing.T) {
	const clean = "{\r\n\"prompt\": \"é😀\", \"echo\": true,\r\n\"seed\": 1}\r\n"
	s := start(t)
	choices := func(body string) any {
		reply := s.send("POST", "/v1/completions", body)
		require.Equal(t, 200, reply.StatusCode, reply.body)
		return decode[object](t, reply.body)["choices"]
	}
	for _, body := range []string{"\uFEFF" + clean, inUTF16(binary.LittleEndian, clean), inUTF16(binary.BigEndian, clean)} {
		assert.Equal(t, choices(clean), choices(body))
	}
	for body, want := range map[string]string{
		"\xff\xfe{":                    "use --data-binary", // curl -d stops at a zero byte,
		"\xff\xfe{\"prompt\": \"ab\"}": "use --data-binary", // or drops them all
		"{\"prompt\": \"\xe9\"}":       "charset=utf-8",     // PowerShell 5 sends Latin-1
		"'{prompt:":                    "a shell changed its quotes",
		"{prompt: a}":                  "a shell changed its quotes",
		"{\n\"prompt\": \"a\",\n}":     "not JSON: line 3",
		"{\n\"prompt\": \"a\nb\"}":     "not JSON: line 2", // the fault is that line's own end
		"":                             "not JSON",
		"null":                         "a JSON object is needed",
	} {
		reply := s.send("POST", "/v1/completions", body)
		assert.Equal(t, 400, reply.StatusCode, body)
		assert.Contains(t, reply.body, want)
	}
	assert.Equal(t, 415, s.send("POST", "/v1/completions", "\x1f\x8b", "Content-Encoding", "gzip").StatusCode)
}

// post writes a request's header and some of its body, and reads nothing.
func (r *running) post(path, header, body string) net.Conn {
	connection, err := net.Dial("tcp", r.address())
	require.NoError(r.t, err)
	r.t.Cleanup(func() { connection.Close() })
	_, err = fmt.Fprintf(connection, "POST %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n%s", path, header, body)
	require.NoError(r.t, err)
	return connection
}

func statusOn(t *testing.T, connection io.Reader) int {
	reply, err := http.ReadResponse(bufio.NewReader(connection), nil)
	require.NoError(t, err)
	return reply.StatusCode
}

func TestABodyThatDoesNotArriveWhole(t *testing.T) {
	const path = "/v1/completions"
	s := start(t)
	assert.Equal(t, 413, statusOn(t, s.post(path, "Expect: 100-continue\r\nContent-Length: 2000000", "")), "before it is sent")
	assert.Equal(t, 413, statusOn(t, s.post(path, "Transfer-Encoding: chunked", "100001\r\n"+strings.Repeat(" ", 0x100001)+"\r\n0\r\n\r\n")))
	assert.Equal(t, 400, statusOn(t, s.post(path, "Transfer-Encoding: chunked", "not a chunk\r\n")))

	hasty := start(t, func(o *Options) { o.stall = 300 * time.Millisecond })
	assert.Equal(t, 408, statusOn(t, hasty.post(path, "Content-Length: 10", "{")))
}
