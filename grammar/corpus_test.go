package grammar_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/grammar"
)

// A group is a schema with instances, as both MaskBench and the JSON Schema test suite have them.
type group struct {
	Name        string
	Description string
	Schema      json.RawMessage
	Tests       []struct {
		Valid bool
		Data  json.RawMessage
	}
}

func dataPath(t testing.TB, name string) string {
	folder := os.Getenv("LOCKSTEP_TEST_DATA")
	if folder == "" {
		t.Skip("LOCKSTEP_TEST_DATA does not name the folder with " + name)
	}
	return filepath.Join(folder, name)
}

func maskBench(t testing.TB) (groups []group) {
	file, err := os.Open(dataPath(t, "maskbench-sample.jsonl.zst"))
	require.NoError(t, err)
	defer file.Close()
	reader, err := zstd.NewReader(file)
	require.NoError(t, err)
	defer reader.Close()
	for decoder := json.NewDecoder(reader); ; {
		var g group
		if err := decoder.Decode(&g); err != nil {
			require.ErrorIs(t, err, io.EOF)
			return groups
		}
		groups = append(groups, g)
	}
}

func testSuite(t testing.TB) (groups []group) {
	paths, err := filepath.Glob(filepath.Join(dataPath(t, "json-schema-test-suite"), "*.json"))
	require.NoError(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		var some []group
		require.NoError(t, json.Unmarshal(data, &some))
		for _, g := range some {
			g.Name = filepath.Base(path) + ": " + g.Description
			groups = append(groups, g)
		}
	}
	return groups
}

// spaced writes JSON on one line, with a space after each comma and colon.
func spaced(t testing.TB, data []byte) string {
	var compact, out bytes.Buffer
	require.NoError(t, json.Compact(&compact, data))
	inString, escaped := false, false
	for _, b := range compact.Bytes() {
		out.WriteByte(b)
		if !inString && (b == ',' || b == ':') {
			out.WriteByte(' ')
		}
		inString = inString != (b == '"' && !escaped)
		escaped = b == '\\' && !escaped
	}
	return out.String()
}

// judge fails if an invalid instance is accepted, and returns the share of the groups that are wholly right.
func judge(t *testing.T, groups []group) float64 {
	var refused, incomplete int
	for _, group := range groups {
		g, err := grammar.JSONSchema(group.Schema)
		if err != nil {
			refused++
			t.Logf("%s: refused: %v", group.Name, err)
			continue
		}
		missed := false
		for _, test := range group.Tests {
			text := spaced(t, test.Data)
			accepted, err := g.Match(text)
			require.NoError(t, err, group.Name)
			assert.False(t, accepted && !test.Valid, "%s: accepted %s", group.Name, text)
			if test.Valid && !accepted && !missed {
				missed = true
				incomplete++
				t.Logf("%s: rejected %.100s", group.Name, text)
			}
		}
	}
	passed := len(groups) - refused - incomplete
	t.Logf("%d schemas: %d pass, %d refused, %d reject a valid instance", len(groups), passed, refused, incomplete)
	return float64(passed) / float64(len(groups))
}

func TestMaskBenchSample(t *testing.T) {
	assert.GreaterOrEqual(t, judge(t, maskBench(t)), 0.87)
}

func TestJSONSchemaTestSuite(t *testing.T) {
	assert.GreaterOrEqual(t, judge(t, testSuite(t)), 0.6)
}
