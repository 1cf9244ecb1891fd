//go:build cgo

package verbs

import (
	"errors"
	"fmt"

	"github.com/farside/farside/internal/reusable"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

const (
	// minCached is the smallest buffer worth registering. Below it, copying costs less than one miss.
	minCached = 64 << 10

	// maxTransfer bounds one request, so that registering the next part overlaps with sending this one,
	// and a message never waits long behind it.
	maxTransfer = 4 << 20
)

// Write implements [transport.OneSided].
func (c *conn) Write(src []byte, at transport.RemoteAddr) (n int, copied bool, err error) {
	return c.transfer(ibv.Write, src, at)
}

// Read implements [transport.OneSided].
func (c *conn) Read(dst []byte, at transport.RemoteAddr) (int, error) {
	n, _, err := c.transfer(ibv.Read, dst, at)
	return n, err
}

func (c *conn) transfer(opcode ibv.Opcode, local []byte, at transport.RemoteAddr) (n int, bounced bool, err error) {
	part := local[:min(len(local), c.maxTransfer)]
	l := c.borrow(part, sys.Address(local)+uint64(len(local))) // it may be slow, so before the lock

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case len(part) == 0:
	case l == nil:
		n = c.bounceTransfer(opcode, part[:min(len(part), bufferSize)], at)
		return n, true, c.failure()
	case c.admit():
		r := c.add(opcode, len(part), entry{conn: c, operation: true, lease: l})
		r.Local, r.LocalKey, r.Remote, r.RemoteKey = sys.Address(part), l.key(), at.Addr, uint32(at.Key)
		c.post() // nothing is gained by batching this, and a Revoke may wait for it
		return len(part), false, c.failure()
	}
	if l != nil {
		l.release()
	}
	return 0, false, c.failure()
}

// borrow finds a registration for part, of a buffer that ends at end, or nil if it is to be bounced.
func (c *conn) borrow(part []byte, end uint64) lease {
	if len(part) <= bufferSize {
		return nil
	}
	if r := c.driver.memory.find(part); r != nil {
		return r
	}
	if end == c.unregistrable {
		if len(part) < minCached {
			c.unregistrable = 0 // its next use may fare better
		}
		return nil
	}
	if len(part) < minCached {
		return nil
	}
	// Memory such as malloc's would be registered for this one transfer, which pays only where that overlaps with sending.
	if len(part) < c.maxTransfer && !reusable.In(c.driver.cache.Cache, part) {
		c.unregistrable = end
		return nil
	}
	l, err := c.driver.cache.acquire(part)
	if err != nil {
		c.driver.log.Debug("verbs copies a buffer that it cannot register", "bytes", len(part), "error", err)
		c.unregistrable = end
	}
	return l
}

func (c *conn) bounceTransfer(opcode ibv.Opcode, part []byte, at transport.RemoteAddr) int {
	e := entry{conn: c, operation: true}
	if opcode == ibv.Read {
		e.result = part
	}
	r, staged := c.stage(opcode, len(part), e)
	if r == nil {
		return 0
	}
	if opcode == ibv.Write {
		copy(staged, part)
	}
	r.Remote, r.RemoteKey = at.Addr, uint32(at.Key)
	return len(part)
}

// FetchAdd implements [transport.OneSided].
func (c *conn) FetchAdd(prev *uint64, at transport.RemoteAddr, delta uint64) (bool, error) {
	return c.atomic(ibv.FetchAdd, prev, at, delta, 0)
}

// CompareSwap implements [transport.OneSided].
func (c *conn) CompareSwap(prev *uint64, at transport.RemoteAddr, old, replacement uint64) (bool, error) {
	return c.atomic(ibv.CompareSwap, prev, at, old, replacement)
}

func (c *conn) atomic(opcode ibv.Opcode, prev *uint64, at transport.RemoteAddr, operand, swap uint64) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !c.driver.device.Atomics:
		c.ended = c.driver.blame(c.rank, errors.New("the device has no atomics"))
	case at.Addr%8 != 0:
		c.ended = c.driver.blame(c.rank, fmt.Errorf("an atomic at %#x is not aligned to 8 bytes", at.Addr))
	}
	r, _ := c.stage(opcode, 8, entry{conn: c, operation: true, result: bytesOf(prev)})
	if r == nil {
		return false, c.failure()
	}
	r.Remote, r.RemoteKey, r.Operand, r.Swap = at.Addr, uint32(at.Key), operand, swap
	return true, nil
}

// Post implements [transport.OneSided].
func (c *conn) Post() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.post()
	return c.failure()
}

// Progress implements [transport.OneSided].
func (c *conn) Progress() (taken, complete uint64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.anyRefused = len(c.refused) > 0
	return c.taken, c.completed, c.failure()
}

// Refused implements [transport.Refuser].
func (c *conn) Refused() (numbers []uint64) {
	if c.anyRefused {
		c.mu.Lock()
		defer c.mu.Unlock()
		numbers, c.refused, c.anyRefused = c.refused, nil, false
	}
	return numbers
}
