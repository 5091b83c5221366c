package main

import (
	"encoding/binary"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sampleJSON(t *testing.T, stdin, args string) (record sampleRecord) {
	out := generate(t, stdin, strings.Fields("sample --json "+args)...)
	require.Zero(t, out.code, out.stderr)
	require.NoError(t, json.Unmarshal([]byte(out.stdout), &record))
	return record
}

func TestSampleReportsTheKeptTokens(t *testing.T) {
	for args, want := range map[string][]keptToken{
		"--logits 0.1,2,1 -t 1 -p 1":                              {{1, .659}, {2, .242}, {0, .099}},
		"--logits 2,0,-1":                                         {{0, 1}},
		"--logits 2,0,-1 --temp-last":                             {{0, .946}, {1, .054}},
		"--logits 1,-inf,3,-100 -t 1 -p 1":                        {{2, .881}, {0, .119}},
		"--logits 1,nan,1,9 --allow 2,0":                          {{0, .5}, {2, .5}},
		"--logits 2,1.5 --history 0 --repeat-penalty 2 -t 0":      {{1, 1}},
		"--logits 2,1.5 --history 0,0 --frequency-penalty 1 -k 1": {{1, 1}},

		"--logits 3,2,1 -t 1 -p 1 --top-nsigma 1.5":                                               {{0, .731}, {1, .269}},
		"--logits 1,0,0,0,0 -t 1 -p 1 --typical-p 0.1":                                            {{1, .25}, {2, .25}, {3, .25}, {4, .25}},
		"--logits 3,2,1 -t 1 -p 1 --xtc-probability 0.5":                                          {{0, .665 / 2}, {1, (.2447 + .731) / 2}, {2, (.090 + .269) / 2}},
		"--logits 0,0,2,1.5 --history 0,1,2,0,1 -t 0 --dry-multiplier 1":                          {{3, 1}},
		"--logits 0,0,2,1.5 --history 0,1,2,0,1 -t 0 --dry-multiplier 1 --dry-sequence-breaker 0": {{2, 1}},
	} {
		record := sampleJSON(t, "", args+" --draws 2000 -s 1 --device cpu")
		require.Len(t, record.Kept, len(want), args)
		assert.Len(t, record.Counts, len(want), args)
		for rank, token := range want {
			assert.Equal(t, token.ID, record.Kept[rank].ID, args)
			assert.InDelta(t, token.P, record.Kept[rank].P, 5e-4, args)
			assert.InDelta(t, token.P, float64(record.Counts[token.ID])/2000, 0.04, args)
		}
	}
}

func TestSampleDrawsTheSameOnEveryDevice(t *testing.T) {
	file, err := binary.Append(nil, binary.LittleEndian, []float32{2, 1, 0.5, 1.5})
	require.NoError(t, err)
	const args = " -t 1 -p 1 --draws 20 -s 7 --history 3 --presence-penalty 0.5 --device "
	want := sampleJSON(t, "", "--logits 2,1,0.5,1.5"+args+"ref")
	for _, device := range []string{"cpu", "emu"} {
		assert.Equal(t, want, sampleJSON(t, string(file), "-f -"+args+device), device)
	}
}

func TestSampleChartsEachStageThatIsOn(t *testing.T) {
	out := generate(t, "", strings.Fields("sample --logits 2,1,0.1 -l 2-inf -t 0.5 -p 0.8 --show 2 -s 1 --device ref")...)
	assert.Equal(t, `softmax of the logits
       id     logit       p     sum
        0         2   0.659   0.659 ██████████████████████████▍
        1         1   0.242   0.901 █████████▊
             1 more   0.099   1.000 ████

after bias, penalties and mask
       id     logit       p     sum
        0         2   0.731   0.731 █████████████████████████████▎
        1         1   0.269   1.000 ██████████▊

temperature 0.5
       id     logit       p     sum
        0         2   0.881   0.881 ███████████████████████████████████▎
        1         1   0.119   1.000 ████▊

top-p 0.8 keeps 1 of 2
       id     logit       p     sum
        0         2   1.000   1.000 ████████████████████████████████████████

1 drawn on ref with seed 1
       id     times   share
        0         1   1.000         ████████████████████████████████████████
`, out.stdout)
}

func TestSampleRefusesInOneLine(t *testing.T) {
	for _, c := range []struct {
		args, want string
		code       int
	}{
		{"", "give the logits in one way", exitUsage},
		{"--logits 1 -f -", "give the logits in one way", exitUsage},
		{"--logits 1,,2", `"" is not a float32`, exitUsage},
		{"--logits 1e50", `"1e50" is not a float32`, exitUsage},
		{"--logits 1,2 --history 2", "--history names token 2, but the ids run from 0 to 1", exitUsage},
		{"--logits 1,2 --allow x", `"x" is not a token id`, exitUsage},
		{"--logits 1,2 -l 5+1", "logit-bias names token 5", exitUsage},
		{"--logits 1,2 --draws 0", "from 1 to", exitUsage},
		{"--logits 1,2 --device tpu", "the choices are", exitUsage},
		{"--logits 1,2 -t 8", "--threads 8", exitUsage},
		{"--logits 1,2 --dry-multiplier 1 --dry-sequence-breaker :", "must be token ids from 0 to 1", exitUsage},
		{"--logits 1,2 --mirostat 2", "there is no Mirostat", exitUsage},
		{"--logits 1,nan,3", "NaN", exitFailed},
		{"--logits -inf,-inf", "every token is masked, banned or -Inf", exitFailed},
		{"--logits 1,2 --allow=", "every token is masked, banned or -Inf", exitFailed},
		{"-f -", "there are 5 bytes", exitFailed},
	} {
		out := generate(t, "12345", strings.Fields("sample "+c.args)...)
		assert.Equal(t, c.code, out.code, c.args)
		assert.Contains(t, out.stderr, c.want, c.args)
		assert.Equal(t, 1, strings.Count(out.stderr, "\n"), c.args)
		assert.Empty(t, out.stdout, c.args)
	}
}
