package transformer

import (
	"github.com/lockstep/lockstep/internal/gguf"
	"github.com/lockstep/lockstep/internal/kernels"
)

// Wanted returns the shape of each tensor that a file's metadata calls for, or nil if that is refused.
func Wanted(f *gguf.File, vocab int) map[string][]int {
	architecture, err := checkKind(f)
	if err != nil {
		return nil
	}
	w := &Weights{file: f}
	if w.Config, err = readConfig(f, architecture, vocab); err != nil {
		return nil
	}
	l := w.newLoader(kernels.Limits{Rows: 1, Outputs: 1, Sequences: 1, Context: 1})
	l.model()
	return l.wanted
}
