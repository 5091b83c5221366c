package transformer

import (
	"github.com/lockstep/lockstep/tensor"
)

// A part is some rows of a tensor. Files stack and interleave matrices that we keep apart.
type part struct {
	name  string // without ".weight"
	label string // of its matmul, if that is not the name
	shape []int  // of the tensor, innermost first

	first, rows int
	order       func(row int) int // the tensor's row for each, counted from first; nil keeps them as they are
}

func whole(name string, shape ...int) part {
	return part{name: name, shape: shape, rows: tensor.Tensor{Shape: shape}.Rows()}
}

// slice takes rows that lie together. The part has not been reordered.
func (p part) slice(first, rows int) part {
	p.first, p.rows = p.first+first, rows
	return p
}

// reordered puts the part's row order(i) at place i.
func (p part) reordered(order func(int) int) part {
	before := p
	p.order = func(i int) int { return before.source(order(i)) - before.first }
	return p
}

// gather takes the part's row order(i) for each i below rows.
func (p part) gather(rows int, order func(int) int) part {
	p = p.reordered(order)
	p.rows = rows
	return p
}

// alternate takes the even (0) or odd (1) runs of rows.
func (p part) alternate(run, which int) part {
	return p.gather(p.rows/2, func(i int) int { return (i/run*2+which)*run + i%run })
}

// source returns the tensor's row for one of the part's.
func (p part) source(row int) int {
	if p.order != nil {
		row = p.order(row)
	}
	return p.first + row
}

// of returns the part as a matrix. Whole rows move, so no value changes.
func (p part) of(t tensor.Tensor) tensor.Tensor {
	if p.order == nil {
		return t.Slice(p.first, p.rows)
	}
	m := tensor.Tensor{Name: t.Name, Type: t.Type, Shape: []int{t.Cols(), p.rows}}
	m.Data = make([]byte, 0, m.Bytes())
	for i := range p.rows {
		m.Data = append(m.Data, t.Row(p.source(i))...)
	}
	return m
}

// stacked returns matrices with the given numbers of rows, which a file has either as one tensor or under their own names.
func (l layerLoader) stacked(together string, apart []string, rows ...int) (parts []part) {
	total, first := 0, 0
	for _, n := range rows {
		total += n
	}
	for i, n := range rows {
		p := whole(l.name(apart[i]), l.Width, n)
		if l.has(l.name(together + ".weight")) {
			p = whole(l.name(together), l.Width, total).slice(first, n)
		}
		parts, first = append(parts, p), first+n
	}
	return parts
}
