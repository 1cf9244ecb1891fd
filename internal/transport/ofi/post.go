package ofi

import (
	"slices"
	"time"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport/ofi/fi"
)

const (
	// maxBatch is how many requests one call into C posts.
	maxBatch = 32

	// A full queue announces no room, nor does a provider that is still connecting. So a backlog is
	// tried again after any completion, and otherwise at intervals that grow from the first to the last.
	firstRetry = 5 * time.Microsecond
	lastRetry  = 10 * time.Millisecond
)

// A backlog lists the connections whose requests the provider had no room for.
type backlog struct {
	conns   []*conn
	since   int64 // when one last got anywhere
	retryAt int64
}

// stage queues a request for the first n bytes of a slot.
func (c *conn) stage(s *slot, kind fi.Kind, n int) {
	s.request = fi.Request{Kind: kind, Context: s.context, Local: sys.Address(s.buffer), Length: uint64(n), Descriptor: s.descriptor, Peer: c.peer}
	c.unposted.Push(s)
}

// post hands the connection's requests to the provider, unless they have to wait their turn in the backlog.
func (c *conn) post() {
	b := &c.driver.backlog
	if c.backlogged || c.unposted.Len() == 0 {
		return
	}
	if c.tryPost(); c.unposted.Len() > 0 {
		b.since = sys.Nanotime()
		b.conns, b.retryAt, c.backlogged = append(b.conns, c), b.since, true
	}
}

// tryPost reports whether the provider took anything.
func (c *conn) tryPost() (took bool) {
	d := c.driver
	for c.unposted.Len() > 0 {
		batch := d.batch[:min(c.unposted.Len(), maxBatch)]
		for i := range batch {
			s := *c.unposted.At(i)
			if len(d.reconnecting.latest) > 0 {
				d.reconnecting.prepare(s)
			}
			batch[i] = s.request
		}
		n, err := d.endpoint.Post(batch)
		for range n {
			if s := c.unposted.Pop(); s.request.Kind == fi.Inject {
				d.retire(s)
			} else {
				s.posted = true
			}
			took, d.clock.active = true, true
		}
		if err != nil && mayPass(err) {
			c.miscarry(c.unposted.Pop(), err)
		} else if err != nil {
			c.fail(err)
		}
		if n < len(batch) {
			break
		}
	}
	return took
}

// retryBacklog follows a poll, which may have found completions.
func (d *driver) retryBacklog(completed bool) {
	b, now := &d.backlog, sys.Nanotime()
	if !completed && now < b.retryAt {
		return
	}
	b.conns = slices.DeleteFunc(b.conns, func(c *conn) bool {
		if c.closed && d.env.GivenUp(c.rank) {
			c.fail(errClosed)
		}
		if c.tryPost() {
			b.since = now
		}
		c.backlogged = c.unposted.Len() > 0
		return !c.backlogged
	})
	if len(b.conns) > 1 { // another goes first next time
		first := b.conns[0]
		b.conns[copy(b.conns, b.conns[1:])] = first
	}
	b.retryAt = now + int64(min(max(time.Duration(now-b.since)/8, firstRetry), lastRetry))
}
