package engine

import (
	"context"
	"sync"
)

// A mailbox carries a sequence's tokens from the scheduler to its caller. Unlike a channel it grows, so the scheduler
// never waits for a slow caller.
type mailbox struct {
	ready chan struct{} // holds a signal when there is news

	mu     sync.Mutex
	tokens []Token
	spare  [][]float32 // rows of logits that the caller is done with
	closed bool
	err    error
}

// backlog is how far a caller may fall behind before its mailbox has to grow.
const backlog = 64

func (m *mailbox) init() {
	m.ready, m.tokens = make(chan struct{}, 1), make([]Token, 0, backlog)
}

func (m *mailbox) send(t Token) {
	m.mu.Lock()
	m.tokens = append(m.tokens, t)
	m.mu.Unlock()
	signal(m.ready)
}

// close ends the stream, after the tokens that were already sent.
func (m *mailbox) close(err error) {
	m.mu.Lock()
	m.closed, m.err = true, err
	m.mu.Unlock()
	signal(m.ready)
}

// logitsRow returns room for a row of logits to send.
func (m *mailbox) logitsRow(vocab int) []float32 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.spare) == 0 {
		return make([]float32, vocab)
	}
	row := m.spare[len(m.spare)-1]
	m.spare = m.spare[:len(m.spare)-1]
	return row
}

// receive passes each token to deliver, until the mailbox closes, ctx ends or deliver fails.
func (m *mailbox) receive(ctx context.Context, deliver func(Token) error) error {
	tokens := make([]Token, 0, backlog)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.ready:
		}
		m.mu.Lock()
		tokens, m.tokens = m.tokens, tokens[:0]
		closed, closeErr := m.closed, m.err
		m.mu.Unlock()

		for _, t := range tokens {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := deliver(t); err != nil {
				return err
			}
			m.recycle(t.Logits)
		}
		if closed {
			return closeErr
		}
	}
}

func (m *mailbox) recycle(row []float32) {
	if row != nil {
		m.mu.Lock()
		m.spare = append(m.spare, row)
		m.mu.Unlock()
	}
}

// signal leaves a signal in a channel of capacity one, unless one is there already.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
