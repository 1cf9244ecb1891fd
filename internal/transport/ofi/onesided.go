package ofi

import (
	"errors"
	"slices"

	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/ofi/fi"
	"github.com/farside/farside/memhooks"
)

const (
	// minCached is the smallest buffer worth registering. Below it, copying costs less than one miss.
	minCached = 64 << 10
	// maxTransfer bounds one operation, so that a message never waits long behind it.
	maxTransfer = 4 << 20
	// maxOperations bounds those that are taken and not yet counted as complete.
	maxOperations = 1024
)

// operations turns completions in any order into a count.
type operations struct {
	complete uint64
	done     fifo.Queue[bool] // for each of those that follow
	refused  []uint64         // in order, until Progress counts them
}

func (o *operations) taken() uint64 { return o.complete + uint64(o.done.Len()) }

// finish reports whether the count has risen.
func (o *operations) finish(number uint64) bool {
	before := o.complete
	*o.done.At(int(number - o.complete - 1)) = true
	for ; o.done.Len() > 0 && *o.done.At(0); o.complete++ {
		o.done.Drop()
	}
	return o.complete != before
}

func (o *operations) refuse(number uint64) {
	i, _ := slices.BinarySearch(o.refused, number)
	o.refused = slices.Insert(o.refused, i, number)
}

func (c *conn) finish(number uint64) {
	if c.liveness.moved = true; c.operations.finish(number) {
		c.raise()
	}
}

// Write implements [transport.OneSided].
func (c *conn) Write(src []byte, at transport.RemoteAddr) (n int, copied bool, err error) {
	return c.transfer(fi.Write, src, at)
}

// Read implements [transport.OneSided].
func (c *conn) Read(dst []byte, at transport.RemoteAddr) (int, error) {
	n, _, err := c.transfer(fi.Read, dst, at)
	return n, err
}

func (c *conn) transfer(kind fi.Kind, local []byte, at transport.RemoteAddr) (n int, copied bool, err error) {
	d := c.driver
	part := local[:min(len(local), maxTransfer, d.info.MaxTransfer)]
	lease, inPlace := c.borrow(part, sys.Address(local)+uint64(len(local))) // it takes the lock itself

	d.mu.Lock()
	defer d.unlock()
	var s *slot
	if c.usable() == nil && len(part) > 0 && c.operations.done.Len() < maxOperations {
		s = d.take(c)
	}
	if lease != nil && (s == nil || !lease.Value().hold()) {
		d.spent, lease, inPlace = append(d.spent, lease), nil, false
	}
	if s == nil {
		return 0, false, c.usable()
	}
	if !inPlace {
		part = part[:min(len(part), slotSize)]
	}
	c.stage(s, kind, len(part))
	c.operations.done.Push(false)
	s.number, s.request.Remote, s.request.Key = c.operations.taken(), at.Offset, at.Key
	if d.info.Mode.Has(fi.VirtualAddr) {
		s.request.Remote = at.Addr
	}
	switch {
	case inPlace:
		s.callers, s.lent, s.lease, s.request.Local, s.request.Descriptor = part, true, lease, sys.Address(part), 0
		if c.lent++; lease != nil {
			s.request.Descriptor = lease.Value().descriptor
		}
	case kind == fi.Read:
		s.callers = part
	default:
		copy(s.buffer, part)
	}
	if inPlace || c.unposted.Len() >= maxBatch {
		c.post()
		d.hurry()
	}
	return len(part), !inPlace, c.err
}

// borrow decides whether the provider uses part, of a buffer that ends at end, where it lies. If that needs a registration, it leases one.
func (c *conn) borrow(part []byte, end uint64) (_ *memhooks.Lease[*region], inPlace bool) {
	d := c.driver
	switch {
	case len(part) <= transport.CopyLimit:
		return nil, false
	case d.cache == nil:
		return nil, true
	case len(part) < minCached:
		c.unregistrable = 0 // its next use may fare better
		return nil, false
	case end == c.unregistrable:
		return nil, false
	}
	lease, err := d.cache.Acquire(part)
	if err != nil {
		d.env.Log.Debug("ofi copies a buffer that it cannot register", "bytes", len(part), "error", err)
		c.unregistrable = end
	}
	return lease, err == nil
}

// FetchAdd implements [transport.OneSided]. Atomics are messages.
func (*conn) FetchAdd(*uint64, transport.RemoteAddr, uint64) (bool, error) {
	return false, errors.ErrUnsupported
}

// CompareSwap implements [transport.OneSided], as FetchAdd does.
func (*conn) CompareSwap(*uint64, transport.RemoteAddr, uint64, uint64) (bool, error) {
	return false, errors.ErrUnsupported
}

// Post implements [transport.OneSided].
func (c *conn) Post() error {
	c.driver.mu.Lock()
	defer c.driver.unlock()
	c.post()
	c.driver.hurry()
	return c.err
}

// Progress implements [transport.OneSided].
func (c *conn) Progress() (taken, complete uint64, err error) {
	c.driver.mu.Lock()
	defer c.driver.unlock()
	o := &c.operations
	for ; len(o.refused) > 0 && o.refused[0] <= o.complete; o.refused = o.refused[1:] {
		c.refused = append(c.refused, o.refused[0])
	}
	return o.taken(), o.complete, c.err
}

// Refused implements [transport.Refuser].
func (c *conn) Refused() (numbers []uint64) {
	numbers, c.refused = c.refused, nil
	return numbers
}
