package kvcache

// A queue is a ring of ids, linked through an array so that it allocates only for a higher id than any before.
type queue struct {
	links []link // the ring's head, and then one for each id
	len   int
}

type link struct{ previous, next int32 }

func newQueue(room int) queue { return queue{links: make([]link, 1, room+1)} }

func (q *queue) first() int32 { return q.links[0].next - 1 }

func (q *queue) push(id int32) {
	at, last := id+1, q.links[0].previous
	for len(q.links) <= int(at) {
		q.links = append(q.links, link{})
	}
	q.links[at] = link{last, 0}
	q.links[last].next, q.links[0].previous = at, at
	q.len++
}

func (q *queue) remove(id int32) {
	l := q.links[id+1]
	q.links[l.previous].next, q.links[l.next].previous = l.next, l.previous
	q.len--
}
