//go:build amd64 || arm64

package cpu

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/x448/float16"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// batchOf returns a batch for the matmuls, which look only at its length.
func batchOf(rows int) *kernels.Batch { return &kernels.Batch{Rows: make([]kernels.Row, rows)} }

// requireSameMatMuls runs every kind of matmul, for batches of each size.
func requireSameMatMuls(t *testing.T, typ tensor.Type, rows, cols int, batches ...int) {
	most := slices.Max(batches)
	requireSameAsRef(t, kernels.Limits{Rows: most}, func(s *stage) (results []float32) {
		a, b := s.randomMatrix(typ, rows, cols), s.randomMatrix(typ, rows, cols)
		x, norm := s.randomBuffer(most, cols), s.norm(cols)
		stacked, y := s.randomBuffer(most, 2*rows), s.randomBuffer(most, rows)
		p := s.Compile(func(batch *kernels.Batch) {
			s.MatMul(batch, stacked, x, norm, []kernels.Matrix{a, b})
			s.GLU(batch, y, x, norm, a, b, kernels.SiLU)
			s.MatMulAdd(batch, y, x, a)
		})
		for _, n := range batches {
			p.Run(batchOf(n))
			results = slices.Concat(results, s.read(stacked, n), s.read(y, n))
		}
		return results
	})
}

func TestEveryTileSize(t *testing.T) {
	for _, typ := range tensor.SupportedTypes() {
		t.Run(typ.String(), func(t *testing.T) {
			cols := roundUp(kernels.RunLen+1, typ.BlockLen())
			requireSameMatMuls(t, typ, 33, cols, 1, 2, 3, 4, 5, 6, 7, 8, 9)
		})
	}
}

func TestUnpackedWeights(t *testing.T) {
	for _, typ := range tensor.SupportedTypes() {
		t.Run(typ.String(), func(t *testing.T) {
			requireSameMatMuls(t, typ, 33, roundUp(kernels.RunLen+1, typ.BlockLen()), unpackTokens+3)
		})
	}
	t.Run("a pair fills an item", func(t *testing.T) { requireSameMatMuls(t, tensor.Q8_0, 17, itemBytes/32, unpackTokens) })

	eachISA(t, func(t *testing.T, set *isa) {
		be := newBackend(kernels.Limits{Rows: unpackTokens}, 1, set)
		s := newStage(t, be)
		m, x, y := s.randomMatrix(tensor.Q5_K, 16, 256), s.randomBuffer(unpackTokens, 256), s.randomBuffer(unpackTokens, 16)
		for _, rows := range []int{unpackTokens, unpackTokens - 1} {
			s.MatMulAdd(batchOf(rows), y, x, m)
			_, has := set.unpackers[tensor.Q5_K]
			assert.Equal(t, rows == unpackTokens && has, be.matmul.scratch[0].at > 0)
		}
	})
}

// Some of these unpack at any batch and some only for long ones, or not for a last tile, and they share one stream and several forms.
func TestCodebooksBesideOtherTypes(t *testing.T) {
	const rows, cols, most = 33, 256, unpackTokens + 3
	requireSameAsRef(t, kernels.Limits{Rows: most}, func(s *stage) (results []float32) {
		var w []kernels.Matrix
		for _, typ := range []tensor.Type{tensor.Q4_K, tensor.IQ2_XS, tensor.F16, tensor.IQ3_S} {
			w = append(w, s.randomMatrix(typ, rows, cols))
		}
		x, norm, stacked, y := s.randomBuffer(most, cols), s.norm(cols), s.randomBuffer(most, len(w)*rows), s.randomBuffer(most, rows)
		p := s.Compile(func(batch *kernels.Batch) {
			s.MatMul(batch, stacked, x, norm, w)
			s.GLU(batch, y, x, norm, w[0], w[1], kernels.SiLU)
		})
		for _, n := range []int{1, 2, 7, most} {
			p.Run(batchOf(n))
			results = slices.Concat(results, s.read(stacked, n), s.read(y, n))
		}
		return results
	})
}

// These blocks reach all but a few entries of each codebook. Each token has only 127 and -127, with the signs of one row of weights.
func TestCodebookSumsDoNotOverflow(t *testing.T) {
	const rows, cols, tokens = 256, 256, 5
	for _, typ := range slices.DeleteFunc(tensor.SupportedTypes(), func(typ tensor.Type) bool { return !hasCodebook(typ) }) {
		t.Run(typ.String(), func(t *testing.T) {
			w := tensor.Random(typ, rows, cols, rand.New(rand.NewPCG(1, 1)), 1)
			copy(w.Row(0), bytes.Repeat([]byte{0xff}, typ.BlockBytes())) // a codebook's last entries are its largest
			w.Row(0)[1], w.Row(0)[typ.BlockBytes()-1] = 0x3f, 0x3f       // which keeps d finite
			x := w.Slice(0, tokens).Floats()
			for i, v := range x {
				x[i] = float32(math.Copysign(1, float64(v)))
			}
			requireSameAsRef(t, kernels.Limits{Rows: tokens}, func(s *stage) []float32 {
				m, in, y := s.matrix(w), s.buffer(cols, x), s.buffer(rows, make([]float32, tokens*rows))
				p := s.Compile(func(b *kernels.Batch) { s.MatMulAdd(b, y, in, m) })
				p.Run(batchOf(1))
				p.Run(batchOf(tokens))
				return s.read(y, tokens)
			})
		})
	}
}

func TestProductsPastAnItem(t *testing.T) {
	t.Run("rows", func(t *testing.T) { requireSameMatMuls(t, tensor.Q4_0, 2*itemRows+1, 32, 1, 9) })
	t.Run("tokens", func(t *testing.T) { requireSameMatMuls(t, tensor.Q8_0, 65, 32, itemTokens, 8*itemTokens+1) })
}

func TestEmbedRebuildsEveryRow(t *testing.T) {
	const rows, cols = 37, 512
	b := batchOf(rows)
	for i := range b.Rows {
		b.Rows[i].Token = int32(i)
	}
	eachISA(t, func(t *testing.T, set *isa) {
		s := newStage(t, newBackend(kernels.Limits{Rows: rows}, 1, set))
		for _, typ := range tensor.SupportedTypes() {
			table, x := tensor.Random(typ, rows, cols, s.rng, 0.1), s.randomBuffer(rows, cols)
			want, m := table.Floats(), s.matrix(table)
			clear(table.Data) // the file's pages are gone
			s.Embed(b, x, m)
			requireSameBits(t, want, s.read(x, rows), typ.String())
		}
	})
}

// The AVX2 kernels sum in 16 bits. Each type's least and greatest weights, times activations of 127, go nearest the edge.
func TestSumsDoNotSaturate(t *testing.T) {
	const cols = 512
	scaleOffsets := map[tensor.Type][]int{
		tensor.Q8_0: {0}, tensor.Q4_0: {0}, tensor.Q5_0: {0}, tensor.Q4_K: {0, 2}, tensor.Q6_K: {208},
		tensor.Q4_1: {0, 2}, tensor.Q5_1: {0, 2}, tensor.Q5_K: {0, 2}, tensor.Q3_K: {108}, tensor.Q2_K: {80, 82},
		tensor.IQ4_NL: {0}, tensor.IQ4_XS: {0}, tensor.MXFP4: {},
	}
	for typ, offsets := range scaleOffsets {
		t.Run(typ.String(), func(t *testing.T) {
			var data []byte
			fills := []byte{0x00, 0xff, 0x80, 0x7f, 0x77}
			for _, weights := range fills {
				for _, scales := range fills {
					block := bytes.Repeat([]byte{weights}, typ.BlockBytes())
					switch typ {
					case tensor.Q6_K:
						copy(block[192:], bytes.Repeat([]byte{scales}, 16))
					case tensor.MXFP4:
						block[0] = scales % 127 // which reaches both denormals
					}
					for _, at := range offsets {
						one := float16.Fromfloat32(1).Bits()
						block[at], block[at+1] = byte(one), byte(one>>8)
					}
					data = append(data, bytes.Repeat(block, cols/typ.BlockLen())...)
				}
			}
			w := tensor.Tensor{Type: typ, Shape: []int{cols, len(fills) * len(fills)}, Data: data}

			var x []float32
			for _, signs := range [][]float32{{1}, {-1}, {1, -1}, {1, 1, -1, -1}, {-1, -1, 1, 1}} {
				x = append(x, slices.Repeat(signs, cols/len(signs))...)
			}
			x = slices.Repeat(x, 7) // enough for unpacked weights, and a last tile that is not full
			rows := len(x) / cols
			requireSameAsRef(t, kernels.Limits{Rows: rows}, func(s *stage) []float32 {
				m, in, y := s.matrix(w), s.buffer(cols, x), s.buffer(w.Rows(), make([]float32, rows*w.Rows()))
				s.Compile(func(b *kernels.Batch) { s.MatMulAdd(b, y, in, m) }).Run(batchOf(rows))
				return s.read(y, rows)
			})
		})
	}
}

// BenchmarkProduct multiplies by more weights than any cache holds. One token is bound by memory, and 256 by arithmetic.
// Set the number of threads with -cpu.
func BenchmarkProduct(b *testing.B) {
	const rows, cols, most = 2048, 2048, 256
	eachISA(b, func(b *testing.B, set *isa) {
		for _, typ := range tensor.SupportedTypes() {
			for _, tokens := range []int{1, most} {
				b.Run(fmt.Sprintf("%s/tokens=%d", typ, tokens), func(b *testing.B) {
					s := benchStage(b, kernels.Limits{Rows: tokens}, set)
					t := tensor.Random(typ, rows, cols, s.rng, 0.1)
					w := make([]kernels.Matrix, 256<<20/t.Bytes())
					for i := range w {
						w[i] = s.matrix(t)
					}
					x, y, batch := s.randomBuffer(tokens, cols), s.randomBuffer(tokens, rows), batchOf(tokens)
					for i := 0; b.Loop(); i++ {
						s.MatMulAdd(batch, y, x, w[i%len(w)])
					}
					reportRates(b, t.Bytes(), 2*rows*cols*tokens)
				})
			}
		}
	})
}

func BenchmarkRepack(b *testing.B) {
	for _, typ := range tensor.SupportedTypes() {
		b.Run(typ.String(), func(b *testing.B) {
			s := benchStage(b, kernels.Limits{Rows: 1}, bestISA())
			t := tensor.Random(typ, 8192, 2048, s.rng, 0.1)
			for b.Loop() {
				s.matrix(t)
				if err := s.Backend.(*backend).memory.free(); err != nil {
					b.Fatal(err)
				}
			}
			reportRates(b, t.Bytes(), 0)
		})
	}
}

func benchStage(b *testing.B, limits kernels.Limits, set *isa) *stage {
	return newStage(b, newBackend(limits, runtime.GOMAXPROCS(0), set))
}

// reportRates takes the bytes read and the arithmetic operations of one iteration.
func reportRates(b *testing.B, bytes, operations int) {
	perNanosecond := float64(b.N) / float64(b.Elapsed().Nanoseconds())
	b.ReportMetric(float64(bytes)*perNanosecond, "GB/s")
	if operations > 0 {
		b.ReportMetric(float64(operations)*perNanosecond, "Gop/s")
	}
}

// What such a pointer leads to would be freed while in use.
func TestAlignedMemoryRefusesPointers(t *testing.T) {
	assert.Panics(t, func() { aligned[struct{ rows [2][]byte }](1) })
	assert.Len(t, aligned[struct{ rows [2][3]float32 }](5), 5)
}
