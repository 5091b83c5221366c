package transformer_test

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/bench/measure"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/internal/verify/effort"
	"github.com/lockstep/lockstep/kernels"
)

// A recording is what scripts/record_families.py took from transformers and llama.cpp.
type recording struct {
	Context      int
	Tokens       []int32
	Positions    []int
	Transformers [][]float32
	LlamaCpp     [][]float32 `json:"llama_cpp"`
	Note         string      // why llama.cpp is no reference
}

func eachFamily(t *testing.T, test func(t *testing.T, m *model.Model, r recording)) {
	sampleFamilies(t, 1, test)
}

func sampleFamilies(t *testing.T, oneIn uint32, test func(t *testing.T, m *model.Model, r recording)) {
	paths, err := filepath.Glob("../testdata/families/*.json")
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(paths), 27)
	for _, path := range paths {
		name := strings.TrimSuffix(path, ".json")
		if !effort.Takes(filepath.Base(name), oneIn) {
			continue
		}
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Parallel()
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			var r recording
			require.NoError(t, json.Unmarshal(data, &r))
			m, err := model.Open(name + ".gguf")
			require.NoError(t, err)
			defer m.File.Close()
			test(t, m, r)
		})
	}
}

// logits returns the row that follows each token.
func logits(t *testing.T, m *model.Model, tokens []int32, o model.Options) (rows [][]float32) {
	in, err := m.LoadWithOutputs(o, min(len(tokens), 70))
	require.NoError(t, err)
	defer in.Backend.Close()
	require.NoError(t, measure.Logits(t.Context(), in, tokens, 0, func(_ int, row []float32) { rows = append(rows, slices.Clone(row)) }))
	require.Len(t, rows, len(tokens))
	return rows
}

func TestFamiliesAgreeWithTransformersAndLlamaCpp(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *model.Model, r recording) {
		got := logits(t, m, r.Tokens, model.Options{Device: "cpu", Threads: 1, Context: r.Context})
		references := map[string][][]float32{"transformers": r.Transformers}
		if r.Note == "" {
			references["llama.cpp"] = r.LlamaCpp
		}
		for name, want := range references {
			mean := 0.0
			for i, pos := range r.Positions {
				mean += kl(want[i], got[pos]) / float64(len(r.Positions))
			}
			t.Logf("%s: %.1e", name, mean)
			assert.Less(t, mean, 1e-5, name) // only the F16 cache differs
		}
	})
}

func TestFamiliesGiveTheSameBitsEverywhere(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *model.Model, r recording) {
		tokens := r.Tokens[:70] // past the window and a page
		want := logits(t, m, tokens, model.Options{Device: "ref", Context: r.Context})
		ways := []model.Options{{Device: "cpu", Threads: 1, Chunk: 1}, {Device: "cpu", Threads: 2, Chunk: 33}}
		if effort.Takes(t.Name(), 3) {
			ways = append(ways, model.Options{Device: "emu", Invariant: true, Chunk: 23}) // the last step has one row
		}
		for _, o := range ways {
			o.Context = r.Context
			assert.Equal(t, want, logits(t, m, tokens, o), "%+v", o)
		}
	})
}

// A pass whose rows are all outputs is not split, so it is the reference.
func TestSkippingRowsThatNeedNoLogitsChangesNoBit(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *model.Model, r recording) {
		const n = 20
		want := logits(t, m, r.Tokens[:2*n], model.Options{Device: "cpu", Threads: 1, Context: r.Context})
		in, err := m.LoadWithOutputs(model.Options{Device: "cpu", Threads: 1, Context: r.Context, Batch: 2}, 4)
		require.NoError(t, err)
		defer in.Backend.Close()
		rows := func(seq, from, to int) (rows []kernels.Row) {
			for pos := from; pos < to; pos++ {
				rows = append(rows, kernels.Row{Token: r.Tokens[pos], Pos: int32(pos), Seq: int32(seq)})
			}
			return rows
		}
		for _, b := range []kernels.Batch{
			{Rows: rows(0, 0, n)},
			{Rows: slices.Concat(rows(1, 0, 1), rows(0, n, 2*n)), Outputs: []int32{0, n - 1, n}},
			{Rows: rows(1, 1, 2*n), Outputs: []int32{3, n}}, // with a gap
		} {
			b.Pages = [][]int32{{0}, {1}}
			require.NoError(t, in.Forward(&b))
			for i, row := range b.Outputs {
				got := make([]float32, m.Config.Vocab)
				require.NoError(t, in.Backend.Read(got, in.Logits, i))
				assert.Equal(t, want[b.Rows[row].Pos], got)
			}
		}
	})
}

func TestFamiliesStayCloseOnFloatTensorCores(t *testing.T) {
	sampleFamilies(t, 4, func(t *testing.T, m *model.Model, r recording) {
		got := logits(t, m, r.Tokens[:65], model.Options{Device: "emu", Context: r.Context})
		for i, pos := range r.Positions[:slices.Index(r.Positions, 64)+1] {
			assert.Less(t, kl(r.Transformers[i], got[pos]), 1e-3, pos)
		}
	})
}

// The hashes pin the arithmetic's version, on every processor and with every compiler. They say nothing of what is right.
func TestFamiliesKeepTheirGoldenBits(t *testing.T) {
	known, err := os.ReadFile("../testdata/families/sha256.txt")
	require.NoError(t, err)
	eachFamily(t, func(t *testing.T, m *model.Model, r recording) {
		hash := sha256.New()
		for _, row := range logits(t, m, r.Tokens, model.Options{Device: "cpu", Threads: 1, Context: r.Context}) {
			require.NoError(t, binary.Write(hash, binary.LittleEndian, row))
		}
		line := fmt.Sprintf("%x %s\n", hash.Sum(nil), path.Base(t.Name()))
		assert.True(t, strings.Contains(string(known), line), "not recorded: %s", line)
	})
}

func TestLearnedPositionsBoundTheContext(t *testing.T) {
	m, err := model.Open("../testdata/families/gpt2.gguf")
	require.NoError(t, err)
	defer m.File.Close()
	_, err = m.Load(model.Options{Device: "ref", Context: 257})
	assert.ErrorContains(t, err, "has learned only 256 positions")
}
