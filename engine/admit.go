package engine

import (
	"cmp"
	"slices"
	"time"
)

// This file says who runs, and who reads a prompt. The order is first come, first served, but for three things that let short
// requests pass long ones. Each is bounded, so that long ones still finish.
//
//   - The members of a [Request.Group] take one request's share of the slots.
//   - A sequence for which there are too few pages may be passed, by as many as there are slots.
//   - The oldest prompt is sure of half of each chunk, and the rest goes to the shortest.

// admit starts waiting sequences for as long as there are slots and pages. Each takes what it can from the prefix cache.
func (s *scheduler) admit() error {
	for _, seq := range s.waiting {
		seq.tried = false
	}
	var blocked *sequence // the first that found no room
	for failures := 0; s.mayAdmit() && failures < len(s.slots) && (blocked == nil || blocked.passed < len(s.slots)); {
		seq := s.next()
		if seq == nil {
			return nil
		}
		seq.tried = true
		// Waiting for a page that another sequence is about to fill beats filling a copy. This is how samples fork.
		if slices.ContainsFunc(s.running, func(older *sequence) bool { return older.willCompute(seq) }) {
			continue
		}
		if started, err := s.start(seq); err != nil {
			return err
		} else if !started {
			blocked, failures = cmp.Or(blocked, seq), failures+1
		} else if blocked != nil {
			blocked.passed++
		}
	}
	return nil
}

// mayAdmit reports whether there is a slot, or a group that holds too many, for some waiting sequence.
func (s *scheduler) mayAdmit() bool {
	if len(s.waiting) == 0 || len(s.running) < len(s.slots) {
		return len(s.waiting) > 0
	}
	most := s.share(s.greediest())
	return most > 1 && slices.ContainsFunc(s.waiting, func(seq *sequence) bool { return s.share(seq)+1 < most })
}

// share counts the running members of a sequence's group. It is 0 without a group.
func (s *scheduler) share(seq *sequence) int { return s.shares[seq.group] }

// next returns the waiting sequence whose group runs least, of those that admit has not tried.
func (s *scheduler) next() (best *sequence) {
	for _, seq := range s.waiting {
		if !seq.tried && (best == nil || s.share(seq) < s.share(best)) {
			if best = seq; s.share(seq) == 0 {
				break
			}
		}
	}
	return best
}

// greediest returns the youngest member of the group that runs most. Something runs.
func (s *scheduler) greediest() *sequence {
	worst := s.running[0]
	for _, seq := range s.running {
		if s.share(seq) >= s.share(worst) {
			worst = seq
		}
	}
	return worst
}

// start gives a sequence a slot and pages, if need be at the cost of a group that has more than its share.
func (s *scheduler) start(seq *sequence) (started bool, err error) {
	for len(s.running) == len(s.slots) || !s.acquire(seq) {
		victim := s.greediest() // an empty pool has room for any sequence
		if s.share(victim) <= s.share(seq)+1 {
			return false, nil
		}
		s.preempt(victim)
		victim.tried = true
	}
	if seq.admitted.IsZero() {
		seq.admitted, seq.cached = time.Now(), seq.computed
	}
	seq.rewound, seq.passed, seq.slot = 0, 0, slices.Index(s.slots, nil)
	s.slots[seq.slot], s.running = seq, append(s.running, seq)
	s.waiting = slices.DeleteFunc(s.waiting, func(other *sequence) bool { return other == seq })
	if seq.group != 0 {
		s.shares[seq.group]++
	}
	s.restore(seq)
	return true, s.sampler.Start(seq.slot, seq.settings, seq.tokens[:seq.promptLen], seq.tokens[seq.promptLen:])
}

// acquire gives a sequence pages for all of its tokens. The prefix cache cannot supply a row that has yet to be scored.
func (s *scheduler) acquire(seq *sequence) bool {
	shareable := seq.tokens
	if s.scoreCache.recall(&seq.scoring); seq.scoring.unfinished() {
		shareable = seq.tokens[:seq.scoring.next]
	}
	cached, ok := s.pool.Acquire(&seq.table, shareable)
	if !ok || !s.pool.Grow(&seq.table, len(seq.tokens)) {
		s.pool.Release(&seq.table)
		return false
	}
	seq.computed = cached
	return true
}

// leaveGroup counts a member out as it gives up its slot. The last sends the others to the back of the queue, so that groups take
// turns even at a single slot.
func (s *scheduler) leaveGroup(seq *sequence) {
	if seq.group == 0 {
		return
	} else if s.shares[seq.group]--; s.shares[seq.group] > 0 {
		return
	}
	delete(s.shares, seq.group)
	var members []*sequence
	s.waiting = slices.DeleteFunc(s.waiting, func(other *sequence) bool {
		if other.group == seq.group {
			members = append(members, other)
		}
		return other.group == seq.group
	})
	s.waiting = append(s.waiting, members...)
}

// shareChunk settles how many rows each running sequence has in the coming step: its one if it decodes, and otherwise a part of the
// chunk. That is chunked prefill: a long prompt never holds up the others' decoding.
func (s *scheduler) shareChunk() {
	s.prefilling = s.prefilling[:0]
	for _, seq := range s.running {
		switch seq.rows = 0; {
		case seq.task.busy:
		case seq.decoding():
			seq.rows = len(seq.untilMark())
		default:
			s.prefilling = append(s.prefilling, seq)
		}
	}
	left := s.chunk()
	give := func(seq *sequence, most int) {
		n := min(most, len(seq.untilMark())-seq.rows)
		seq.rows, left = seq.rows+n, left-n
	}
	if len(s.prefilling) > 0 {
		give(s.prefilling[0], (left+1)/2)
	}
	slices.SortStableFunc(s.prefilling, func(a, b *sequence) int { return len(a.pending()) - len(b.pending()) })
	for _, seq := range s.prefilling {
		give(seq, left)
	}
}
