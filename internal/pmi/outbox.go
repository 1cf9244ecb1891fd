package pmi

import (
	"io"
	"sync"
)

// Outbox writes messages in order without ever blocking the sender, so that one stopped rank cannot stall a server.
// The protocol bounds what it holds, since a rank is sent little that it did not ask for.
type Outbox struct {
	w       io.Writer
	mu      sync.Mutex
	queue   [][]byte
	writing bool // a goroutine is draining the queue
	idle    sync.Cond
}

// NewOutbox writes to w. Errors are dropped: whoever reads from the same connection sees it end.
func NewOutbox(w io.Writer) *Outbox {
	o := &Outbox{w: w}
	o.idle.L = &o.mu
	return o
}

// Put queues a message, which must not change afterwards.
func (o *Outbox) Put(message []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.queue = append(o.queue, message)
	if !o.writing {
		o.writing = true
		go o.drain()
	}
}

// Flush waits until every message has been written, or has failed.
func (o *Outbox) Flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.writing {
		o.idle.Wait()
	}
}

func (o *Outbox) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) > 0 {
		batch := o.queue
		o.queue = nil
		o.mu.Unlock()
		for _, message := range batch {
			_, _ = o.w.Write(message)
		}
		o.mu.Lock()
	}
	o.writing = false
	o.idle.Broadcast()
}
