package kernels

// PageLen is the number of positions in a page of the KV cache: one tile of keys.
const PageLen = TileLen

// Pages returns the number of pages that hold n positions.
func Pages(positions int) int { return (positions + PageLen - 1) / PageLen }

// Batch is the work of one step: any mix of prompt chunks and single decoded tokens, from any sequences.
type Batch struct {
	// Rows lists a sequence's rows together, at consecutive positions. Its earlier positions are already in the cache.
	Rows []Row
	// Outputs lists the rows that need logits, ascending.
	Outputs []int32
	// Pages[seq][pos/PageLen] is the page that holds a position. The tables of sequences in the batch cover their rows.
	Pages [][]int32
	// WindowPages, unless it is nil, takes the place of Pages in layers with a sliding window, which then have a pool of their
	// own. Pages that lie before the window of a sequence's first row are not read, and a table may start with NoPage for them.
	WindowPages [][]int32
}

// NoPage stands in a table of [Batch.WindowPages] for a page that has left the window.
const NoPage = -1

// Row is one token on its way through the model.
type Row struct {
	Token, Pos, Seq int32
}

// Page returns the page of a row's sequence that holds the given tile of this layer's keys.
func (a *Attention) Page(b *Batch, r Row, tile int) int {
	if a.Window > 0 && b.WindowPages != nil {
		return int(b.WindowPages[r.Seq][tile])
	}
	return int(b.Pages[r.Seq][tile])
}
