package ofi

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/ofi/fi"
	"github.com/farside/farside/memhooks"
)

// What stays registered of callers' buffers, for reuse.
const (
	maxCachedBytes   = 1 << 30
	maxCachedEntries = 1024
)

// keyDraws bounds the search for a free key, which only a provider with short keys makes long.
const keyDraws = 64

// A region is a registration. The driver's lock guards it.
type region struct {
	fi.Region
	key, descriptor uint64
	bound, forPeers bool
	// users counts the cache and the transfers. The cache lets go when any part of the memory
	// is released, which must not break a transfer that uses another part.
	users int
}

func (r *region) hold() bool {
	if r.users == 0 {
		return false
	}
	r.users++
	return true
}

func (d *driver) letGo(r *region) error {
	if r.users--; r.users > 0 {
		return nil
	}
	return d.closeRegion(r)
}

func (d *driver) closeRegion(r *region) error {
	if _, open := d.regions[r]; !open {
		return nil
	}
	delete(d.regions, r)
	return r.Close()
}

// register meets every demand of the provider's mode.
func (d *driver) register(mem []byte, access fi.Access) (*region, error) {
	if d.halted != nil {
		return nil, d.halted
	}
	var opened fi.Region
	err := fi.ErrKeyTaken
	for draw := 0; draw < keyDraws && errors.Is(err, fi.ErrKeyTaken); draw++ {
		opened, err = d.endpoint.Register(mem, access, d.drawKey())
	}
	if err != nil {
		return nil, explainRegistration(len(mem), err)
	}
	r := &region{Region: opened, bound: d.info.Mode.Has(fi.BoundEndpoint), forPeers: access&fi.ForPeers != 0, users: 1}
	if r.bound {
		err = r.Bind()
	}
	if r.key, r.descriptor = r.Key(), r.Descriptor(); err == nil && r.key == fi.NoKey && r.forPeers {
		err = errors.New("the provider gave it no key")
	}
	if err != nil {
		return nil, errors.Join(explainRegistration(len(mem), err), r.Close())
	}
	d.regions[r] = struct{}{}
	return r, nil
}

// drawKey returns a key that a stranger cannot guess, unless the provider chooses its own.
func (d *driver) drawKey() uint64 {
	if d.info.Mode.Has(fi.ProviderKey) {
		return 0
	}
	return random() >> (64 - min(8*d.info.KeyBytes, 63))
}

func lockLimit() (bytes int64, limited bool) {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit)
	return int64(limit.Cur), err == nil && limit.Cur != unix.RLIM_INFINITY
}

func explainRegistration(n int, err error) error {
	if limit, limited := lockLimit(); limited && (errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.EPERM)) {
		err = fmt.Errorf("%w: the limit on locked memory, ulimit -l, is %s", err, config.FormatSize(limit))
	}
	return fmt.Errorf("registering %d bytes: %w", n, err)
}

func cacheLimits() memhooks.Limits {
	limits := memhooks.Limits{Bytes: maxCachedBytes, Entries: maxCachedEntries}
	if limit, limited := lockLimit(); limited {
		limits.Bytes = min(limits.Bytes, limit/8) // what peers can reach has the better claim
	}
	return limits
}

// registerBuffer and forgetBuffer are called under the cache's lock, so they must not release a lease, as unlock would.
func (d *driver) registerBuffer(b []byte) (*region, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.register(b, fi.ForRMA)
}

func (d *driver) forgetBuffer(r *region) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.letGo(r)
}

// A registration is a region that peers may reach.
type registration struct {
	driver *driver
	region *region
}

// Register implements [transport.Registrar].
func (d *driver) Register(mem []byte) (transport.Registration, error) {
	if len(mem) == 0 {
		return nil, errors.New("ofi: there is no memory to register")
	}
	d.mu.Lock()
	defer d.unlock()
	r, err := d.register(mem, fi.ForPeers)
	if err != nil {
		return nil, fmt.Errorf("ofi: %s: %w", nameOf(d.info), err)
	}
	return registration{d, r}, nil
}

// Key implements [transport.Registration].
func (r registration) Key() uint64 { return r.region.key }

// Revoke implements [transport.Registration]. A provider that emulates RMA finishes a transfer that it has begun,
// whatever becomes of the key. A correct program has none in flight, unless its job has failed.
func (r registration) Revoke() error {
	d := r.driver
	d.mu.Lock()
	defer d.unlock()
	if d.env.GivenUp(d.env.Rank) {
		d.halt(errClosed)
	}
	if err := d.closeRegion(r.region); err != nil {
		return fmt.Errorf("ofi: %w", err)
	}
	return nil
}
