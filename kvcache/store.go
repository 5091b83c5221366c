package kvcache

// A store is the pages of one group of layers. Each is held by sequences, or idle in the prefix cache, or free.
type store struct {
	size  int
	pages []page  // those that have ever been used
	free  []int32 // a stack, so that memory that was touched before is used again first
	index map[key]int32

	// The published pages that no sequence holds, least recently used first. The passing ones are evicted before any other.
	idle, passing queue
}

type page struct {
	holders   int
	key       key
	published bool
	passing   bool // no sequence is expected to resume from it
}

func newStore(size int) store {
	room := min(size, 1024) // so that a short run never allocates, and a large pool costs nothing until it is used
	return store{
		size: size, pages: make([]page, 0, room), free: make([]int32, 0, room), index: make(map[key]int32, room),
		idle: newQueue(room), passing: newQueue(room),
	}
}

func (s *store) inUse() int     { return len(s.pages) - len(s.free) - s.idle.len - s.passing.len }
func (s *store) available() int { return s.size - s.inUse() }

func (s *store) queueOf(id int32) *queue {
	if s.pages[id].passing {
		return &s.passing
	}
	return &s.idle
}

// take returns a page for one sequence to write. One must be available.
func (s *store) take() int32 {
	switch {
	case len(s.free) > 0:
	case len(s.pages) < s.size:
		s.free, s.pages = append(s.free, int32(len(s.pages))), append(s.pages, page{})
	case s.passing.len > 0:
		s.evict(s.passing.first())
	default:
		s.evict(s.idle.first())
	}
	id := s.free[len(s.free)-1]
	s.free, s.pages[id] = s.free[:len(s.free)-1], page{holders: 1}
	return id
}

// share adds a holder to a published page.
func (s *store) share(id int32) int32 {
	if s.pages[id].holders++; s.pages[id].holders == 1 {
		s.queueOf(id).remove(id)
	}
	return id
}

// drop takes a holder from a page.
func (s *store) drop(id int32) {
	switch s.pages[id].holders--; {
	case s.pages[id].holders > 0:
	case s.pages[id].published:
		s.queueOf(id).push(id)
	default:
		s.free = append(s.free, id)
	}
}

// publish names a page that has just been filled. Another may have the same contents: if a sequence holds that, it stays the
// published one, and otherwise it makes way.
func (s *store) publish(id int32, k key, passing bool) {
	s.pages[id].key = k
	if twin, found := s.index[k]; found {
		passing = passing && s.pages[twin].passing
		if s.pages[twin].holders > 0 {
			s.pages[twin].passing = passing
			return
		}
		s.evict(twin)
	}
	s.index[k], s.pages[id].published, s.pages[id].passing = id, true, passing
}

// evict forgets an idle page.
func (s *store) evict(id int32) {
	s.queueOf(id).remove(id)
	delete(s.index, s.pages[id].key)
	s.pages[id].published = false
	s.free = append(s.free, id)
}
