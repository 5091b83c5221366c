package device

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzList holds the reader of --device to the syntax, written as a pattern, and to the rule that no GPU comes twice.
func FuzzList(f *testing.F) {
	const gpu = `(emu|cuda(:\d+)?)`
	syntax, cards := regexp.MustCompile(`^(auto|cpu|ref|`+gpu+`(,`+gpu+`)*)$`), regexp.MustCompile(`cuda:?(\d*)`)
	for _, list := range []string{"auto", "cuda:1,emu,emu,cuda", "cuda,cuda:00", "cuda:65536", "cpu,cuda", "cuda:0, cuda:1", ""} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		valid, seen := syntax.MatchString(list), map[int]bool{}
		for _, card := range cards.FindAllStringSubmatch(list, -1) {
			n, _ := strconv.Atoi("0" + card[1]) // the largest int if it overflows
			valid, seen[n] = valid && !seen[n] && n < 1<<16, true
		}
		require.Equal(t, valid, CheckList(list) == nil)
	})
}
