package pmi

import (
	"io"
	"sync"
)

// SendQueue writes messages in order without ever blocking the sender, so that one stopped rank cannot stall a server.
// The protocol bounds what it holds, since a rank is sent little that it did not ask for.
type SendQueue struct {
	w       io.Writer
	mu      sync.Mutex
	queue   [][]byte
	writing bool // a goroutine is draining the queue
	idle    sync.Cond
}

// NewSendQueue writes to w. Errors are dropped: whoever reads from the same connection sees it end.
func NewSendQueue(w io.Writer) *SendQueue {
	q := &SendQueue{w: w}
	q.idle.L = &q.mu
	return q
}

// Put queues a message, which must not change afterwards.
func (q *SendQueue) Put(message []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queue = append(q.queue, message)
	if !q.writing {
		q.writing = true
		go q.drain()
	}
}

// Flush waits until every message has been written, or has failed.
func (q *SendQueue) Flush() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.writing {
		q.idle.Wait()
	}
}

func (q *SendQueue) drain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.queue) > 0 {
		batch := q.queue
		q.queue = nil
		q.mu.Unlock()
		for _, message := range batch {
			_, _ = q.w.Write(message)
		}
		q.mu.Lock()
	}
	q.writing = false
	q.idle.Broadcast()
}
