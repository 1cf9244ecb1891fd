//go:build cgo

package verbs

import (
	"time"

	"github.com/farside/farside/internal/transport/verbs/ibv"
)

// A connection ends in four steps. Close sends an end mark after the last data. Once the peer has
// that, or has closed too, the queue pair is halted. The device then flushes it, and it is destroyed.
const (
	// ackGrace lets the device acknowledge the peer's end before the queue pair falls silent.
	ackGrace = 5 * time.Millisecond

	// flushGrace bounds the wait for a flush. Soft-RoCE never says that receives have ended.
	flushGrace = time.Second

	// recallGrace is how long Close waits for each transfer that uses the caller's own memory.
	recallGrace = time.Second
)

// Close implements [transport.Conn]. It waits only if the device is still using the caller's memory.
func (c *conn) Close() {
	c.shut()
	var retired uint64
	var deadline time.Time
	c.driver.await(func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch {
		case c.queue.leased == 0:
			return true
		case deadline.IsZero() || c.queue.retired != retired:
			retired, deadline = c.queue.retired, time.Now().Add(recallGrace)
		case c.err != nil || time.Now().After(deadline):
			c.fail(errClosed)
		}
		return false
	})
}

// shut begins to close the connection, if nobody has.
func (c *conn) shut() {
	c.mu.Lock()
	again := c.closed
	if !again {
		c.closed = true
		c.handler.Store(nil)
		for !c.inbox.empty() {
			c.recycle(c.inbox.pop().buffer)
		}
		c.sendControl()
	}
	c.mu.Unlock()
	if !again {
		c.group.leave(c)
	}
}

// abandon closes the connection without delivering anything more.
func (c *conn) abandon(cause error) {
	c.mu.Lock()
	c.fail(cause)
	c.mu.Unlock()
	c.shut()
}

// halt stops the queue pair, and sees to it that a completion marks the end of its send queue.
func (c *conn) halt() {
	if !c.halted.IsZero() {
		return
	}
	c.halted = time.Now()
	if !c.connected { // it holds nothing, and the kernel refuses to halt a new queue pair
		c.receivesEnded = true
		return
	}
	c.driver.report(c.qp.Halt())
	if q := &c.queue; q.unsignalled > 0 || len(q.batch) > 0 {
		// Unsignalled requests that succeeded are never flushed, and the batch was never posted.
		marker := ibv.Request{ID: q.next - 1, Opcode: ibv.Send, Flags: ibv.Signalled}
		q.batch = q.batch[:0]
		c.driver.report(c.qp.Post([]ibv.Request{marker}))
	}
}

// windDown takes a closed connection as far as it can go, and reports whether it may be destroyed.
func (c *conn) windDown(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	drained := c.queue.retired == c.queue.next
	if c.halted.IsZero() {
		if c.endSeen.IsZero() && c.endSent && drained || !c.endSeen.IsZero() && now.Sub(c.endSeen) >= ackGrace {
			c.fail(errClosed)
		}
		return false
	}
	// Receives matter only as long as others need the buffers.
	return drained && (c.receivesEnded || c.driver.closing.Load()) || now.Sub(c.halted) >= flushGrace
}

func (c *conn) destroy() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.driver.report(c.qp.Close())
	c.retire(c.queue.next, false)
	c.group.spare.restore(c.credits.window - minWindow)
}
