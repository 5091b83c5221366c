package kvcache

// Pages can be shared from any boundary, but recurrent state only from where a copy of it was taken. The pool therefore
// also hands out slots for such snapshots, each named by the key of the page that it follows.
type snapshots struct {
	keys  []key
	slots map[key]int32
	order queue // least recently used first
}

func newSnapshots(n int) *snapshots {
	s := &snapshots{make([]key, n), make(map[key]int32, n), newQueue(n)}
	for slot := range int32(n) {
		s.order.push(slot)
	}
	return s
}

// find reports whether the state after a page is known, and puts its slot in the table. A model without state needs none.
func (s *snapshots) find(t *Table, page key) bool {
	if s == nil {
		return true
	}
	slot, found := s.slots[page]
	if found {
		t.Snapshot = int(slot)
	}
	return found
}

// Snapshot returns the slot for the state after the table's last published page. The caller copies the state there.
// The pool must have [Options.Snapshots].
func (p *Pool) Snapshot(t *Table) int {
	s := p.snapshots
	slot, found := s.slots[t.last]
	if !found {
		slot = s.order.first()
		delete(s.slots, s.keys[slot])
		s.keys[slot], s.slots[t.last] = t.last, slot
	}
	s.touch(slot)
	return int(slot)
}

func (s *snapshots) touch(slot int32) {
	s.order.remove(slot)
	s.order.push(slot)
}
