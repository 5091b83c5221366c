package cuda

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/codebook"
	"github.com/lockstep/lockstep/tensor"
)

// codebooks gives each type's as codebooks.cuh reads it, a word to an entry.
var codebooks = map[tensor.Type]func() []byte{
	tensor.IQ3_S:   asQuads(codebook.IQ3S),
	tensor.IQ3_XXS: asQuads(codebook.IQ3XXS),
	tensor.IQ2_S:   asPicks(codebook.IQ2S, 8, 25, 43),
	tensor.IQ2_XS:  asPicks(codebook.IQ2XS, 8, 25, 43),
	tensor.IQ2_XXS: asPicks(codebook.IQ2XXS, 8, 25, 43),
	tensor.IQ1_M:   asPicks(codebook.IQ1, -1, 0, 1),
	tensor.IQ1_S:   asPicks(codebook.IQ1, -1, 0, 1),
}

func asQuads(values func() []int8) func() []byte { return func() []byte { return bytesOf(values()) } }

// asPicks makes each value a nibble: its place among the levels.
func asPicks(values func() []int8, levels ...int8) func() []byte {
	return sync.OnceValue(func() (picks []byte) {
		for pair := range slices.Chunk(values(), 2) {
			picks = append(picks, byte(slices.Index(levels, pair[0])|slices.Index(levels, pair[1])<<4))
		}
		return picks
	})
}

// codebookBytes is the static shared memory that a type's matmuls take for theirs.
func codebookBytes(t tensor.Type) int {
	if entries := codebooks[t]; entries != nil {
		return len(entries())
	}
	return 0
}

var codebookVariable = regexp.MustCompile(`\.b8 _Z8codebook\w+\[\d+\]`)

// withCodebook gives the variable in codebooks.cuh its value, so that the entries are written down once, and not in every module.
func withCodebook(module, ptx string) string {
	for t, entries := range codebooks {
		if !strings.HasSuffix(module, moduleSuffix(t)) {
			continue
		}
		var values []string
		for _, value := range entries() {
			values = append(values, strconv.Itoa(int(value)))
		}
		return codebookVariable.ReplaceAllString(ptx, "$0 = {"+strings.Join(values, ",")+"}")
	}
	return ptx
}
