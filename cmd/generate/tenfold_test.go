package main

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// BenchmarkTenfold runs the whole program, with the built-in model, on a usual input and on ten times as much.
func BenchmarkTenfold(b *testing.B) {
	const line = "It is the east, and Juliet is the sun. "
	oneToken := []string{"-n", "1", "-s", "1", "--threads", "1"}
	record := succeed(b, "", "-n", "50", "-s", "1", "--json", line).stdout
	for _, c := range []struct {
		name  string
		usual int
		code  int
		input func(n int) (stdin string, args []string)
	}{
		{"prompt-tokens", 800, 0, func(n int) (string, []string) {
			return strings.Repeat("~", n), append(oneToken, "-c", strconv.Itoa(n+8))
		}},
		{"refused-prompt-bytes", maxInput / 10, exitFailed, func(n int) (string, []string) { return strings.Repeat(line, n/len(line)), oneToken }},
		{"prompt-lines", 1000, 0, func(n int) (string, []string) {
			var lines strings.Builder
			for i := range n {
				fmt.Fprintf(&lines, "{\"prompt\": \"%05d\"}\n", i)
			}
			return lines.String(), append(oneToken, "--prompts", "-")
		}},
		{"samples", 1000, 0, func(n int) (string, []string) { return line, append(oneToken, "--vote", "--samples", strconv.Itoa(n)) }},
		{"records", 1000, 0, func(n int) (string, []string) { return strings.Repeat(record, n), []string{"replay", "--text", "-"} }},
	} {
		for _, times := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/%dx", c.name, times), func(b *testing.B) {
				b.ReportAllocs()
				stdin, args := c.input(c.usual * times)
				for b.Loop() {
					out := generate(b, stdin, args...)
					assert.Equal(b, c.code, out.code, out.stderr)
				}
			})
		}
	}
}
