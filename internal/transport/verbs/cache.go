//go:build cgo

package verbs

import (
	"github.com/farside/farside/internal/transport/verbs/ibv"
	"github.com/farside/farside/memhooks"
)

const maxCached = 4096 // registrations, of which a device has a limited number

// A cache holds the registrations of callers' buffers. Only this rank's device may use them.
type cache struct{ *memhooks.Cache[region] }

func newCache(d *driver, hooks *memhooks.Hooks, bytes int64) cache {
	if limit, limited := lockLimit(); limited {
		bytes = min(bytes, limit/8) // what peers can reach has the better claim
	}
	register := func(b []byte) (region, error) { return d.lock(b, ibv.LocalWrite, optional) }
	return cache{memhooks.NewCache(hooks, memhooks.Limits{Bytes: bytes, Entries: maxCached}, register, region.close)}
}

type cachedLease struct{ *memhooks.Lease[region] }

func (l cachedLease) key() uint32 { return l.Value().LocalKey }
func (l cachedLease) release()    { l.Release() }

func (c cache) acquire(b []byte) (lease, error) {
	l, err := c.Acquire(b)
	if err != nil {
		return nil, err
	}
	return cachedLease{l}, nil
}
