//go:build cgo

package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

const (
	bufferSize = transport.CopyLimit // of a receive buffer and of a bounce buffer, and so the longest message
	maxReads   = 16                  // outstanding on one queue pair: each costs the responder's device a slot
)

var errClosed = errors.New("the connection is closed")

// A driver is one rank's use of one port. libibverbs is thread-safe, and so is the driver
// at every thread level, since the agent polls beside the program.
//
// Locks are taken in the order driver.life, link.changing, budget.mu or driver.events, cqGroup.mu, link.mu, and then any of the rest.
// Nobody holds the same lock of two links.
type driver struct {
	env       transport.Env
	log       *slog.Logger
	port      port
	class     ibv.Class
	pkey      uint16
	timeout   uint8
	patience  time.Duration // peer_timeout
	proofTime time.Duration
	depth     int // of a send queue

	// life is held for reading around uses of the device that no link or group covers.
	life     sync.RWMutex
	closing  atomic.Bool
	device   *ibv.Device
	domain   *ibv.Domain
	probe    arena // peers read its first byte, and what this rank reads of theirs lands further on
	bounce   bouncePool
	receives receivePool
	memory   registry
	cache    cache

	linking sync.Mutex
	links   map[int]*link // by rank
	budget  budget
	groups  atomic.Pointer[[]*cqGroup] // replaced under the budget's lock
	tasks   atomic.Int32               // goroutines that Close waits for

	// events keeps a queue pair's number from being used again while an event that names it is on its way.
	events sync.Mutex

	watchdog watchdog
	waker    waker
	ready    readyList
	polls    uint // belongs to the poller
}

var (
	_ transport.Registrar = (*driver)(nil)
	_ transport.Describer = (*driver)(nil)
)

// Open opens the port that the settings choose for a rank. The driver is also a [transport.Registrar].
func Open(env transport.Env) (transport.ExchangeDriver, error) {
	s := env.Settings
	selectors := selectorsOf(s)
	want := selectors[env.Rank%len(selectors)]
	want.localRank, want.distance = env.LocalRank, distanceFrom(nodesDirectory, allowedCPUs())
	p, err := findPort(want)
	if err != nil {
		return nil, err
	}
	patience := cmp.Or(config.PeerTimeout.Get(s), time.Minute) // no code for a try could cover "for ever"
	d := &driver{env: env, log: env.Log, port: p, links: map[int]*link{}}
	d.timeout, d.patience, d.proofTime = ackTimeout(patience), patience, min(proofTime, patience)
	d.groups.Store(new([]*cqGroup))
	d.budget.held.Store(new([]*queuePair))
	d.watchdog.timer = time.AfterFunc(math.MaxInt64, d.watch)
	d.cache = newCache(d, env.Hooks, config.VerbsCache.Get(s))
	if err := d.open(s); err != nil {
		d.release()
		return nil, fmt.Errorf("%w: %s port %d: %w", ErrUnavailable, p.device, p.number, err)
	}
	d.log.Info("verbs is open", "port", d.describePort(), "why", p.why, "queue_pairs", d.budget.limit)
	return d, nil
}

func (d *driver) open(s *config.Settings) (err error) {
	if d.device, err = ibv.Open(d.port.device); err != nil {
		return err
	}
	if err = d.chooseClass(s); err != nil {
		return err
	}
	d.depth = min(maxDepth, d.device.SendDepth)
	d.budget.limit = cmp.Or(config.VerbsQueuePairs.Get(s), shareOf(d.device.QueuePairs, d.env.LocalRanks))
	if d.domain, err = d.device.NewDomain(); err != nil {
		return err
	}
	if err = d.waker.open(d.domain.CompletionFD(), d.domain.EventFD()); err != nil {
		return err
	}
	if d.probe, err = d.newArena(2*probeSink, ibv.LocalWrite|ibv.RemoteRead, essential); err != nil {
		return err
	}
	if err = d.bounce.open(d); err != nil {
		return err
	}
	if err = d.receives.open(d); err != nil {
		return err
	}
	_, err = d.addGroup()
	return err
}

// blame says which link an error belongs to.
func (d *driver) blame(rank int, err error) error {
	return fmt.Errorf("verbs: %s port %d to rank %d: %w", d.port.device, d.port.number, rank, err)
}

// report logs a failure to release something, which nobody can act on.
func (d *driver) report(err error) {
	if err != nil {
		d.log.Error("verbs cannot release a resource", "error", err)
	}
}

// background runs f on a goroutine that Close waits for.
func (d *driver) background(f func()) {
	d.tasks.Inc()
	go func() {
		defer d.tasks.Dec()
		f()
	}()
}

// alert wakes the poller, if somebody else has found it work.
func (d *driver) alert() {
	if d.ready.any.Load() {
		d.waker.kick()
	}
}

// await reaps completions until done, for a caller that may not be the poller, or may be inside it.
func (d *driver) await(done func() bool) {
	for pause := time.Microsecond; !done(); pause = min(2*pause, time.Millisecond) {
		time.Sleep(pause)
		d.reap()
		d.alert()
	}
	d.alert()
}
