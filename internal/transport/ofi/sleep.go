package ofi

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

const (
	// blindSleep bounds a sleep when the provider has no descriptor, and so how long a request waits for an idle rank.
	blindSleep = time.Millisecond
	minSleep   = 50 * time.Microsecond
)

// A waker joins the provider's descriptor and a timer in the one descriptor that the progress thread sleeps on.
type waker struct {
	opened       bool
	epoll, timer int
	provider     int   // borrowed, or -1
	watching     bool  // epoll has it
	armed        bool  // somebody may be asleep
	due          int64 // when the timer expires
}

func (w *waker) open(provider int) (err error) {
	if w.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return fmt.Errorf("epoll_create1: %w", sys.Explain(err))
	}
	if w.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK); err != nil {
		_ = unix.Close(w.epoll)
		return fmt.Errorf("timerfd_create: %w", sys.Explain(err))
	}
	w.opened, w.provider = true, provider
	if err := unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, w.timer, &unix.EpollEvent{Events: unix.EPOLLIN}); err != nil {
		return fmt.Errorf("epoll_ctl: %w", sys.Explain(err))
	}
	return nil
}

// wakeAfter sets the timer, which also forgets its last expiry. 0 stops it.
func (w *waker) wakeAfter(now int64, sleep time.Duration) {
	w.due = now + int64(sleep)
	_ = unix.TimerfdSettime(w.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(sleep))}, nil) // its arguments are sound
}

func (w *waker) watch(on bool) {
	op := unix.EPOLL_CTL_DEL
	if on {
		op = unix.EPOLL_CTL_ADD
	}
	if w.provider >= 0 && w.watching != on && unix.EpollCtl(w.epoll, op, w.provider, &unix.EpollEvent{Events: unix.EPOLLIN}) == nil {
		w.watching = on
	}
}

func (w *waker) close() {
	if w.opened {
		w.opened, w.armed = false, false
		_ = unix.Close(w.timer)
		_ = unix.Close(w.epoll)
	}
}

// WakeFD implements [transport.Driver].
func (d *driver) WakeFD() int { return d.waker.epoll }

// Arm implements [transport.Driver].
func (d *driver) Arm() bool {
	d.mu.Lock()
	defer d.unlock()
	w := &d.waker
	if !w.opened {
		return true
	}
	d.readClock() // first, since a sweep may post
	// Only a poll posts the receives again.
	if len(d.receives) > 0 && d.reap() || len(d.ready) > 0 || d.halted == nil && w.provider >= 0 && !d.endpoint.TryWait() {
		return false
	}
	w.watch(d.halted == nil)
	now := sys.Nanotime()
	w.wakeAfter(now, d.sleepTime(now))
	w.armed = true
	return true
}

// sleepTime is a fraction of the time that the endpoint has been quiet. With a descriptor it only
// makes up for what the provider does not announce, such as its own retransmissions.
func (d *driver) sleepTime(now int64) time.Duration {
	quiet := time.Duration(now - d.clock.lastActive)
	if d.clock.active {
		quiet = 0
	}
	sleep := min(max(quiet/2, blindSleep), sweepPeriod)
	switch {
	case d.halted != nil:
		return 0
	case !d.waker.watching:
		sleep = min(quiet/8, blindSleep)
	}
	if len(d.backlog.conns) > 0 {
		sleep = min(sleep, time.Duration(d.backlog.retryAt-now))
	}
	return max(sleep, minSleep)
}

// hurry shortens a sleep that began before another goroutine posted or polled.
func (d *driver) hurry() {
	w := &d.waker
	if !d.agent {
		d.pushLater()
	}
	if !w.armed {
		return
	}
	now := sys.Nanotime()
	if len(d.ready) > 0 {
		w.armed = false
		w.wakeAfter(now, 1)
	} else if sleep := d.sleepTime(now); sleep > 0 && now+int64(2*sleep) < w.due {
		w.wakeAfter(now, sleep)
	}
}

// pushLater stands in for the agent while the provider holds requests. What a connection has taken must leave
// even if the program never polls again: its peer may be waiting for the last message of a barrier.
func (d *driver) pushLater() {
	if d.pushing || d.slots.inUse == 0 || d.halted != nil {
		return
	}
	if d.pushing = true; d.pusher != nil {
		d.pusher.Reset(blindSleep)
		return
	}
	d.pusher = time.AfterFunc(blindSleep, d.push)
}

func (d *driver) push() {
	d.mu.Lock()
	defer d.unlock()
	d.pushing = false
	d.reap()
	d.pushLater()
}

// Disarm implements [transport.Disarmer].
func (d *driver) Disarm() {
	d.mu.Lock()
	defer d.unlock()
	if w := &d.waker; w.opened && w.due != 0 {
		w.watch(false)
		w.wakeAfter(0, 0)
		w.armed = false
	}
}
