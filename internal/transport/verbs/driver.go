//go:build cgo

package verbs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/verbs/ibv"
	"github.com/farside/farside/memhooks"
)

const (
	bufferSize = transport.CopyLimit // of a receive buffer and of a bounce buffer, and so the longest message
	maxReads   = 16                  // outstanding on one connection: each costs the responder's device a slot
)

var errClosed = errors.New("the connection is closed")

// A driver is one rank's use of one port. libibverbs is thread-safe, and so is the driver
// at every thread level, since the agent polls beside the program.
//
// Locks are taken in the order driver.life, driver.growing, cqGroup.mu, conn.mu, and then any of the rest.
type driver struct {
	log     *slog.Logger
	port    port
	timeout uint8
	depth   int // of a send queue

	// life is held for reading around uses of the device that no connection or group covers.
	life    sync.RWMutex
	closing atomic.Bool
	device  *ibv.Device
	domain  *ibv.Domain
	probe   arena // peers read its first byte, and what this rank reads of theirs lands further on
	bounce  bouncePool
	memory  registry
	cache   cache

	growing sync.Mutex
	groups  atomic.Pointer[[]*cqGroup] // copied on write

	waker waker
	ready readyList
	polls uint // belongs to the poller
}

var _ transport.Registrar = (*driver)(nil)

// Open opens the port that the settings choose for a rank. The driver is also a [transport.Registrar].
func Open(rank int, s *config.Settings, hooks *memhooks.Hooks, log *slog.Logger) (transport.ExchangeDriver, error) {
	selectors := selectorsOf(s)
	p, err := findPort(selectors[rank%len(selectors)])
	if err != nil {
		return nil, err
	}
	d := &driver{log: log, port: p, timeout: ackTimeout(config.PeerTimeout.Get(s))}
	d.groups.Store(new([]*cqGroup))
	d.cache = newCache(d, hooks, config.VerbsCache.Get(s))
	if err := d.open(); err != nil {
		d.release()
		return nil, fmt.Errorf("%w: %s port %d: %w", ErrUnavailable, p.device, p.number, err)
	}
	log.Info("verbs is open", "device", p.device, "port", p.number, "gid", p.gid.Addr, "mtu", 128<<p.MTU)
	return d, nil
}

func (d *driver) open() (err error) {
	if d.device, err = ibv.Open(d.port.device); err != nil {
		return err
	}
	d.depth = min(maxDepth, d.device.SendDepth)
	if d.domain, err = d.device.NewDomain(); err != nil {
		return err
	}
	if err = d.waker.open(d.domain.CompletionFD(), d.domain.EventFD()); err != nil {
		return err
	}
	if d.probe, err = d.newArena(2*probeSink, ibv.LocalWrite|ibv.RemoteRead); err != nil {
		return err
	}
	if err = d.bounce.open(d); err != nil {
		return err
	}
	_, err = d.addGroup()
	return err
}

// blame says which connection an error belongs to.
func (d *driver) blame(rank int, err error) error {
	return fmt.Errorf("verbs: %s port %d to rank %d: %w", d.port.device, d.port.number, rank, err)
}

// report logs a failure to release something, which nobody can act on.
func (d *driver) report(err error) {
	if err != nil {
		d.log.Error("verbs cannot release a resource", "error", err)
	}
}

// newConn makes a connection in the first group that has room.
func (d *driver) newConn(rank int, start credits) (*conn, error) {
	d.life.RLock()
	defer d.life.RUnlock()
	if d.closing.Load() {
		return nil, errClosed
	}
	d.growing.Lock()
	defer d.growing.Unlock()
	groups := *d.groups.Load()
	if i := slices.IndexFunc(groups, (*cqGroup).hasRoom); i >= 0 {
		return groups[i].join(rank, start)
	}
	b, err := d.addGroup()
	if err != nil {
		return nil, err
	}
	return b.join(rank, start)
}

// addGroup doubles the room for connections, or adds as much as the device and the memory limit allow.
func (d *driver) addGroup() (*cqGroup, error) {
	groups := *d.groups.Load()
	slots := firstSlots << min(len(groups), 4)
	for slots > 1 && (groupBuffers(slots) > d.device.SharedDepth || d.groupCompletions(slots) > d.device.Completions) {
		slots /= 2
	}
	b, err := d.newGroup(slots)
	for ; err != nil && slots > 1; b, err = d.newGroup(slots) {
		slots /= 2
	}
	if err != nil {
		return nil, err
	}
	groups = append(slices.Clip(groups), b)
	d.groups.Store(&groups)
	d.waker.kick() // a sleeper has not asked this group for notices
	return b, nil
}

func (d *driver) conns() (all []*conn) {
	for _, b := range *d.groups.Load() {
		all = append(all, b.members()...)
	}
	return all
}

// await reaps completions until done, for a caller that may not be the poller, or may be inside it.
func (d *driver) await(done func() bool) {
	for pause := time.Microsecond; !done(); pause = min(2*pause, time.Millisecond) {
		time.Sleep(pause)
		d.reap()
		if d.ready.any.Load() {
			d.waker.kick()
		}
	}
}

// Close implements [transport.Driver].
func (d *driver) Close(ctx context.Context) {
	d.life.Lock()
	again := d.closing.Swap(true)
	d.life.Unlock()
	if again {
		return
	}
	for _, c := range d.conns() {
		c.shut()
	}
	gone := func() bool { return len(d.conns()) == 0 }
	d.await(func() bool { return gone() || ctx.Err() != nil })
	for _, c := range d.conns() {
		c.abandon(errClosed)
	}
	d.await(gone)
	d.release()
}

// release frees whatever open made. No connection is left.
func (d *driver) release() {
	d.report(d.cache.Close())
	d.life.Lock()
	defer d.life.Unlock()
	for _, b := range *d.groups.Swap(new([]*cqGroup)) {
		b.close()
	}
	for _, r := range d.memory.removeAll() {
		d.report(r.close())
	}
	d.report(errors.Join(d.bounce.arena.close(), d.probe.close(), d.waker.close()))
	if d.domain != nil {
		d.report(d.domain.Close())
	}
	if d.device != nil {
		d.report(d.device.Close())
	}
}
