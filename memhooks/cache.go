package memhooks

import (
	"errors"
	"sync"
	"time"

	"github.com/farside/farside/internal/maxtree"
	"github.com/farside/farside/internal/reusable"
)

// ErrClosed means that a [Cache], or the [Hooks] under it, has been closed.
var ErrClosed = errors.New("memhooks: closed")

var errEmpty = errors.New("memhooks: cannot register zero bytes")

// Limits bound a [Cache]. While it is over either one, it ends idle registrations, the least recently
// used first. Leased ones count too, but are never ended or refused for the sake of a limit. One that
// could never be kept does not count. If either limit is zero, nothing is kept.
type Limits struct {
	Bytes   int64 // the sum of the registrations' lengths
	Entries int   // their number
}

// A Cache reuses registrations of memory, such as an RDMA device's. R is a registration.
//
// A registration never outlives its memory. Go's memory is pinned while it is registered, and because
// that keeps a dead buffer from the collector, a registration of it ends after 10 to 20 idle seconds.
// A registration of watched memory ends before any part of that is released. Other memory could
// vanish unannounced, so its registration is not shared, and ends with its lease.
type Cache[R any] struct {
	hooks       *Hooks
	limits      Limits
	register    func([]byte) (R, error)
	deregister  func(R) error
	unsubscribe func()

	// mu is held across register and deregister, so a notice cannot overtake a registration.
	mu      sync.Mutex
	closed  bool
	entries maxtree.Tree[*entry[R]] // keyed by first address, and weighted by end
	idle    entry[R]                // heads a ring of the entries that have no lease; idle.next is the oldest
	held    Limits
	sweeper *time.Timer // not nil while a sweep is due
	err     error       // the first from deregister
}

// NewCache returns an empty cache. It calls register and deregister one at a time, from any goroutine.
// They must not call the cache, release memory through h or [Unmap], or close h.
func NewCache[R any](h *Hooks, limits Limits, register func(b []byte) (R, error), deregister func(R) error) *Cache[R] {
	c := &Cache[R]{hooks: h, limits: limits, register: register, deregister: deregister}
	c.idle.prev, c.idle.next = &c.idle, &c.idle
	c.unsubscribe = h.Subscribe(c.invalidate)
	return c
}

// A Lease keeps a registration from being evicted. It must not be copied, or used concurrently.
type Lease[R any] struct {
	cache *Cache[R]
	entry *entry[R]
}

// Acquire leases a registration that covers b, which must not be empty. It may be one of a larger
// range. If register fails, the cache ends every idle registration and tries once more, in case they
// were in the way, and then returns register's error.
func (c *Cache[R]) Acquire(b []byte) (*Lease[R], error) {
	if len(b) == 0 {
		return nil, errEmpty
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.find(rangeOf(b))
	if e == nil {
		var err error
		if e, err = c.add(b); err != nil {
			return nil, err
		}
	}
	e.unlink()
	e.leases++
	return &Lease[R]{c, e}, nil
}

func init() {
	reusable.In = func(cache any, b []byte) bool { return cache.(interface{ keeps([]byte) bool }).keeps(b) }
}

// keeps is [reusable.In].
func (c *Cache[R]) keeps(b []byte) bool {
	if len(b) == 0 {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := rangeOf(b)
	return c.find(r) != nil || int64(len(b)) <= c.limits.Bytes && c.limits.Entries > 0 && (c.hooks.watches(r) || belongsToGo(&b[0]))
}

// Value returns the registration. It is valid until the lease or its memory is released, or the cache
// or its hooks are closed: a lease holds off eviction, and nothing else. Its memory is all that
// was registered, which may be more than was asked for.
func (l *Lease[R]) Value() R { return l.entry.value }

// Release ends the lease. Releasing again, or releasing nil, does nothing.
func (l *Lease[R]) Release() {
	if l == nil || l.cache == nil {
		return
	}
	c, e := l.cache, l.entry
	l.cache = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.leases--; e.leases == 0 && !e.ended {
		c.retire(e)
	}
}

// Close ends every registration, leased or not, and Acquire then returns [ErrClosed].
// It returns the first error that deregister ever gave.
func (c *Cache[R]) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.endOverlapping(everything)
	c.unsubscribe()
	return c.err
}

func (c *Cache[R]) invalidate(r Range) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endOverlapping(r)
}
