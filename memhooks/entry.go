package memhooks

import (
	"cmp"
	"time"

	"github.com/farside/farside/internal/maxtree"
)

// sweepEvery is how often idle registrations of Go's memory are looked at. The second look ends one.
const sweepEvery = 10 * time.Second

// An entry is one registration. The cache's lock guards it, and is held by every method in this file.
type entry[R any] struct {
	node       maxtree.Node[*entry[R]]
	prev, next *entry[R] // in the idle ring, or nil
	value      R
	pin        *Pinned // nil unless the memory is Go's
	leases     int
	reusable   bool
	swept      bool // a sweep has seen it since it was last used
	ended      bool
}

func (e *entry[R]) size() int64 { return e.node.Weight - e.node.Key }

func (e *entry[R]) unlink() {
	if e.next != nil {
		e.prev.next, e.next.prev = e.next, e.prev
		e.prev, e.next = nil, nil
	}
}

// find returns the lowest reusable entry that covers r, or nil.
func (c *Cache[R]) find(r Range) *entry[R] {
	start, end := int64(r.Addr), int64(r.end())
	for n := c.entries.Next(nil, end); n != nil && n.Key <= start; n = c.entries.Next(n, end) {
		if n.Value.reusable {
			return n.Value
		}
	}
	return nil
}

// add registers exactly b. Rounding out to pages would take in neighbours that nobody pins or watches.
func (c *Cache[R]) add(b []byte) (*entry[R], error) {
	if c.closed || c.hooks.isClosed() {
		return nil, ErrClosed
	}
	r, e := rangeOf(b), &entry[R]{}
	e.node = maxtree.Node[*entry[R]]{Key: int64(r.Addr), Weight: int64(r.end()), Value: e}
	if belongsToGo(&b[0]) { // even if it is tracked: its tracker might not keep it alive
		e.pin = c.hooks.Pin(b)
	}
	e.reusable = (e.pin != nil || c.hooks.watches(r)) && e.size() <= c.limits.Bytes
	if e.reusable {
		c.shrink(Limits{c.limits.Bytes - e.size(), c.limits.Entries - 1})
	}
	var err error
	if e.value, err = c.register(b); err != nil && c.shrink(Limits{}) {
		e.value, err = c.register(b)
	}
	if err != nil {
		e.pin.Unpin()
		return nil, err
	}
	c.entries.Insert(&e.node)
	if e.reusable {
		c.held.Bytes += e.size()
		c.held.Entries++
	}
	return e, nil
}

// retire takes an entry whose last lease has ended.
func (c *Cache[R]) retire(e *entry[R]) {
	if !e.reusable {
		c.end(e)
		return
	}
	e.prev, e.next, e.swept = c.idle.prev, &c.idle, false
	e.prev.next, e.next.prev = e, e
	if e.pin != nil {
		c.scheduleSweep()
	}
	c.shrink(c.limits)
}

// shrink ends idle entries until the cache is within limits, and reports whether it ended any.
func (c *Cache[R]) shrink(limits Limits) (shrank bool) {
	for c.idle.next != &c.idle && (c.held.Bytes > limits.Bytes || c.held.Entries > limits.Entries) {
		c.end(c.idle.next)
		shrank = true
	}
	return shrank
}

func (c *Cache[R]) endOverlapping(r Range) {
	for {
		n := c.entries.Next(nil, int64(r.Addr)+1)
		if n == nil || n.Key >= int64(r.end()) {
			return
		}
		c.end(n.Value)
	}
}

func (c *Cache[R]) end(e *entry[R]) {
	c.err = cmp.Or(c.err, c.deregister(e.value))
	e.pin.Unpin()
	e.unlink()
	e.ended = true
	c.entries.Delete(&e.node)
	if e.reusable {
		c.held.Bytes -= e.size()
		c.held.Entries--
	}
	if c.held.Entries == 0 && c.sweeper != nil && c.sweeper.Stop() {
		c.sweeper = nil
	}
}

func (c *Cache[R]) scheduleSweep() {
	if c.sweeper != nil {
		return
	}
	c.sweeper = time.AfterFunc(sweepEvery, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.sweeper = nil
		c.sweep()
	})
}

func (c *Cache[R]) sweep() {
	for e := c.idle.next; e != &c.idle; {
		next := e.next
		if e.swept {
			c.end(e)
		} else if e.pin != nil {
			e.swept = true
			c.scheduleSweep()
		}
		e = next
	}
}
