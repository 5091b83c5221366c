package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kvcache"
	"github.com/lockstep/lockstep/tokenizer"
)

// The scheduler does continuous batching (Orca; Yu et al., 2022): sequences join and leave between any two steps. One
// goroutine runs it, and only that one uses the device.
//
// admit.go says in which order sequences are served. When pages run out, the youngest is preempted: it gives its pages up and is
// recomputed later, which changes no bit. The pool holds a whole context, so the oldest can always go on.
type scheduler struct {
	model      *model.Instance
	tokenizer  *tokenizer.Tokenizer
	sampler    kernels.Sampler
	pool       *kvcache.Pool
	speculator speculator
	workers    grammarWorkers
	scoreCache *scoreCache
	scoredRows int // in a step, at most

	running []*sequence    // in the order of admission; each has a slot, and pages for all of its tokens
	waiting []*sequence    // the queue
	slots   []*sequence    // nil where free
	shares  map[uint64]int // how many members of each group run

	// One step's work, kept so that its storage is used again.
	prefilling []*sequence // those that have prompt rows to come
	batch      kernels.Batch
	draws      []kernels.Draw
	given      []kernels.Given
	results    []kernels.Result
	ahead      bool // the batch is the next step's, and is already on its way

	wake chan struct{} // holds a signal when the fields below, or a sequence's cancelled, have changed
	done chan struct{} // closed when run has returned

	mu      sync.Mutex
	arrived []*sequence
	status  Status
}

func newScheduler(in *model.Instance, m *model.Model) (*scheduler, error) {
	sampler, err := in.Backend.NewSampler(in.Logits.Cols())
	if err != nil {
		return nil, err
	}
	pool, err := kvcache.New(poolOptions(in))
	if err != nil {
		return nil, err
	}
	slots := in.Limits.Sequences
	s := &scheduler{
		model: in, tokenizer: m.Tokenizer, sampler: sampler, pool: pool, scoreCache: newScoreCache(in.Pages), scoredRows: m.ScoredRows(),
		shares:  map[uint64]int{},
		slots:   make([]*sequence, slots),
		batch:   newBatch(in),
		results: make([]kernels.Result, max(slots, in.Limits.Outputs)),
		wake:    make(chan struct{}, 1),
		done:    make(chan struct{}),
		status:  Status{KVSize: in.Pages * kernels.PageLen},
	}
	s.workers.init()
	return s, nil
}

// submit, cancel and stop may be called from any goroutine.

func (s *scheduler) submit(seq *sequence) error {
	if seq.guide.matcher != nil {
		if err := seq.masks.start(&seq.guide); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.status.Err == nil {
		s.arrived = append(s.arrived, seq)
		signal(s.wake)
	}
	return s.status.Err
}

func (s *scheduler) cancel(seq *sequence) {
	seq.cancelled.Store(true)
	signal(s.wake)
}

func (s *scheduler) stop() {
	s.refuse(ErrClosed)
	<-s.done
	s.workers.working.Wait()
}

// refuse makes err the answer to all requests, present and future.
func (s *scheduler) refuse(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Err = err
	signal(s.wake)
}

func (s *scheduler) run() {
	defer close(s.done)
	for s.collect() {
		if len(s.running)+len(s.waiting) == 0 {
			<-s.wake
		} else if err := s.advance(); err != nil {
			s.refuse(fmt.Errorf("device %s failed: %w", s.model.Backend.Name(), err))
		}
	}
}

// collect takes in new sequences and drops cancelled ones. Once the engine has ended, it drops all and returns false.
func (s *scheduler) collect() bool {
	s.collectTasks()
	s.mu.Lock()
	s.waiting, s.arrived = append(s.waiting, s.arrived...), nil
	ended := s.status.Err
	s.mu.Unlock()

	whyEnded := func(seq *sequence) error {
		if ended == nil && seq.cancelled.Load() {
			return context.Canceled
		}
		return ended
	}
	for _, seq := range s.slots {
		if seq == nil {
			continue
		}
		if err := whyEnded(seq); err != nil {
			s.retire(seq, err)
		}
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(seq *sequence) bool {
		err := whyEnded(seq)
		if err != nil {
			seq.out.close(err)
		}
		return err != nil
	})
	s.report()
	return ended == nil
}

// report brings the status up to date.
func (s *scheduler) report() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Running, s.status.Waiting, s.status.KVInUse = len(s.running), len(s.waiting), s.pool.InUse()*kernels.PageLen
}

// advance settles who runs, and takes one step. There is at least one sequence.
func (s *scheduler) advance() error {
	if s.ahead {
		return s.step()
	}
	for i := 0; i < len(s.running); {
		if seq := s.running[i]; s.pool.Grow(&seq.table, len(seq.tokens)) {
			i++
		} else {
			s.preempt(s.running[len(s.running)-1])
		}
	}
	if err := s.admit(); err != nil {
		return err
	}
	if s.report(); s.idle() {
		<-s.wake
		return nil
	}
	for _, seq := range s.running {
		if seq.trace != nil && seq.decoding() {
			return s.traceStep(seq)
		}
	}
	return s.step()
}

// release takes a running sequence's slot and pages away.
func (s *scheduler) release(seq *sequence) {
	s.pool.Release(&seq.table)
	s.speculator.release(seq)
	s.leaveGroup(seq)
	s.slots[seq.slot] = nil
	setTables(&s.batch, seq.slot, &kvcache.Table{})
	s.running = slices.DeleteFunc(s.running, func(other *sequence) bool { return other == seq })
}

// preempt sends a running sequence back to the head of the queue.
func (s *scheduler) preempt(seq *sequence) {
	s.release(seq)
	s.waiting = slices.Insert(s.waiting, 0, seq)
}

// retire ends a running sequence.
func (s *scheduler) retire(seq *sequence, err error) {
	s.release(seq)
	seq.out.close(err)
}
