package tuner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/gpu/tuning"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/kernels"
)

// This file says what is timed, and in which order.

// promptDepth is where a prompt's attention is timed.
const promptDepth = 2048

// classes lists those that the model can meet within its limits, and that a batch can be made for.
func (t *Tuner) classes() []tuning.Class {
	limits, attends := t.gpu.Limits(), slices.ContainsFunc(t.calls, func(c trace.Call) bool { return c.KV != nil })
	all := []tuning.Class{tuning.NewClass(tuning.Sampler, 0, 0)}
	add := func(part tuning.Part, rows, depth int) {
		if c := tuning.NewClass(part, rows, depth); !slices.Contains(all, c) && t.batchOf(c) != nil {
			all = append(all, c)
		}
	}
	for rows := 1; rows/2 < limits.Rows; rows *= 2 {
		add(tuning.Layers, rows, 0)
		if rows/2 < limits.Outputs {
			add(tuning.Logits, rows, 0)
		}
		for depth := 1; attends && depth/2 < limits.Context; depth *= 2 {
			add(tuning.Attention, rows, depth)
		}
	}
	return all
}

// batchOf returns a batch from the middle of a class, or nil if there is no room for one. Few rows are decoded, each in a
// sequence of its own if there are enough, and more are a prompt's.
func (t *Tuner) batchOf(c tuning.Class) *kernels.Batch {
	limits := t.gpu.Limits()
	rows, depth := min(c.Rows, limits.Rows), max(c.Depth, tuning.MinDepth)/4*3
	if c.Part == tuning.Logits {
		rows = min(rows, limits.Outputs)
	} else if c.Part == tuning.Attention && c.Depth == 0 {
		depth = promptDepth
	}
	sequences := (rows-1)/limits.Context + 1
	if rows <= tuning.FewRows {
		sequences = min(rows, limits.Sequences)
	}
	each := (rows-1)/sequences + 1
	depth = min(max(depth, each), limits.Context)
	pages := kernels.Pages(depth)
	// Rows of one sequence would share their keys, and so say little about decoding.
	if sequences > limits.Sequences || sequences*pages > t.pages || each > depth || c.Depth > 0 && each > 1 {
		return nil
	}

	b, vocab := &kernels.Batch{Pages: make([][]int32, sequences)}, t.calls[0].Weights[0].Rows()
	for i := range rows {
		b.Rows = append(b.Rows, kernels.Row{Token: int32((i + 1) * 7919 % vocab), Pos: int32(depth - each + i%each), Seq: int32(i / each)})
		if c.Part == tuning.Logits {
			b.Outputs = append(b.Outputs, int32(i))
		}
	}
	for page := range sequences * pages {
		b.Pages[page/pages] = append(b.Pages[page/pages], int32(page))
	}
	if t.WindowPages > 0 {
		b.WindowPages = t.windowTables(b, pages)
	}
	return b
}

// windowTables gives each sequence of a batch the pages of its window, of which any step has enough.
func (t *Tuner) windowTables(b *kernels.Batch, pages int) (tables [][]int32) {
	sliding, next := t.calls[slices.IndexFunc(t.calls, slides)].Attention, int32(0)
	for _, r := range b.Rows {
		if int(r.Seq) < len(tables) {
			continue
		}
		table := slices.Repeat([]int32{kernels.NoPage}, sliding.FirstVisible(r)/kernels.PageLen)
		for ; len(table) < pages; next++ {
			table = append(table, next)
		}
		tables = append(tables, table)
	}
	return tables
}

func slides(c trace.Call) bool { return c.Attention != nil && c.Attention.Window > 0 }

// callsOf returns the part of the model that is timed for a class: the embedding, a layer of each kind or else the logits,
// and then more layers until a pass leaves nothing in the L2 cache for the next.
func (t *Tuner) callsOf(c tuning.Class) (calls []trace.Call) {
	head, layers, tail := splitLayers(t.calls)
	unread := 4 * t.gpu.Card().L2Bytes
	if t.Clock.Modelled {
		unread = 0
	}
	read := func(calls []trace.Call) {
		for _, call := range calls {
			unread -= call.Bytes(1, 1, 1)
		}
	}
	if c.Part != tuning.Logits {
		tail = nil
	}
	read(tail)
	calls, seen := slices.Clone(head), map[string]bool{}
	for _, layer := range layers {
		if unread > 0 || tail == nil && slices.ContainsFunc(layer, func(call trace.Call) bool { return !seen[call.String()] }) {
			calls = append(calls, layer...)
			read(layer)
			for _, call := range layer {
				seen[call.String()] = true
			}
		}
	}
	return append(calls, tail...)
}

// splitLayers goes by the calls' labels, such as "blk.0.attn_qkv".
func splitLayers(calls []trace.Call) (head []trace.Call, layers [][]trace.Call, tail []trace.Call) {
	last := ""
	for _, c := range calls {
		rest, inLayer := strings.CutPrefix(c.Label, "blk.")
		number, _, _ := strings.Cut(rest, ".")
		switch {
		case inLayer && number != last:
			layers, last = append(layers, []trace.Call{c}), number
		case inLayer:
			layers[len(layers)-1] = append(layers[len(layers)-1], c)
		case layers == nil:
			head = append(head, c)
		default:
			tail = append(tail, c)
		}
	}
	return head, layers, tail
}

// byValue orders tunables by how their names start, with what is likely to gain most first. Any other comes after them.
var byValue = []string{"attend-", "tiled-min-rows", "prefetch-", "tiled-", "product-"}

// agenda lists each tunable in each class that it serves. The work that nearly every run has comes first.
func (t *Tuner) agenda(classes []tuning.Class) (keys []tuning.Key) {
	for _, c := range classes {
		for _, tunable := range t.Tunables {
			if part := tuning.PartOf(tunable.Name); part == c.Part || part == tuning.Layers && c.Part == tuning.Logits {
				keys = append(keys, tuning.Key{Class: c, Name: tunable.Name})
			}
		}
	}
	const usualDepth = 8192
	rank := func(k tuning.Key) int {
		at := slices.IndexFunc(slices.Concat(byValue, []string{""}), func(start string) bool { return strings.HasPrefix(k.Name, start) })
		wholeChunk := k.Rows <= t.gpu.Limits().Rows && 2*k.Rows > t.gpu.Limits().Rows
		if k.Part == tuning.Layers && (k.Rows <= tuning.FewRows || wholeChunk) || k.Rows == 1 && k.Depth <= usualDepth {
			return at
		}
		return len(byValue) + 1 + at
	}
	slices.SortStableFunc(keys, func(a, b tuning.Key) int { return cmp.Compare(rank(a), rank(b)) })
	return keys
}
