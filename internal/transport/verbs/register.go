//go:build cgo

package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

// A lease keeps the local side of one transfer registered.
type lease interface {
	key() uint32
	release()
}

// A registration is memory that peers may reach. It also serves as the lease for transfers from and to it.
type registration struct {
	region
	driver     *driver
	start, end uint64
	leases     atomic.Int64
}

func (r *registration) key() uint32 { return r.LocalKey }
func (r *registration) release()    { r.leases.Dec() }

// Key implements [transport.Registration].
func (r *registration) Key() uint64 { return uint64(r.RemoteKey) }

// Revoke implements [transport.Registration]. It lets this rank's own transfers that use the memory finish.
func (r *registration) Revoke() error {
	d := r.driver
	d.life.RLock()
	defer d.life.RUnlock()
	if !d.memory.remove(r) {
		return nil
	}
	d.await(func() bool { return r.leases.Load() == 0 })
	if err := r.close(); err != nil {
		return fmt.Errorf("verbs: %w", err)
	}
	return nil
}

func (d *driver) remoteAccess() ibv.Access {
	access := ibv.LocalWrite | ibv.RemoteRead | ibv.RemoteWrite
	if d.device.Atomics {
		access |= ibv.RemoteAtomic
	}
	return access
}

// Register implements [transport.Registrar].
func (d *driver) Register(mem []byte) (transport.Registration, error) {
	d.life.RLock()
	defer d.life.RUnlock()
	switch {
	case d.closing.Load():
		return nil, errors.New("verbs: the transport is closed")
	case len(mem) == 0:
		return nil, errors.New("verbs: there is no memory to register")
	}
	locked, err := d.lock(mem, d.remoteAccess(), optional)
	if err != nil {
		return nil, fmt.Errorf("verbs: %w", err)
	}
	r := &registration{region: locked, driver: d, start: sys.Address(mem), end: sys.Address(mem) + uint64(len(mem))}
	d.memory.add(r)
	return r, nil
}

// A registry holds a driver's live registrations.
type registry struct {
	mu    sync.RWMutex
	all   map[*registration]struct{}
	large []*registration // by start: those that can hold a buffer that is not bounced anyway

	revoked revokedKeys
}

// revokedKeys are a rank's latest, newest first. The rest are 0.
type revokedKeys [16]uint32

func (k *revokedKeys) has(key uint32) bool { return key != 0 && slices.Contains(k[:], key) }

func (g *registry) lastRevoked() revokedKeys {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.revoked
}

func (r *registration) isLarge() bool { return r.end-r.start > bufferSize }

// after returns the index of the first large registration that starts past addr.
func (g *registry) after(addr uint64) int {
	i, _ := slices.BinarySearchFunc(g.large, addr+1, func(r *registration, a uint64) int { return cmp.Compare(r.start, a) })
	return i
}

func (g *registry) add(r *registration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.all == nil {
		g.all = map[*registration]struct{}{}
	}
	g.all[r] = struct{}{}
	_ = slices.DeleteFunc(g.revoked[:], func(key uint32) bool { return key == r.RemoteKey }) // a device uses keys again
	if r.isLarge() {
		g.large = slices.Insert(g.large, g.after(r.start), r)
	}
}

// remove reports whether r was there.
func (g *registry) remove(r *registration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, ok := g.all[r]; !ok {
		return false
	}
	delete(g.all, r)
	copy(g.revoked[1:], g.revoked[:])
	g.revoked[0] = r.RemoteKey
	if r.isLarge() {
		i := g.after(r.start) - 1
		for g.large[i] != r {
			i--
		}
		g.large = slices.Delete(g.large, i, i+1)
	}
	return true
}

func (g *registry) removeAll() []*registration {
	g.mu.Lock()
	defer g.mu.Unlock()
	all := slices.Collect(maps.Keys(g.all))
	g.all, g.large = nil, nil
	return all
}

// find leases the nearest registration if it holds all of b. A miss only costs a look in the cache.
func (g *registry) find(b []byte) *registration {
	g.mu.RLock()
	defer g.mu.RUnlock()
	i := g.after(sys.Address(b)) - 1
	if i < 0 || g.large[i].end < sys.Address(b)+uint64(len(b)) {
		return nil
	}
	g.large[i].leases.Inc()
	return g.large[i]
}
