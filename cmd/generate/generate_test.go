package main

import (
	"crypto/sha256"
	"encoding/binary"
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

func records(t testing.TB, stdin string, args ...string) []record.Record {
	t.Helper()
	return decodeLines[record.Record](t, succeed(t, stdin, append(args, "--json")...).stdout)
}

func TestTheFirstCommandNeedsNoModel(t *testing.T) {
	args := []string{"-t", "0.7", "-p", "0.9", "-s", "5", "-n", "30", "ROMEO."}
	out := succeed(t, "", args...)
	assert.Equal(t, records(t, "", args...)[0].Text, out.stdout, "streamed and whole output agree")
	assert.Greater(t, len(strings.Fields(out.stdout)), 3)
	assert.Contains(t, out.stderr, "built-in model")
	assert.Contains(t, out.stderr, "seed 5]")
}

func TestEveryWayOfGivingThePrompt(t *testing.T) {
	m := tinyFile(t)
	prompt := func(stdin string, args ...string) []int32 {
		return records(t, stdin, append(args, "-m", m, "-n", "1")...)[0].PromptTokens
	}
	want := []int32{testmodel.BOS, testmodel.FirstPiece + 1, testmodel.FirstByte + '\n', testmodel.FirstByte + 'b'}
	assert.Equal(t, want, prompt("", "a\nb"))
	assert.Equal(t, want, prompt("", "--prompt", "a\nb"))
	assert.Equal(t, want, prompt("a\nb\n"))
	assert.Equal(t, want, prompt("", "-f", saveFile(t, "p", "\xff\xfea\x00\r\x00\n\x00b\x00\r\x00\n\x00")))
	assert.Equal(t, want, prompt("", "--prompts", saveFile(t, "p", "\ufeff{\"prompt\": \"a\\nb\"}\r\n\r\n")))
	assert.Equal(t, want[:1], prompt(""), "with no prompt the model starts from nothing")
}

func TestTheChatTemplateIsAppliedUnlessRaw(t *testing.T) {
	m := chatFile(t)
	turns := func(args ...string) int {
		prompt := records(t, "", append(args, "-m", m, "-n", "1", "hi")...)[0].PromptTokens
		return len(slices.DeleteFunc(prompt, func(id int32) bool { return id != testmodel.TurnStart }))
	}
	assert.Equal(t, []int{2, 3, 0}, []int{turns(), turns("--system", "Be brief."), turns("--raw")})
}

func TestTheRecordHasThePromisedFields(t *testing.T) {
	c := testmodel.Tiny.Build()
	c.Metadata["general.sampling.temp"], c.Metadata["general.sampling.top_k"] = float32(0.6), int32(20)
	m, saved := c.File(t), filepath.Join(t.TempDir(), "logits")
	out := succeed(t, "", "-m", m, "--json", "--invariant", "--device", "ref", "--save-logits", saved, "--top", "2",
		"-k", "5", "-s", "42", "-n", "3", "--ignore-eos", "-l", "7-inf", "-l", "8+0.5", "--stop", "never", "hi")
	r := decodeLines[map[string]any](t, out.stdout)[0]
	fileHash := func(path string) (string, []byte) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		return fmt.Sprintf("%x", sha256.Sum256(data)), data
	}
	modelSum, _ := fileHash(m)
	logitsSum, logits := fileHash(saved)

	assert.Subset(t, r, map[string]any{
		"format": 1.0, "finish_reason": "length", "logits_sha256": logitsSum,
		"model": map[string]any{"path": m, "sha256": modelSum},
		"config": map[string]any{
			"temperature": 0.6, "top_k": 5.0, "top_p": 0.9, "min_p": 0.0, "seed": 42.0, "temp_last": false, "sample": 0.0,
			"repeat_penalty": 1.0, "repeat_last_n": 64.0, "frequency_penalty": 0.0, "presence_penalty": 0.0,
			"logit_bias": map[string]any{"7": "-inf", "8": 0.5}, "max_tokens": 3.0, "stop": []any{"never"}, "ignore_eos": true,
			"raw": false, "ctx": 1024.0, "invariant": true,
		},
	})
	assert.Subset(t, r["engine"], map[string]any{"arithmetic": 1.0, "device": "ref"})
	for field, keys := range map[string][]string{"engine": {"version"}, "timings": {"load_ms", "prompt_ms", "decode_ms"}} {
		for _, key := range keys {
			assert.NotZero(t, r[field].(map[string]any)[key], key)
		}
	}

	rows := make([]float32, 3*testmodel.Vocab)
	require.Len(t, logits, 4*len(rows))
	_, err := binary.Decode(logits, binary.LittleEndian, rows)
	require.NoError(t, err)
	for i, top := range decodeLines[record.Record](t, out.stdout)[0].Top {
		assert.Equal(t, slices.Max(rows[i*testmodel.Vocab:][:testmodel.Vocab]), top[0].Logit)
	}
	assert.Len(t, r["top"], 3)
	assert.Empty(t, records(t, "", "-m", m, "-n", "1", "hi")[0].LogitsSHA256, "the hash needs --invariant")
}

func TestPromptsRunInBatchesAndPrintInOrder(t *testing.T) {
	m, dir := tinyFile(t), t.TempDir()
	common := []string{"-m", m, "--invariant", "-s", "1", "-n", "6", "--ignore-eos", "-l", "9+1"}
	lines := saveFile(t, "prompts", `{"prompt": "slow", "max_tokens": 40, "logit_bias": {"10": 3}}
		{"prompt": "b", "temperature": 0, "stop": "zz"}
		{"prompt": "c", "seed": 9}`)
	together := records(t, "", append(common, "--prompts", lines, "--batch", "3", "--save-logits", dir+"/all")...)
	require.Len(t, together, 3)

	var logits []byte
	for i, args := range [][]string{{"slow", "-n", "40", "-l", "9-1", "-l", "10+3"}, {"b", "-t", "0", "--stop", "zz"}, {"c", "-s", "9"}} {
		alone := records(t, "", slices.Concat(common, args, []string{"--save-logits", dir + "/one"})...)[0]
		assert.Equal(t, alone.Tokens, together[i].Tokens)
		assert.Equal(t, alone.LogitsSHA256, together[i].LogitsSHA256)
		data, err := os.ReadFile(dir + "/one")
		require.NoError(t, err)
		logits = append(logits, data...)
	}
	all, err := os.ReadFile(dir + "/all")
	require.NoError(t, err)
	assert.Equal(t, logits, all)
	assert.Equal(t, map[int32]float64{9: 1}, together[1].Config.LogitBias, "one line's settings stay its own")
	assert.Equal(t, together[0].Text+"\n"+together[1].Text+"\n"+together[2].Text+"\n",
		succeed(t, "", append(common, "--prompts", lines)...).stdout)
}

func TestSamplesAndVote(t *testing.T) {
	bias := func(b byte, amount int) string { return fmt.Sprintf("%d+%d", testmodel.FirstByte+int32(b), amount) }
	args := []string{"-m", tinyFile(t), "-s", "3", "-n", "1", "--temp", "50", "-k", "2", "-p", "1",
		"-l", bias('x', 100), "-l", bias('y', 100), "--samples", "9", "hi"}
	counts := map[string]int{}
	for i, r := range records(t, "", args...) {
		assert.EqualValues(t, i, r.Config.Sample)
		counts[r.Text]++
	}
	require.Len(t, counts, 2)
	winner := map[bool]string{true: "x", false: "y"}[counts["x"] > 4]

	assert.Equal(t, winner+"\n", succeed(t, "", append(args, "--vote")...).stdout)
	voted := records(t, "", append(args, "--vote")...)
	require.Len(t, voted, 9)
	assert.Equal(t, &record.Vote{Text: winner, Count: counts[winner], Of: 9}, voted[0].Vote)
}

func TestTopAndAFullContextAreReportedOnStandardError(t *testing.T) {
	out := succeed(t, "", "-m", tinyFile(t), "-c", "6", "-t", "0", "--ignore-eos", "--top", "3", "a")
	assert.Equal(t, 4*3, strings.Count(out.stderr, "% \""))
	assert.Regexp(t, `\n   3  \* ?\d+\.\d% "`, out.stderr)
	assert.Contains(t, out.stderr, "the context of 6 tokens is full")
}

func TestChatRemembersUntilCleared(t *testing.T) {
	defer func(usual func(any) bool) { isTerminal = usual }(isTerminal)
	isTerminal = func(stream any) bool { _, typed := stream.(*strings.Reader); return typed }
	out := succeed(t, "hi\n\nhi\n"+strings.Repeat("x", 200)+"\n/clear\nhi\n", "-m", chatFile(t), "-c", "128", "-n", "2")
	var sizes []int
	for line := range strings.Lines(out.stderr) {
		if at := strings.Index(line, "["); at >= 0 {
			sizes = append(sizes, 0)
			_, err := fmt.Sscanf(line[at:], "[%d prompt", &sizes[len(sizes)-1])
			require.NoError(t, err)
		}
	}
	require.Len(t, sizes, 3)
	assert.Greater(t, sizes[1], 2*sizes[0])
	assert.Equal(t, sizes[0], sizes[2])
	assert.Contains(t, out.stderr, "or /clear the chat")
}
