package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/record"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
)

func readFile(t testing.TB, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// lasting returns results without the fields that vary from run to run.
func lasting(t testing.TB, text string) []map[string]any {
	results := decodeLines[map[string]any](t, text)
	for _, r := range results {
		delete(r, "timings")
		delete(r, "cached_tokens")
		delete(r, "speculation")
	}
	return results
}

// noTokenLeft is a line that passes every check, and fails at its first draw.
var noTokenLeft = fmt.Sprintf(`{"prompt":"x","regex":"a","logit_bias":{"%d":"-inf","%d":"-inf"}}`,
	testmodel.FirstByte+'a', testmodel.FirstPiece+int32(slices.Index(testmodel.Pieces[:], "a")))

func TestALineTakesAnIDAConversationOrTokens(t *testing.T) {
	args := []string{"-m", chatFile(t), "-n", "3", "-s", "1", "--invariant"}
	alone := records(t, "", append(args, "--system", "Be brief.", "hi")...)[0]
	ids, err := json.Marshal(alone.PromptTokens)
	require.NoError(t, err)
	got := records(t, `{"id": 9007199254740993, "prompt": "hi", "system": "Be brief."}

		{"id": "b", "messages": [{"role": "system", "content": "Be brief."},
			{"role": "user", "content": "hi"}]}
		{"id": null, "system": "", "prompt": `+string(ids)+`}
		{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]}`,
		append(args, "--system", "Common.", "--prompts", "-")...)
	require.Len(t, got, 4)
	for i, want := range []string{`1 9007199254740993`, `3 "b"`, `5 `} {
		assert.Equal(t, want, fmt.Sprintf("%d %s", got[i].Line, got[i].ID))
		assert.Equal(t, alone.PromptTokens, got[i].PromptTokens)
		assert.Equal(t, alone.LogitsSHA256, got[i].LogitsSHA256)
	}
	turns := slices.DeleteFunc(got[3].PromptTokens, func(id int32) bool { return id != testmodel.TurnStart })
	assert.Len(t, turns, 5, "the common system message, three more, and the answer")
	assert.Zero(t, alone.Line)
}

func TestAFailingLineLeavesTheOthersToFinish(t *testing.T) {
	logits := filepath.Join(t.TempDir(), "logits")
	lines := strings.Join([]string{
		`{"prompt":"a","regex":"one"}`, noTokenLeft, `{"id":"long","prompt":"` + strings.Repeat("x", 99) + `"}`, `{"prompt":[99999]}`,
		`{"messages":[{"role":"user","content":"a"}]}`, `{"prompt":"b","regex":"two"}`,
	}, "\n")
	args := []string{"-m", tinyFile(t), "-c", "32", "--prompts", "-"}
	out := generate(t, lines, append(args, "--json", "--save-logits", logits)...)
	assert.Equal(t, exitFailed, out.code)
	assert.Contains(t, out.stderr, "generate: 4 of 6 completions failed")
	results := decodeLines[map[string]any](t, out.stdout)
	require.Len(t, results, 6)
	for i, want := range []string{"token", "too long", "99999", "chat template"} {
		assert.EqualValues(t, i+2, results[i+1]["line"])
		assert.Contains(t, results[i+1]["error"], want)
		assert.Equal(t, 1, strings.Count(out.stderr, fmt.Sprintf("line %d failed: %s\n", i+2, results[i+1]["error"])))
	}
	assert.Len(t, results[1], 2)
	assert.Equal(t, "long", results[2]["id"])
	assert.Len(t, readFile(t, logits), 4*testmodel.Vocab*(len(results[0]["tokens"].([]any))+len(results[5]["tokens"].([]any))))

	replayed := succeed(t, out.stdout, "replay", "-")
	assert.Equal(t, 2, strings.Count(replayed.stdout, "matches"))
	assert.Contains(t, replayed.stderr, "4 of the job's completions failed")

	assert.Equal(t, "one\n\n\n\n\ntwo\n", generate(t, lines, args...).stdout)
	assert.Equal(t, "one\n\n\n\n\ntwo\n", generate(t, lines, append(args, "--vote", "--samples", "2")...).stdout)
	assert.Contains(t, generate(t, noTokenLeft, args...).stderr, "line 1 failed")
	assert.Contains(t, generate(t, noTokenLeft, append(args, "--json", "--samples", "2")...).stdout, `{"line":1,"sample":1,"error":`)
}

func TestAnInterruptKeepsEveryFinishedLine(t *testing.T) {
	// The job is interrupted when it reports the last line, by which time the other slot has run all but the first.
	lines := `{"prompt": "long", "max_tokens": -1, "ignore_eos": true}` + "\n" + strings.Repeat(`{"prompt": "short"}`+"\n", 199) + noTokenLeft
	file := filepath.Join(t.TempDir(), "out")
	for _, output := range [][]string{{"--json"}, {"--out", file}} {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		var stdout, stderr strings.Builder
		args := append(output, "-m", tinyFile(t), "-c", "100000", "-n", "1", "--batch", "2", "--threads", "1", "--prompts", "-")
		assert.Equal(t, exitInterrupted, run(ctx, args, strings.NewReader(lines), &stdout, writerFunc(func(p []byte) (int, error) {
			if strings.Contains(string(p), "line 201 failed") {
				interrupt()
			}
			return stderr.Write(p)
		})))
		assert.Contains(t, stderr.String(), "[100 of 201 done, 0 failed, about ")
		text := stdout.String()
		if len(output) > 1 {
			assert.Empty(t, text)
			assert.Contains(t, stderr.String(), "200 of 201 results are in")
			text = readFile(t, file)
		}
		kept := decodeLines[record.Record](t, text)
		require.Len(t, kept, 200)
		for i, r := range kept {
			assert.Equal(t, i+2, r.Line)
		}
	}
}

func TestAJobCarriesOnFromWhateverACrashLeft(t *testing.T) {
	lines := saveFile(t, "prompts", `{"id": "<a>", "prompt": "a", "json_schema": {"enum": [1, 2]}, "max_tokens": 30}`+"\n"+noTokenLeft+"\n"+`{"prompt": "b"} {"prompt": "c"}`)
	file := filepath.Join(t.TempDir(), "out")
	args := []string{"-m", tinyFile(t), "--invariant", "-n", "4", "--samples", "2", "--vote", "--top", "1", "--prompts", lines, "--out", file}
	require.Equal(t, exitFailed, generate(t, "", args...).code)
	whole := readFile(t, file)
	each := slices.Collect(strings.Lines(whole))
	require.Len(t, each, 8)
	assert.Contains(t, each[0], `"of":2`)
	for left, kept := range map[string]int{
		each[7] + each[0]:                      2,
		each[7] + each[2] + each[1][:5]:        1,
		each[5] + each[1][:len(each[1])-2]:     1,
		each[5] + each[1][:len(each[1])-1]:     2,
		each[5] + strings.Repeat("\x00", 9000): 1,
		whole:                                  6,
	} {
		require.NoError(t, os.WriteFile(file, []byte(left), 0o600))
		out := generate(t, "", append(args, "--batch", "3")...) // the seed is random, so it must come from the file
		assert.Equal(t, exitFailed, out.code)
		assert.Contains(t, out.stderr, fmt.Sprintf("has %d of 8 results", kept))
		assert.Contains(t, out.stderr, fmt.Sprintf("[%d completions,", 6-kept))
		assert.Equal(t, lasting(t, whole), lasting(t, readFile(t, file)))
	}
	files, err := os.ReadDir(filepath.Dir(file))
	require.NoError(t, err)
	assert.Len(t, files, 1)
}

func TestAJobRefusesAnotherJobsFile(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	m, lines := tinyFile(t), saveFile(t, "prompts", `{"prompt": "a"}`+"\n"+`{"prompt": "b"}`)
	args := []string{"-m", m, "-n", "2", "-s", "1", "--prompts", lines}
	begun := slices.Collect(strings.Lines(succeed(t, "", append(args, "--json")...).stdout))[0] + `{"format":1,"li`
	refused := func(contents, want string, more ...string) {
		file := saveFile(t, "out", contents)
		out := generate(t, "", slices.Concat(args, more, []string{"--out", file})...)
		assert.Equal(t, exitFailed, out.code, want)
		assert.Contains(t, out.stderr, want)
		assert.Equal(t, contents, readFile(t, file), want)
	}
	refused(begun, "another model", "-m", chatFile(t))
	refused(begun, "another input", "--prompts", saveFile(t, "prompts", `{"prompt": "a"}`+"\n"+`{"prompt": "c"}`))
	refused(begun, "seed was 1, and is now 2", "-s", "2")
	refused(begun, "temperature was 0.7, and is now 1", "-t", "1")
	refused(begun, `regex was not set, and is now "a"`, "--regex", "a")
	refused(begun, "invariant was false", "--invariant")
	refused(begun, "ctx was 1024", "-c", "64")
	refused(begun, "samples was 1", "--samples", "2")
	refused(begun, "top was 0", "--top", "2")
	refused(strings.Replace(begun, `"arithmetic":1`, `"arithmetic":0`, 1), "arithmetic was 0")
	refused(strings.Replace(begun, `"index":0`, `"index":7`, 1), "index was 7")
	refused(succeed(t, "", "-m", m, "-n", "1", "--json", "hi").stdout, "from no job")
	refused(begun+"\n"+begun, "line 2: not valid JSON")
	refused(readFile(t, m), "holds something else")
	refused("my notes", "holds something else")
	assert.Contains(t, generate(t, "", append(args, "--out", lines)...).stderr, "would overwrite")

	moved := saveFile(t, "moved.gguf", readFile(t, m))
	assert.Contains(t, succeed(t, "", append(args, "-m", moved, "--device", "ref", "--out", saveFile(t, "out", begun))...).stderr, "warning: some ran on")
}

func TestAJobDrawsABarOnATerminal(t *testing.T) {
	defer func(usual func(any) bool) { isTerminal = usual }(isTerminal)
	isTerminal = func(any) bool { return true }
	args := []string{"-m", tinyFile(t), "-n", "1", "--prompts", saveFile(t, "prompts", strings.Repeat(`{"prompt": "a"}`, 3))}
	assert.Contains(t, succeed(t, "", append(args, "--out", saveFile(t, "out", ""))...).stderr, "(0/3")
	assert.NotContains(t, succeed(t, "", append(args, "--json")...).stderr, "(0/3", "it would be drawn over the results")
}

func TestAJobKeepsTheContextThatItBeganWith(t *testing.T) {
	out := filepath.Join(t.TempDir(), "results.jsonl")
	args := []string{"-m", tinyFile(t), "-n", "2", "--prompts", "-", "--out", out}
	const input = `{"prompt": "a"}` + "\n" + `{"prompt": "b"}`
	require.Zero(t, generate(t, input, append(args, "-c", "77")...).code)
	whole := readFile(t, out)
	require.NoError(t, os.WriteFile(out, []byte(whole[:strings.Index(whole, "\n")+1]), 0o600))
	again := generate(t, input, args...)
	require.Zero(t, again.code, again.stderr)
	assert.Equal(t, 77, decodeLines[record.Record](t, readFile(t, out))[1].Config.Context)
}
