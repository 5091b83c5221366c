//go:build unix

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

const repository = "../.."

func readSource(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join(repository, path))
	require.NoError(t, err)
	return string(text)
}

// tourParts cuts the tour's code blocks of one language at each line that starts with the mark, and returns each part's lines.
func tourParts(t *testing.T, language, mark string) (parts [][]string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"(\n.*?)\n```").FindAllStringSubmatch(readSource(t, "docs/tour.md"), -1) {
		for _, part := range strings.Split(block[1], "\n"+mark)[1:] {
			parts = append(parts, strings.Split(part, "\n"))
		}
	}
	require.NotEmpty(t, parts)
	return parts
}

func squeezed(line string) string { return strings.Join(strings.Fields(line), " ") }

// assertExcerpt wants each quoted line in the text, in order. Spacing may differ, and "..." stands for anything.
func assertExcerpt(t *testing.T, quoted []string, text, source string) {
	lines := strings.Split(text, "\n")
	for _, quote := range quoted {
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(squeezed(quote)), `\.\.\.`, ".*") + "$")
		at := slices.IndexFunc(lines, func(line string) bool { return pattern.MatchString(squeezed(line)) })
		if !assert.NotEqual(t, -1, at, "docs/tour.md quotes %q from %s", quote, source) {
			return
		}
		lines = lines[at+1:]
	}
}

func TestTheToursCommandsPrintWhatItShows(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	internal, err := filepath.Abs(filepath.Join(repository, "internal"))
	require.NoError(t, err)
	dir := t.TempDir() // stands in for the clone, which the commands must not write to
	require.NoError(t, os.Symlink(internal, filepath.Join(dir, "internal")))
	require.NoError(t, os.Symlink(self, filepath.Join(dir, "generate")))

	for _, part := range tourParts(t, "console", "$ ") {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", part[0])
		cmd.Dir, cmd.Env = dir, append(os.Environ(), asProgram+"=1", "PATH="+dir+":"+os.Getenv("PATH"))
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s\n%s", part[0], out)
		assertExcerpt(t, part[1:], string(out), part[0]+", which prints\n"+string(out))
	}
}

func TestTheToursPatchesStillHaveTheirPlaces(t *testing.T) {
	for _, part := range tourParts(t, "diff", "--- ") {
		var old []string
		for _, line := range part[1:] {
			if !strings.HasPrefix(line, "+") {
				old = append(old, line[1:])
			}
		}
		require.NotEmpty(t, old, part[0])
		assertExcerpt(t, old, readSource(t, part[0]), part[0])
	}
}

func TestTheTourSendsItsReaderToFunctionsThatExist(t *testing.T) {
	lists := regexp.MustCompile("((?:`\\w+`(?: and )?)+) in \\[[^]]+\\]\\(\\.\\./([^)]+)\\)").FindAllStringSubmatch(readSource(t, "docs/tour.md"), -1)
	require.NotEmpty(t, lists)
	for _, list := range lists {
		for name := range strings.SplitSeq(strings.ReplaceAll(list[1], "`", ""), " and ") {
			declared := regexp.MustCompile(`(?m)^(func|KERNEL|DEVICE).* ` + name + `\(`).MatchString(readSource(t, list[2]))
			assert.True(t, declared, "%s has no function %s", list[2], name)
		}
	}
}
