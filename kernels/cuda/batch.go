package cuda

import (
	"math/bits"
	"slices"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

// A bucket is the room that one graph has for rows and outputs. Each is a power of two or its limit, or 0 outputs.
// There is a graph for each depth too, since that decides how attention is split. Many rows seldom split, so theirs start deep.
//
// A batch goes to the device as one array of int32, whose parts lie where its bucket says:
//
//	row count, output count, [rows] Row of batch.cuh, [outputs] row numbers, [rows] first rows, each sequence's page table
//
// If sliding-window layers have tables of their own, a second copy of the rows follows the first, and points to those. So a kernel
// need not know which kind it reads.
type bucket struct {
	rows, outputs, depth int
	prompts, decodes     bool // some sequence has many rows, and some has few
	draft                bool // the rows may be one sequence's token and its draft, which must get the bits that they would one by one
	windows              bool // the batch has WindowPages
}

const (
	rowCountAt, outputCountAt, firstRowAt = 0, 1, 2

	rowWords = 5

	manyRowsDepth = 8192
)

// windowRowsAt is where the rows lie for a sliding-window layer.
func (k bucket) windowRowsAt() int {
	if k.windows {
		return firstRowAt + rowWords*k.rows
	}
	return firstRowAt
}

func (k bucket) outputsAt() int   { return k.windowRowsAt() + rowWords*k.rows }
func (k bucket) firstRowsAt() int { return k.outputsAt() + k.outputs }
func (k bucket) pagesAt() int     { return k.firstRowsAt() + k.rows }

// sequenceAt returns the rows of the sequence that starts at a row.
func sequenceAt(b *kernels.Batch, first int) []kernels.Row {
	end := first + 1
	for end < len(b.Rows) && b.Rows[end].Seq == b.Rows[first].Seq {
		end++
	}
	return b.Rows[first:end]
}

func (be *backend) bucketOf(b *kernels.Batch) bucket {
	limits := be.limits
	if len(b.Rows) == 0 || len(b.Rows) > limits.Rows || len(b.Outputs) > limits.Outputs {
		panic("cuda: the batch is empty or beyond the back end's limits")
	}
	roundUp := func(n, limit int) int {
		if n == 0 {
			return 0
		}
		return min(1<<bits.Len(uint(n-1)), limit)
	}
	depth := manyRowsDepth
	if len(b.Rows) <= fewRows {
		depth = spanLen
	}
	for _, r := range b.Rows {
		depth = max(depth, int(r.Pos)+1)
	}
	k := bucket{rows: roundUp(len(b.Rows), limits.Rows), outputs: roundUp(len(b.Outputs), limits.Outputs), depth: roundUp(depth, limits.Context)}
	k.windows = b.WindowPages != nil
	k.draft = be.options.FloatTensorCores && len(b.Rows) > 1 && len(b.Rows) <= 1+kernels.MaxDraft && len(sequenceAt(b, 0)) == len(b.Rows)
	for first, rows := 0, 0; first < len(b.Rows); first += rows {
		if rows = len(sequenceAt(b, first)); rows >= be.promptRows() {
			k.prompts = true
		} else {
			k.decodes = true
		}
	}
	return k
}

// fullBucket has every kind of work that a batch of so many rows can bring.
func (be *backend) fullBucket(rows int) bucket {
	return bucket{rows: rows, outputs: min(rows, be.limits.Outputs), depth: be.limits.Context, prompts: rows >= be.promptRows(), decodes: true}
}

// maxBatchWords bounds the array for any batch.
func maxBatchWords(limits kernels.Limits) int {
	return bucket{rows: limits.Rows, outputs: limits.Outputs, windows: true}.pagesAt() + 2*min(limits.Rows, limits.Sequences)*kernels.Pages(limits.Context)
}

// encode returns a batch's array, in storage that has room for maxBatchWords.
func (k bucket) encode(storage []int32, b *kernels.Batch) []int32 {
	words := storage[:k.pagesAt()]
	words[rowCountAt], words[outputCountAt] = int32(len(b.Rows)), int32(len(b.Outputs))
	copy(words[k.outputsAt():], b.Outputs)
	firstRows := words[k.firstRowsAt():]
	for first := 0; first < len(b.Rows); firstRows = firstRows[1:] {
		rows := sequenceAt(b, first)
		last := rows[len(rows)-1]
		pages := kernels.Pages(int(last.Pos) + 1)
		encodeRows(words[firstRowAt+rowWords*first:], rows, len(words)-k.pagesAt())
		words = append(words, b.Pages[last.Seq][:pages]...)
		if k.windows { // only the window goes up, and the table seems to start earlier
			table := b.WindowPages[last.Seq][:pages]
			gone := slices.IndexFunc(table, func(page int32) bool { return page != kernels.NoPage })
			encodeRows(words[k.windowRowsAt()+rowWords*first:], rows, len(words)-k.pagesAt()-gone)
			words = append(words, table[gone:]...)
		}
		firstRows[0], first = int32(first), first+len(rows)
	}
	for i := range firstRows {
		firstRows[i] = -1
	}
	return words
}

// encodeRows writes a sequence's rows, whose page table starts at the given word of Batch::pages.
func encodeRows(words []int32, rows []kernels.Row, table int) {
	for i, r := range rows {
		row := words[rowWords*i:]
		row[0], row[1], row[2], row[3], row[4] = r.Token, r.Pos, int32(table), r.Seq, int32(len(rows))
		if r.Token == kernels.Drawn {
			row[0] = ^r.Seq
		}
	}
}

// batchArgs mirrors Batch in batch.cuh.
type batchArgs struct{ count, rows, firstRows, pages driver.Ptr }

// batchWord returns the address of a word of the array.
func (be *backend) batchWord(i int) driver.Ptr { return be.batch + driver.Ptr(4*i) }

func (be *backend) batchArgs() batchArgs {
	return batchArgs{be.batchWord(rowCountAt), be.batchWord(firstRowAt), be.batchWord(be.plan.firstRowsAt()), be.batchWord(be.plan.pagesAt())}
}

// batchArgsFor is batchArgs with the page tables of a layer.
func (be *backend) batchArgsFor(a *kernels.Attention) batchArgs {
	args := be.batchArgs()
	if a.Window > 0 {
		args.rows = be.batchWord(be.plan.windowRowsAt())
	}
	return args
}

// sequences is the most that the plan serves.
func (be *backend) sequences() int { return min(be.plan.rows, be.limits.Sequences) }
