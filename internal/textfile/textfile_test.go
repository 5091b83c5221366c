package textfile_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/textfile"
)

func TestEveryWayOfSavingGivesTheCleanText(t *testing.T) {
	for name, saved := range map[string]string{
		"clean":     "é\n🙂",
		"BOM":       "\xef\xbb\xbfé\n🙂",
		"CRLF":      "é\r\n🙂",
		"CR":        "é\r🙂",
		"UTF-16 LE": "\xff\xfe\xe9\x00\r\x00\n\x00\x3d\xd8\x42\xde",
		"UTF-16 BE": "\xfe\xff\x00\xe9\x00\n\xd8\x3d\xde\x42",
	} {
		text, err := textfile.Decode([]byte(saved))
		require.NoError(t, err, name)
		assert.Equal(t, "é\n🙂", text, name)
	}
}

func TestOtherEncodingsAreRefusedWithTheLine(t *testing.T) {
	for saved, want := range map[string]string{
		"one\r\n\ncaf\xe9": "line 3 is not UTF-8",
		"a\x00b\x00":       "line 1 is not UTF-8",
		"\xff\xfea\x00b":   "cut off",
	} {
		_, err := textfile.Decode([]byte(saved))
		assert.ErrorContains(t, err, want)
	}
}

func TestEachJSONNamesTheLine(t *testing.T) {
	var values []string
	use := func(value []byte) error {
		if values = append(values, string(value)); string(value) == "false" {
			return errors.New("no")
		}
		return nil
	}
	require.NoError(t, textfile.EachJSON("\n1\n\n[\n2]\n", use))
	assert.Equal(t, []string{"1", "[\n2]"}, values)
	assert.EqualError(t, textfile.EachJSON("1\n\nfalse\n", use), "line 3: no")
	assert.ErrorContains(t, textfile.EachJSON("1\n{\"a\":", use), "line 2: not valid JSON")
}
