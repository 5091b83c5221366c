//go:build amd64 || arm64

package cpu

import (
	"unsafe"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// A form is the way that a type of weights needs its activations: as records, which gen/quantize.go lays out.
type form int

const (
	floats      form = iota // as they are
	blocks                  // int8, with a scale for each 32
	superblocks             // int8, with a scale for each 256
	eights                  // the same, with sums of 8 in place of 16. Only AVX2 has it, for IQ2
	forms
)

var records = [forms]struct{ values, bytes int }{
	floats:      {kernels.RunLen, 4*kernels.RunLen + lineBytes},
	blocks:      {32, blockRecordBytes},
	superblocks: {64, 96},
	eights:      {64, 100},
}

func (set *isa) formFor(t tensor.Type) form {
	switch t.BlockLen() {
	case 1:
		return floats
	case 32:
		return blocks
	}
	if isIQ2(t) && set.quantizers[eights] != nil {
		return eights
	}
	return superblocks
}

// rowBytes is the size of one token's records.
func (f form) rowBytes(cols int) int { return ceilDiv(cols, records[f].values) * records[f].bytes }

// input is the job that readies the rows of a buffer for a matmul. The tokens form tiles, and a tile holds the first
// record of each of its tokens, then the second of each, so that a kernel reads it as one stream.
type input struct {
	isa     *isa
	tiles   [forms][]byte
	scratch []normScratch // [threads]

	x      kernels.Buffer
	norm   kernels.Norm // with no Weight, there is none
	picks  []int32      // the row of x for each token; nil takes them in order
	tokens int
	needed [forms]bool
}

// reserve makes room for a matrix's activations.
func (in *input) reserve(f form, rows, cols int) {
	if n := rows * f.rowBytes(cols); len(in.tiles[f]) < n {
		in.tiles[f] = aligned[byte](n)
	}
}

// prepare readies the activations for the matrices, once for each form that they need. An item is a tile.
func (in *input) prepare(p *pool, matrices []*matrix) {
	in.needed = [forms]bool{}
	for _, m := range matrices {
		in.needed[m.form] = true
	}
	p.run(in, ceilDiv(in.tokens, in.isa.tile))
}

// from chooses the rows to prepare.
func (in *input) from(x kernels.Buffer, norm kernels.Norm, tokens int, picks []int32) {
	in.x, in.norm, in.tokens, in.picks = x, norm, tokens, picks
}

// tile returns the tile that starts with the given token.
func (in *input) tile(f form, first int) []byte { return in.tiles[f][first*f.rowBytes(in.x.Cols()):] }

func (in *input) do(thread, item int) {
	first := item * in.isa.tile
	tokens := min(in.isa.tile, in.tokens-first)
	for t := range tokens {
		r := first + t
		if in.picks != nil {
			r = int(in.picks[r])
		}
		x := row(in.x, r)
		if in.norm.Weight != nil {
			x = in.scratch[thread].normalize(x, row(in.norm.Weight, 0), in.norm.Epsilon)
		}
		for f := range forms {
			if size := records[f].bytes; in.needed[f] {
				in.isa.quantizers[f](&in.tile(f, first)[t*size], tokens*size, &x[0], len(x))
			}
		}
	}
}

// copyRuns is the quantizeKernel for float weights.
func copyRuns(dst *byte, stride int, x *float32, n int) {
	src := unsafe.Slice(x, n)
	for run := 0; len(src) > 0; run++ {
		record := (*[kernels.RunLen]float32)(unsafe.Add(unsafe.Pointer(dst), run*stride))
		src = src[copy(record[:], src):]
	}
}
