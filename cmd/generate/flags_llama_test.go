package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLlamaCppsFlagsWorkWhereWeHaveTheFeature(t *testing.T) {
	m := chatFile(t)
	run := func(flags string) string {
		r := records(t, "", append(strings.Fields(flags), "-m", m, "--invariant", "-s", "1", "Hi")...)[0]
		return r.LogitsSHA256 + r.Text
	}
	want := run("--ctx 64 -n 5 --temp 1.5 --system -ngl --stop -hf --regex [a-z]+")
	assert.Equal(t, want, run("--ctx-size 64 --n-predict=5 --temperature 1.5 -sys -ngl -r -hf --grammar root::=[a-z]+ -np 2 -ub 16"))
	assert.NotEqual(t, want, run("--ctx-size 64 --n-predict=5 --temperature 1.5 -no-cnv --grammar root::=[a-z]+"))

	seed := func() uint64 { return records(t, "", "-m", m, "-s", "-1", "-n", "1", "Hi")[0].Config.Seed }
	assert.NotEqual(t, seed(), seed())

	root := newGenerateCommand()
	args, err := translateFlags(root, []string{"-hf", "owner/repo", "Hi", "--", "-hf"})
	require.NoError(t, err)
	assert.Equal(t, []string{"--model=hf:owner/repo", "Hi", "--", "-hf"}, args)
}

func TestLlamaCppsOtherFlagsGetALine(t *testing.T) {
	m := tinyFile(t)
	for flags, code := range map[string]int{
		"-fa on": 0, "-fa": 0, "--jinja": 0, "--draft-p-min 0.5": 0, "-a x": exitUsage,
		"-fit off": 0, "-cram 0": 0, "--color": 0, "-co on": 0, "-v": 0, "-nkvo": exitUsage,
	} {
		out := generate(t, "", append(strings.Fields(flags), "Hi", "-m", m, "-n", "1")...)
		assert.Equal(t, code, out.code, out.stderr)
		assert.Regexp(t, `llama.cpp's `+flags+` (changes nothing here: |is not supported: |is our --name, which)`, out.stderr)
	}
}

// Pflag would read -fit as -f it. The flags come from the programs themselves, which lie beside their libraries.
func TestEveryShortFlagOfLlamaCppsHasARow(t *testing.T) {
	libraries := os.Getenv("LOCKSTEP_GGML")
	if libraries == "" {
		t.Skip("set LOCKSTEP_GGML to the folder of llama.cpp's libraries")
	}
	var known []string
	for _, f := range llamaFlags {
		known = append(known, strings.Fields(f.names)...)
	}
	for _, name := range []string{"llama-server", "llama-completion"} {
		path := filepath.Join(libraries, "..", "bin", name)
		if _, err := os.Stat(path); err != nil {
			t.Skip(err)
		}
		help, err := exec.CommandContext(t.Context(), path, "--help").Output()
		require.NoError(t, err)
		flags := regexp.MustCompile(`(?m)(?:^|^-.*, +)(-[a-zA-Z][\w-]+),`).FindAllStringSubmatch(string(help), -1)
		require.Greater(t, len(flags), 30)
		for _, flag := range flags {
			assert.True(t, slices.Contains(known, flag[1]), "%s %s", name, flag[1])
		}
	}
	assert.Contains(t, succeed(t, "", "-v").stdout, "version")
}

func TestAChatTemplateFileReplacesTheModelsAndIsRecorded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "template.jinja")
	require.NoError(t, os.WriteFile(path, []byte("Q{{ messages[0].content }}A{# </think> #}"), 0o644))
	m := tinyFile(t)
	args := []string{"-m", m, "--invariant", "--regex", "7", "-l", "266+99", "-l", "267+50", "--presence-penalty", "999"} // <think> and </think>
	out := succeed(t, "", append(args, "--json", "--chat-template-file", path, "Hi")...)
	assert.Contains(t, out.stdout, `"tokens":[266,267,`)
	assert.Equal(t, records(t, "", append(args, "QHiA")...)[0].PromptTokens, records(t, "", append(args, "--chat-template-file", path, "Hi")...)[0].PromptTokens)
	assert.Contains(t, succeed(t, out.stdout, "replay", "-").stdout, "record 1 matches")
}
