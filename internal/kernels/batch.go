package kernels

import "github.com/lockstep/lockstep/internal/kernels/exact"

// PageLen is the number of positions in a page of the KV cache: one tile of keys.
const PageLen = TileLen

// Pages returns the number of pages that hold so many positions.
func Pages(positions int) int { return (positions + PageLen - 1) / PageLen }

// Batch is the work of one step: any mix of prompt chunks and single decoded tokens, from any sequences.
type Batch struct {
	// Rows lists a sequence's rows together, at consecutive positions. Its earlier positions are already in the cache.
	Rows []Row
	// Outputs lists the rows that need logits, ascending.
	Outputs []int32
	// Pages[seq][pos/PageLen] is the page that holds a position. The tables of sequences in the batch cover their rows.
	Pages [][]int32
}

// Row is one token on its way through the model.
type Row struct {
	Token, Pos, Seq int32
}

// Page returns the page of a row's sequence that holds the given tile of keys.
func (b *Batch) Page(r Row, tile int) int { return int(b.Pages[r.Seq][tile]) }

// MaxHeadDim bounds [KVLayout.HeadDim], which is also a multiple of HeadDimStep.
const (
	MaxHeadDim  = 256
	HeadDimStep = 8
)

// KVLayout is the shape of one layer's keys and values at one position. They are stored as F16.
type KVLayout struct {
	Heads, HeadDim int
}

// PageBytes is the size of a page's keys and values.
func (l KVLayout) PageBytes() int { return 2 * PageLen * l.Heads * l.HeadDim * 2 }

// KV is a back end's pool of pages for one layer.
type KV interface {
	Layout() KVLayout
}

// Attention describes a layer's queries. Query head h reads key and value head h / (Heads / KVLayout.Heads).
type Attention struct {
	Heads int
	Scale float32 // multiplies each score
	// Rope is [Limits.Context, HeadDim]: for each position, the cosine and sine that turn each adjacent pair of a head.
	Rope Buffer
}

// RopeTable returns the contents of [Attention.Rope]. Pair i turns by frequencies[i] radians for each position.
func RopeTable(positions int, frequencies []float64) []float32 {
	table := make([]float32, 0, positions*2*len(frequencies))
	for pos := range positions {
		for _, f := range frequencies {
			sin, cos := exact.SinCos(float64(float64(pos) * f))
			table = append(table, float32(cos), float32(sin))
		}
	}
	return table
}
