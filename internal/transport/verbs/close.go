//go:build cgo

package verbs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"
)

// A driver ends each link with a bye after its last data. Once the peer has that, or has said its own,
// the queue pair is halted. The device then flushes it, and it is destroyed.
const (
	// ackGrace lets the device acknowledge the peer's bye before the queue pair falls silent.
	ackGrace = 5 * time.Millisecond

	// byeGrace is how long a bye is waited for that follows no data. The peer's end may be gone already.
	byeGrace = 100 * time.Millisecond
)

// Close implements [transport.Conn]. It waits only if the device is still using the caller's memory: for as long as
// the device keeps trying, since a packet may have to be sent again, but not for a peer that the job has given up.
//
// Nor does a connection that has ended wait for its link to recover. Its caller may hold the polling lock, and recovery needs the
// out-of-band channel's reader, which takes that lock to accept a connection. A Revoke of the memory would wait with them.
func (c *conn) Close() {
	c.locked(func() {
		if c.shut() && c.paired {
			c.queueControl() // a link that is down is not brought up for this
		}
		c.post()
	})
	c.driver.await(func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.leased > 0 && (c.err != nil || c.ended != nil && !c.posts() || c.driver.env.GivenUp(c.rank)) {
			c.fail(errClosed)
		}
		return c.leased == 0
	})
}

// shut reports whether the connection was open.
func (c *conn) shut() bool {
	if c.closed {
		return false
	}
	c.closed, c.conns[c.number] = true, nil
	c.handler.Store(nil)
	for c.inbox.Len() > 0 {
		c.dropMessage()
	}
	return true
}

func (l *link) hearBye() {
	l.setError(fmt.Errorf("the peer has closed: %w", io.EOF))
	l.driver.background(func() {
		time.Sleep(ackGrace)
		l.locked(func() { l.fail(errClosed) })
	})
}

func (l *link) sayBye() {
	for _, c := range l.conns {
		if c != nil {
			c.shut()
		}
	}
	l.controls, l.byeDue = nil, true
	l.post()
	l.sendControls()
}

// parted reports whether a link that has said its bye has nothing left to wait for.
//
// One that is recovering is not brought up again, which would take the out-of-band channel, and that has closed. Nobody
// waits for what it holds: every rank has had all of its requests answered before any leaves the closing barrier.
func (l *link) parted(waited time.Duration) bool {
	q := &l.queue
	switch {
	case l.err != nil:
		return false // it is on its way down
	case !l.posts(), q.drained() && !l.byeDue:
		return true
	}
	for i := q.retired; i < q.next; i++ {
		if q.entry(i).conn != nil {
			return false
		}
	}
	return waited >= byeGrace
}

// Close implements [transport.Driver].
func (d *driver) Close(ctx context.Context) {
	d.life.Lock()
	again := d.closing.Swap(true)
	d.life.Unlock()
	if again {
		return
	}
	d.linking.Lock()
	links := slices.Collect(maps.Values(d.links))
	d.linking.Unlock()
	d.reap()
	for _, l := range links {
		l.locked(l.sayBye)
	}
	began := time.Now()
	d.await(func() bool {
		links = slices.DeleteFunc(links, func(l *link) bool {
			l.changing.Lock() // a queue pair that is being made is not the link's yet
			defer l.changing.Unlock()
			l.mu.Lock()
			defer l.mu.Unlock()
			if ctx.Err() != nil || l.parted(time.Since(began)) {
				l.fail(errClosed)
			}
			return l.qp == nil
		})
		return len(links) == 0 && d.tasks.Load() == 0
	})
	d.release()
}

// release frees whatever open made. No queue pair is left.
func (d *driver) release() {
	d.watchdog.timer.Stop()
	d.report(d.cache.Close())
	d.life.Lock()
	defer d.life.Unlock()
	for _, g := range *d.groups.Swap(new([]*cqGroup)) {
		g.close()
	}
	for _, r := range d.memory.removeAll() {
		d.report(r.close())
	}
	d.report(errors.Join(d.receives.close(), d.bounce.arena.close(), d.probe.close(), d.waker.close()))
	if d.domain != nil {
		d.report(d.domain.Close())
	}
	if d.device != nil {
		d.report(d.device.Close())
	}
}
