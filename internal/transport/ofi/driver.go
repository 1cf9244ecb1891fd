package ofi

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/ofi/fi"
	"github.com/farside/farside/memhooks"
)

var errClosed = errors.New("the connection is closed")

// A driver is one rank's endpoint.
type driver struct {
	env         transport.Env
	info        fi.Info
	description transport.Description
	agent       bool
	peerTimeout time.Duration
	cache       *memhooks.Cache[*region] // of callers' buffers; nil if they need no registration
	background  sync.WaitGroup           // see Answer and inquire
	life        context.Context          // ends when the endpoint is halted
	endLife     context.CancelFunc

	mu           sync.Mutex // released by unlock
	endpoint     fi.Endpoint
	halted       error // why the endpoint does nothing any more
	closed       bool
	peers        map[int]fi.Peer
	conns        map[uint64]*conn // by token, until they are closed
	reconnecting reconnecting
	regions      map[*region]struct{}
	slots        slotPool
	payloads     payloadPool
	spent        []*memhooks.Lease[*region] // to be released without the lock

	receives []fi.Request // to be posted again
	found    [maxCompletions]fi.Completion
	batch    [maxBatch]fi.Request
	backlog  backlog
	ready    []*conn // whose handlers are to be called
	clock    clock
	waker    waker
	pusher   *time.Timer // see pushLater
	pushing  bool        // it is set

	calling []transport.Handler // belongs to the poller
}

var (
	_ transport.ExchangeDriver = (*driver)(nil)
	_ transport.Registrar      = (*driver)(nil)
	_ transport.Disarmer       = (*driver)(nil)
	_ transport.Describer      = (*driver)(nil)
)

// newDriver takes over the endpoint, even when it fails.
func newDriver(env transport.Env, endpoint fi.Endpoint) (*driver, error) {
	d := &driver{
		env: env, endpoint: endpoint, info: endpoint.Info(),
		agent: config.Agent.Get(env.Settings), peerTimeout: config.PeerTimeout.Get(env.Settings),
		peers: map[int]fi.Peer{}, conns: map[uint64]*conn{}, regions: map[*region]struct{}{},
	}
	d.life, d.endLife = context.WithCancel(context.Background())
	if pins(d.info.Mode) {
		d.cache = memhooks.NewCache(env.Hooks, cacheLimits(), d.registerBuffer, d.forgetBuffer)
	}
	if err := d.open(); err != nil {
		d.release()
		return nil, err
	}
	return d, nil
}

func (d *driver) open() error {
	d.mu.Lock()
	defer d.unlock()
	if d.info.MaxTransfer < slotSize {
		return fmt.Errorf("its messages hold %d bytes, and %d are needed", d.info.MaxTransfer, slotSize)
	}
	if err := d.waker.open(d.endpoint.WaitFD()); err != nil {
		return err
	}
	if err := d.openSlots(); err != nil {
		return err
	}
	d.reap() // which posts the receives
	return d.halted
}

// unlock releases d.mu, and then the leases that were given up under it.
func (d *driver) unlock() {
	for n := len(d.spent); n > 0; n = len(d.spent) {
		lease := d.spent[n-1]
		d.spent[n-1], d.spent = nil, d.spent[:n-1]
		d.mu.Unlock()
		lease.Release()
		d.mu.Lock()
	}
	d.mu.Unlock()
}

// Describe implements [transport.Describer].
func (d *driver) Describe(int) transport.Description { return d.description }

func (d *driver) blame(rank int, err error) error {
	return fmt.Errorf("ofi: %s to rank %d: %w", nameOf(d.info), rank, err)
}

// withCause adds the provider's latest error, if there is one, to a verdict.
func withCause(verdict string, cause error) error {
	if cause == nil {
		return errors.New(verdict)
	}
	return fmt.Errorf("%s: %w", verdict, cause)
}

// report logs a failure to release something, which nobody can act on.
func (d *driver) report(err error) {
	if err != nil {
		d.env.Log.Error("ofi cannot release a resource", "error", err)
	}
}

func random() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.LittleEndian.Uint64(b[:])
}

// await polls until done, which it calls under the lock, or until ctx ends. Its caller may not be the poller,
// or may be inside it, so it calls no handler.
func (d *driver) await(ctx context.Context, done func() bool) bool {
	for pause := 10 * time.Microsecond; ; pause = min(pause+pause/2, time.Millisecond) {
		d.mu.Lock()
		if !done() {
			d.reap()
			d.hurry()
		}
		finished := done()
		d.unlock()
		if finished || !sys.Sleep(ctx, pause) {
			return finished
		}
	}
}

// halt closes the endpoint, which is the only way to make the provider let go of a buffer.
func (d *driver) halt(cause error) {
	if d.halted != nil {
		return
	}
	d.halted = cause
	d.endLife()
	for r := range d.regions {
		if r.bound {
			d.report(d.closeRegion(r))
		}
	}
	d.report(d.endpoint.Halt())
	for _, c := range d.conns {
		c.fail(cause)
	}
	for s := range d.slots.busy {
		s.conn.fail(cause) // one that is closed may still have a backlog
	}
	for s := range d.slots.busy {
		d.retire(s)
	}
}

// Close implements [transport.Driver].
func (d *driver) Close(ctx context.Context) {
	d.await(ctx, func() bool {
		for s := range d.slots.busy {
			if s.conn.err == nil && !s.control && !d.env.GivenUp(s.conn.rank) {
				return false
			}
		}
		return true
	})
	d.release()
}

func (d *driver) release() {
	d.mu.Lock()
	again := d.closed
	d.closed = true
	d.halt(errClosed)
	d.unlock()
	if again {
		return
	}
	d.background.Wait()
	if d.cache != nil {
		d.report(d.cache.Close())
	}
	d.mu.Lock()
	defer d.unlock()
	for r := range d.regions {
		d.report(d.closeRegion(r))
	}
	d.waker.close()
	d.report(d.endpoint.Close())
}
