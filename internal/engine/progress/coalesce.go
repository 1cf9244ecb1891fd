package progress

import (
	"sync"

	"go.uber.org/atomic"
)

// A Batch is small requests that are held back, so that later ones can travel with them.
type Batch interface {
	// SendCoalesced sends it. It is overdue if no waiter has come to send it, and a timer has.
	SendCoalesced(overdue bool)
}

// coalescing lists the batches that the next poll must send, or else the progress thread within the coalescing time.
type coalescing struct {
	any     atomic.Bool
	mu      sync.Mutex
	batches []Batch
	spare   []Batch
}

// Coalesce adds a batch to the list.
func (l *Loop) Coalesce(b Batch) {
	c := &l.coalescing
	c.mu.Lock()
	c.batches = append(c.batches, b)
	c.any.Store(true)
	c.mu.Unlock()
	l.Alert()
}

// SendCoalesced sends every listed batch now.
func (l *Loop) SendCoalesced() {
	if l.coalescing.any.Load() {
		l.coalescing.send(false)
	}
}

func (l *Loop) sendOverdue() {
	if l.coalescing.any.Load() {
		l.coalescing.send(true)
	}
}

func (c *coalescing) send(overdue bool) {
	c.mu.Lock()
	batches := c.batches
	c.batches, c.spare = c.spare, nil
	c.any.Store(false)
	c.mu.Unlock()
	for _, b := range batches {
		b.SendCoalesced(overdue)
	}
	c.mu.Lock()
	c.spare = batches[:0]
	c.mu.Unlock()
}
