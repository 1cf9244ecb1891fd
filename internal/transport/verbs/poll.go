//go:build cgo

package verbs

import (
	"fmt"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/transport/verbs/ibv"
)

// eventPeriod is how many polls pass between two looks at the device's events, which cost a system call.
const eventPeriod = 4096

// A readyList holds the connections whose handlers are to be called.
type readyList struct {
	any   atomic.Bool
	mu    sync.Mutex
	conns []*conn
	taken []*conn // belongs to the poller
}

func (l *readyList) add(c *conn) {
	if c.listed.Load() || c.listed.Swap(true) {
		return
	}
	l.mu.Lock()
	l.conns = append(l.conns, c)
	l.any.Store(true)
	l.mu.Unlock()
}

// take empties the list. The result is valid until the next take.
func (l *readyList) take() []*conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.taken)
	l.conns, l.taken = l.taken[:0], l.conns
	l.any.Store(false)
	return l.taken
}

// Poll implements [transport.Driver].
func (d *driver) Poll() bool {
	if d.polls++; d.polls%eventPeriod == 0 {
		d.whileOpen(d.takeEvents)
	}
	d.reap()
	if !d.ready.any.Load() {
		return false
	}
	for _, c := range d.ready.take() {
		c.listed.Store(false)
		if h := c.handler.Load(); h != nil {
			(*h).Ready()
		}
	}
	return true
}

func (d *driver) reap() {
	for _, b := range *d.groups.Load() {
		b.reap()
	}
}

// Arm implements [transport.Driver].
func (d *driver) Arm() bool {
	d.whileOpen(func() {
		notices, events := d.waker.drain()
		if notices {
			d.domain.DrainNotices()
		}
		if events {
			d.takeEvents()
		}
		for _, b := range *d.groups.Load() {
			if err := b.cq.Notify(); err != nil {
				d.failAll(err)
			}
		}
	})
	d.reap() // what came before the request causes no notice
	return !d.ready.any.Load()
}

// WakeFD implements [transport.Driver].
func (d *driver) WakeFD() int { return d.waker.epoll }

func (d *driver) whileOpen(f func()) {
	d.life.RLock()
	defer d.life.RUnlock()
	if !d.closing.Load() {
		f()
	}
}

func (d *driver) takeEvents() {
	d.events.Lock()
	defer d.events.Unlock()
	for e, ok := d.domain.NextEvent(); ok; e, ok = d.domain.NextEvent() {
		d.log.Debug("verbs event", "kind", e.Kind, "qp", e.QP)
		switch e.Kind {
		case ibv.CQError, ibv.SRQError, ibv.DeviceFatal:
			d.failAll(fmt.Errorf("the device reports: %v", e.Kind))
		case ibv.QPFatal, ibv.QPBadRequest, ibv.QPAccessError, ibv.LastReceive:
			for _, b := range *d.groups.Load() {
				b.deliver(e)
			}
		}
	}
}

func (d *driver) failAll(err error) {
	for _, qp := range *d.budget.held.Load() {
		qp.link.locked(func() { qp.link.fail(err) })
	}
}
