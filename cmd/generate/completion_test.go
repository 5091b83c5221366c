package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestShellsAreToldWhatMayFollow(t *testing.T) {
	// The last line is cobra's directive: 0 offers files, 4 offers none, and 8 offers those with the listed extensions.
	for _, c := range []struct {
		want  string
		words []string
	}{
		{`^convert\t.*\n:`, []string{"conv"}},
		{`^--top-p\t.*\n:4`, []string{"--top-p"}},
		{`^auto\ncuda\ncpu\nref\nemu\n:4`, []string{"serve", "--device", ""}},
		{`\nq8_0\n`, []string{"convert", "--quant", ""}},
		{`^f16\nq8_0\n:4`, []string{"--kv-type", ""}},
		{`^gguf\nzst\n:8`, []string{"-m", ""}},
		{`^:0`, []string{"--grammar-file", ""}},
		{`^:4`, []string{"--seed", ""}},
	} {
		assert.Regexp(t, c.want, succeed(t, "", append([]string{"__complete"}, c.words...)...).stdout, c.words)
	}
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		assert.Contains(t, succeed(t, "", "completion", shell).stdout, "__complete", shell)
	}
}
