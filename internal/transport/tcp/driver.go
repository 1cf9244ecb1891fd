// Package tcp carries the served path over non-blocking sockets that waiters poll themselves.
// Go's network poller would add a thread wake-up to every message.
package tcp

import (
	"context"
	"fmt"
	"sync"

	"go.uber.org/atomic"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// Driver is a [transport.SocketDriver] for TCP sockets.
type Driver struct {
	epoll      int // the sockets
	outer      int // another, which holds the first while armed
	congestion string
	sparePipe  atomic.Pointer[pipe]
	noSplice   atomic.Bool

	// Poll's own.
	events [64]unix.EpollEvent
	polls  uint
	armed  bool
	latest *conn // where bytes last arrived
	// expected is where the next will probably arrive. It is nil after a wrong guess.
	expected        *conn
	expectedHandler transport.Handler

	mu    sync.Mutex
	conns map[int32]*conn // by descriptor
}

// One poll in directPolls asks epoll about every socket.
const directPolls = 4

// Open returns a driver with no connections. congestion is the setting tcp.congestion.
func Open(congestion string) (*Driver, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("tcp: %w", sys.Explain(err))
	}
	outer, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		_ = unix.Close(epoll)
		return nil, fmt.Errorf("tcp: %w", sys.Explain(err))
	}
	return &Driver{epoll: epoll, outer: outer, congestion: congestion, conns: map[int32]*conn{}}, nil
}

// Adopt makes a connection of a non-blocking socket.
func (d *Driver) Adopt(socket int, _ bool) (transport.Conn, error) {
	c := &conn{driver: d, socket: socket}
	// Edge-triggered, so that a reader which has paused does not keep the agent awake.
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: int32(socket)}
	d.mu.Lock()
	defer d.mu.Unlock()
	err := chooseCongestion(socket, d.congestion)
	if err == nil {
		err = unix.EpollCtl(d.epoll, unix.EPOLL_CTL_ADD, socket, &event)
	}
	if err != nil {
		_ = unix.Close(socket)
		return nil, fmt.Errorf("tcp: %w", sys.Explain(err))
	}
	d.conns[event.Fd] = c
	return c, nil
}

// Poll implements [transport.Driver].
func (d *Driver) Poll() bool {
	// Messages usually come by the same ways in the same order, and reading for the next saves asking epoll.
	if d.polls++; d.expected != nil && d.polls%directPolls != 0 {
		d.expected.readable.Store(true)
		return d.serve(d.expected, d.expectedHandler)
	}
	events := d.events[:epollNow(d.epoll, d.events[:])]
	for _, event := range events {
		d.mu.Lock()
		c := d.conns[event.Fd]
		var handler transport.Handler
		if c != nil {
			handler = c.handler
		}
		d.mu.Unlock()
		if c == nil {
			continue
		}
		if event.Events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0 {
			c.ended.Store(true)
		}
		if event.Events&^unix.EPOLLOUT != 0 {
			c.readable.Store(true)
		}
		if handler != nil {
			d.serve(c, handler)
		}
	}
	return len(events) > 0
}

// serve calls a connection's handler, and reports whether bytes had arrived.
func (d *Driver) serve(c *conn, handler transport.Handler) bool {
	c.delivered.Store(false)
	if handler.Ready(); !c.delivered.Load() {
		return false
	}
	foreseen := d.latest != nil && d.latest.next == int32(c.socket)
	if d.latest != nil {
		d.latest.next = int32(c.socket)
	}
	d.latest, d.expected, d.expectedHandler = c, nil, nil
	if foreseen {
		d.mu.Lock()
		if next := d.conns[c.next]; next != nil && next.handler != nil {
			d.expected, d.expectedHandler = next, next.handler
		}
		d.mu.Unlock()
	}
	return true
}

// Arm implements [transport.Driver]. Whoever is woken must ask epoll.
func (d *Driver) Arm() bool {
	d.polls = directPolls - 1
	if !d.armed {
		d.armed = unix.EpollCtl(d.outer, unix.EPOLL_CTL_ADD, d.epoll, &unix.EpollEvent{Events: unix.EPOLLIN}) == nil
	}
	return d.armed
}

// Disarm implements [transport.Disarmer].
func (d *Driver) Disarm() {
	d.polls = directPolls - 1
	if d.armed {
		d.armed = unix.EpollCtl(d.outer, unix.EPOLL_CTL_DEL, d.epoll, nil) != nil
	}
}

// WakeFD implements [transport.Driver].
func (d *Driver) WakeFD() int { return d.outer }

// Close implements [transport.Driver]. The kernel delivers what the sockets still hold.
func (d *Driver) Close(context.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for socket := range d.conns {
		_ = unix.Close(int(socket))
	}
	clear(d.conns)
	d.sparePipe.Swap(nil).close()
	_ = unix.Close(d.outer)
	_ = unix.Close(d.epoll)
}
