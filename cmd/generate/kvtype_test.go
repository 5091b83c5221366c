package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/bench/measure"
	"github.com/lockstep/lockstep/kernels"
)

func TestARecordNamesAQuantizedCacheAndReplaysWithIt(t *testing.T) {
	m := tinyFile(t)
	run := func(flags ...string) string {
		return succeed(t, "", append(flags, "-m", m, "--invariant", "--json", "-s", "1", "-n", "4", "--ignore-eos", "Hi")...).stdout
	}
	half, quantized := run(), run("--kv-type", "q8_0")
	assert.NotContains(t, half, "kv_type")
	assert.Contains(t, quantized, `"kv_type":"q8_0"`)

	both := half + quantized + run("-ctk", "q8_0", "-ctv", "q8_0") + run("-ctk", "f16")
	assert.Equal(t, 4, strings.Count(succeed(t, both, "replay", "-", "--device", "ref").stdout, "matches: the same 4 tokens and logits"))
	assert.Contains(t, generate(t, strings.Replace(quantized, `,"kv_type":"q8_0"`, "", 1), "replay", "-").stdout, "record 1 differs")
	assert.Contains(t, generate(t, strings.Replace(quantized, "q8_0", "q4_0", 1), "replay", "-").stderr, "must be f16 or q8_0")
	assert.Contains(t, generate(t, quantized, "replay", "-", "--kv-type", "f16").stderr, "it was made with --kv-type q8_0")
}

func TestKeysAndValuesHaveOneKnownType(t *testing.T) {
	for flags, message := range map[string]string{
		"--kv-type q4_0":     `the KV cache's type is "q4_0", and must be f16 or q8_0`,
		"-ctk q8_0 -ctv f16": "-ctk and -ctv give q8_0 and f16",
	} {
		out := generate(t, "", append(strings.Fields(flags), "Hi")...)
		assert.Equal(t, exitUsage, out.code)
		assert.Contains(t, out.stderr, message)
	}
	assert.Contains(t, succeed(t, "", "-ctk", "q8_0", "-n", "1", "Hi").stderr, "the keys and the values are both q8_0")
}

func TestInspectSizesAQuantizedCache(t *testing.T) {
	const warning = "q8_0 fills each head up to a multiple of 32"
	inspect := func(m, typ, context string) (kvBytes int, stderr string) {
		out := succeed(t, "", "inspect", "-m", m, "-c", context, "--json", "--kv-type", typ)
		return decodeLines[inspection](t, out.stdout)[0].Memory.KVBytes, out.stderr
	}
	onePage := func(typ string) int { // which leaves out the recurrent state
		one, _ := inspect("../../testdata/families/qwen35.gguf", typ, "64")
		two, stderr := inspect("../../testdata/families/qwen35.gguf", typ, "128")
		assert.NotContains(t, stderr, warning)
		return two - one
	}
	assert.Equal(t, onePage("f16")/64*34, onePage("q8_0"), "a block of 32 takes 34 bytes in place of 64")

	_, stderr := inspect(tinyFile(t), "q8_0", "64")
	assert.Contains(t, stderr, warning+", so this model's cache takes 212% of f16's memory")
}

func TestAModelAgainstItselfShowsWhatAQuantizedCacheLoses(t *testing.T) {
	m, text := tinyFile(t), saveFile(t, "text", strings.Repeat("The same bits on every device. ", 5))
	out := succeed(t, "", "perplexity", "-m", m, "--against", m, "-f", text, "-c", "32", "--kv-type", "q8_0", "--json")
	var c measure.Comparison
	require.NoError(t, json.Unmarshal([]byte(out.stdout), &c))
	assert.Positive(t, c.KLMean)
	assert.Less(t, c.KLMean, 0.01)
}

func TestBenchGivesThePeerTheSameTypeOfCache(t *testing.T) {
	peer := saveFile(t, "llama-bench", "#!/bin/sh\ncase \"$*\" in *'-ctk q8_0 -ctv q8_0'*) echo '[{\"n_gen\": 1, \"avg_ts\": 7}]';; esac\n")
	require.NoError(t, os.Chmod(peer, 0o755))
	out := succeed(t, "", "bench", "-m", tinyFile(t), "--pp", "0", "--tg", "1", "-r", "1", "--kv-type", "q8_0", "--llama-bench", peer, "--json")
	result := decodeLines[benchResult](t, out.stdout)[0]
	assert.Equal(t, kernels.KVQ8_0, result.KVType)
	assert.InDelta(t, 7, result.Peer.Generate, 0)
}
