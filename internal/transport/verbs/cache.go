//go:build cgo

package verbs

import (
	"errors"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/transport/verbs/ibv"
	"github.com/farside/farside/memhooks"
)

const maxCached = 4096 // registrations, of which a device has a limited number

var errReleased = errors.New("memory beside it was released meanwhile")

// A cache holds the registrations of callers' buffers. Only this rank's device may use them.
type cache struct {
	*memhooks.Cache[*sharedRegion]
	driver *driver
}

// A sharedRegion is open until the cache and every transfer have let go of it. The cache does so when
// any part of the memory is released, which must not break a transfer that uses another part.
type sharedRegion struct {
	region
	users atomic.Int64 // once 0, for good
}

func (r *sharedRegion) hold() bool {
	for n := r.users.Load(); n > 0; n = r.users.Load() {
		if r.users.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (r *sharedRegion) letGo() error {
	if r.users.Dec() > 0 {
		return nil
	}
	return r.close()
}

func newCache(d *driver, hooks *memhooks.Hooks, bytes int64) cache {
	if limit, limited := lockLimit(); limited {
		bytes = min(bytes, limit/8) // what peers can reach has the better claim
	}
	limits := memhooks.Limits{Bytes: bytes, Entries: maxCached}
	return cache{memhooks.NewCache(hooks, limits, d.share, (*sharedRegion).letGo), d}
}

func (d *driver) share(b []byte) (*sharedRegion, error) {
	locked, err := d.lock(b, ibv.LocalWrite, optional)
	if err != nil {
		return nil, err
	}
	r := &sharedRegion{region: locked}
	r.users.Store(1)
	return r, nil
}

type cachedLease struct {
	*memhooks.Lease[*sharedRegion]
	driver *driver
}

func (l cachedLease) key() uint32 { return l.Value().LocalKey }

func (l cachedLease) release() {
	l.driver.report(l.Value().letGo())
	l.Release()
}

func (c cache) acquire(b []byte) (lease, error) {
	l, err := c.Acquire(b)
	if err != nil {
		return nil, err
	}
	if !l.Value().hold() {
		l.Release()
		return nil, errReleased
	}
	return cachedLease{l, c.driver}, nil
}
