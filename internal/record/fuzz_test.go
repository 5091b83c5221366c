package record

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/fileio/textfile"
	"github.com/lockstep/lockstep/internal/setting/settingtest"
	"github.com/lockstep/lockstep/internal/verify/damage"
)

func encoded(t testing.TB, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

// commonSettings has something in each map, list and pointer that lines share.
func commonSettings() Settings {
	return Settings{
		Sampling: Sampling(settingtest.Unusual()), MaxTokens: 3, Stop: Stops{"a", "b"}, Think: new(true), Constraint: Constraint{Regex: new("a")},
	}
}

// A table that is saved as JSON Lines has null in each empty cell.
func TestNullInALineIsTheSameAsNoValue(t *testing.T) {
	var fields map[string]any
	require.NoError(t, json.Unmarshal([]byte(encoded(t, Config{Settings: commonSettings()})), &fields))
	for _, ofTheRun := range []string{"sample", "ctx", "invariant"} {
		delete(fields, ofTheRun)
	}
	fields["id"], fields["messages"], fields["json_schema"], fields["grammar"] = nil, nil, nil, nil
	for name := range fields {
		line, err := parseLine([]byte(`{"prompt": "a", "`+name+`": null}`), commonSettings())
		require.NoError(t, err, name)
		assert.Equal(t, Line{Text: "a", Settings: commonSettings()}, line, name)
	}
	line, err := parseLine([]byte(`{"prompt": "a", "stop": [], "logit_bias": {}}`), commonSettings())
	require.NoError(t, err)
	assert.Empty(t, line.Stop)
	assert.Empty(t, line.LogitBias)
}

// FuzzPrompts checks that no line changes the common settings, and that a record keeps the settings of each.
func FuzzPrompts(f *testing.F) {
	f.Add(`{"id": [1], "prompt": "a", "stop": "x", "think": false, "logit_bias": {"1": "-inf"}, "json_schema": {"enum": ["<"]}}` + "\n\n" + `{"prompt": "b"}`)
	f.Add(`{"messages": [{"role": "developer", "content": "a"}, {"role": "user", "content": ""}], "grammar": "", "max_tokens": -1, "stop": null}`)
	f.Add(`{"prompt": [1, 2], "think": null, "raw": true, "ignore_eos": false, "system": "", "reasoning_effort": ""}`)
	f.Add(`{"prompt": "a", ` + settingtest.JSON(settingtest.Unusual())[1:])
	f.Fuzz(func(t *testing.T, text string) {
		common := commonSettings()
		var lines []Line
		allocated := damage.Allocated(func() {
			_ = ParsePrompts(text, common, func(l Line) error { lines = append(lines, l); return nil })
		})
		require.Less(t, allocated, 1<<20+200*len(text)+len(lines)<<16)
		require.Equal(t, commonSettings(), common)
		for _, l := range lines {
			require.Contains(t, strings.Split(text, "\n")[l.Number-1], "{")
			saved := encoded(t, Record{Format: Format, ID: l.ID, Config: Config{Settings: l.Settings}})
			back, _, err := Parse(saved)
			require.NoError(t, err)
			require.Equal(t, saved, encoded(t, back[0]))
			require.NoError(t, back[0].Config.Validate())
		}
	})
}

func jobRecord(index int) Record {
	return Record{Format: Format, Line: index + 1, Job: &Place{Index: index}, Config: Config{Settings: Settings{Stop: Stops{"é"}}}}
}

// jobLines returns the lines of a job's first two results.
func jobLines(t testing.TB) (first, second string) {
	a, b := jobRecord(0), jobRecord(1)
	a.Text, b.Text = "é", "🙂"
	return encoded(t, a), encoded(t, b)
}

// carryOn has a job of three results add its last to a file. If it refuses the file, that must be as it was.
func carryOn(t *testing.T, path, contents string) (after string, err error) {
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
	s, err := OpenStore(path)
	if err == nil {
		if _, err = s.Resume(3, jobRecord); err == nil {
			require.NoError(t, s.Append(jobRecord(2), false))
		}
		require.NoError(t, s.Close())
	}
	data, readErr := os.ReadFile(path)
	require.NoError(t, readErr)
	if err != nil {
		require.Equal(t, contents, string(data))
	}
	return string(data), err
}

func TestAJobsFileAsPeopleSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	a, b := jobLines(t)
	var indented bytes.Buffer
	require.NoError(t, json.Indent(&indented, []byte(a), "", "  "))
	var byName map[string]any
	require.NoError(t, json.Unmarshal([]byte(a), &byName))
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+a+"\r\n"+b+"\r\n")))
	for name, contents := range map[string]string{
		"CR": a + "\r" + b + "\r", "byte order mark": "\ufeff" + a + "\n" + b + "\n", "UTF-16": string(wide),
		"blank lines": "\n" + a + "\n\n" + b + "\n  ", "joined": a + b, "zeros after a record": a + "\n" + b + "\x00\x00",
		"indented": indented.String() + "\n" + b, "sorted keys": encoded(t, byName) + "\n" + b, "cut in a character": a + "\n" + b + "\n" + b[:strings.Index(b, "🙂")+2],
	} {
		after, err := carryOn(t, path, contents)
		require.NoError(t, err, name)
		assert.Equal(t, a+"\n"+b+"\n"+encoded(t, jobRecord(2))+"\n", after, name)
	}
	for contents, want := range map[string]string{
		a + "\n" + b + ",":                                              "line 2: not valid JSON",
		a + "\n" + b[:len(b)-1] + ",}":                                  "line 2: not valid JSON",
		a + "\n" + b[:len(b)-1] + `,"grade":1}`:                         `line 2: unknown field "grade", which would be lost`,
		strings.Replace(a, `"config":{`, `"config":{"new_stage":1,`, 1): `line 1: unknown field "new_stage", which would be lost`,
		`{"line":1,"error":"a","file":"lint.go"}`:                       `line 1: unknown field "file", which would be lost`,
		`{"notes": [1, 2`:                                               "holds something else",
	} {
		_, err := carryOn(t, path, contents)
		assert.ErrorContains(t, err, want)
	}
}

// FuzzStore checks that a job either leaves its file alone, or keeps each record that `generate replay` finds in it.
func FuzzStore(f *testing.F) {
	a, b := jobLines(f)
	for _, contents := range []string{a + "\r\n" + b[:30], "\ufeff" + a + b, `{"line":1,"error":"a"}` + "\n" + b + "\x00", `{"format":1,"job":{}}`} {
		f.Add(contents)
	}
	path := filepath.Join(f.TempDir(), "out")
	f.Fuzz(func(t *testing.T, contents string) {
		after, err := carryOn(t, path, contents)
		if err != nil {
			return
		}
		text, _ := textfile.Decode([]byte(strings.ToValidUTF8(strings.TrimRight(contents, "\x00"), "")))
		before, _, _ := Parse(text)
		kept, failures, err := Parse(after)
		require.NoError(t, err)
		require.Zero(t, failures)
		if text != "" { // or else it is UTF-16
			require.JSONEq(t, encoded(t, slices.Concat(before, []Record{jobRecord(2)})), encoded(t, kept))
		}
	})
}
