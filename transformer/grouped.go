package transformer

// Qwen3-Next's DeltaNet has its value heads grouped: with n of them for each key head, value head h takes key head h / n.
// Its files also lay out DeltaNet's input matrices group by group.

// groupedParts is [layerLoader.deltaNetParts] for such a model.
func (l layerLoader) groupedParts(s deltaNetShape) []part {
	values := s.valueHeads * s.dim
	qkv, gate := whole(l.name("attn_qkv"), l.Width, s.channels()), whole(l.name("attn_gate"), l.Width, values)
	if all := whole(l.name("ssm_in"), l.Width, s.channels()+values); l.has(all.name + ".weight") {
		all = all.reordered(s.qkvzRow)
		qkv = all.gather(s.channels(), func(i int) int { return i })
		gate = all.gather(values, func(i int) int { return s.channels() + i })
	}
	ba, n := whole(l.name("ssm_ba"), l.Width, 2*s.valueHeads), s.valueHeads/s.keyHeads // each group's b, and then its dt
	return []part{qkv, gate, ba.alternate(n, 0), ba.alternate(n, 1)}
}

// qkvzRow returns ssm_in's row for row i of all queries, keys, values and gates. That matrix, which the first files have,
// holds the query, key, values and gates of one group after another.
func (s deltaNetShape) qkvzRow(i int) int {
	values := s.valueHeads / s.keyHeads * s.dim // of a group
	group, first := 2*s.dim+2*values, 0
	for _, run := range []int{s.dim, s.dim, values} {
		if i < run*s.keyHeads {
			return i/run*group + first + i%run
		}
		i, first = i-run*s.keyHeads, first+run
	}
	return i/values*group + first + i%values
}
