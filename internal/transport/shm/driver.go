// Package shm carries the served path between processes of one host, through a pair of queues
// in shared memory. A socket hands over the memory, and then wakes a peer whose agent sleeps.
package shm

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"go.uber.org/atomic"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// Driver is a [transport.SocketDriver] for Unix sockets.
type Driver struct {
	queueSize int64
	epoll     int      // the doorbells
	rung      [64]byte // what Arm reads from them; on the stack it would escape in race builds

	mu    sync.Mutex              // serialises writers of conns
	conns atomic.Pointer[[]*conn] // replaced, never changed
}

// Open returns a driver whose queues hold at least queueSize bytes each way.
func Open(queueSize int64) (*Driver, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("shm: %w", sys.Explain(err))
	}
	d := &Driver{queueSize: 1 << bits.Len64(uint64(queueSize-1)), epoll: epoll}
	d.conns.Store(new([]*conn))
	return d, nil
}

// Adopt implements [transport.SocketDriver]. The end that dialed makes the queues.
func (d *Driver) Adopt(socket int, dialed bool) (transport.Conn, error) {
	share := receiveQueues
	if dialed {
		share = d.sendQueues
	}
	memory, err := share(socket)
	if err == nil {
		event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(socket)}
		if err = unix.EpollCtl(d.epoll, unix.EPOLL_CTL_ADD, socket, &event); err != nil {
			_ = memory.Close()
		}
	}
	if err != nil {
		_ = unix.Close(socket)
		return nil, fmt.Errorf("shm: %w", sys.Explain(err))
	}
	return newConn(d, socket, memory, dialed), nil
}

func (d *Driver) sendQueues(socket int) (*segment.Segment, error) {
	memory, err := segment.Create("farside-queue", headerSize+2*d.queueSize)
	if err != nil {
		return nil, err
	}
	if err := unix.Sendmsg(socket, []byte{0}, unix.UnixRights(memory.FD()), nil, unix.MSG_NOSIGNAL); err != nil {
		_ = memory.Close()
		return nil, err
	}
	return memory, nil
}

func receiveQueues(socket int) (*segment.Segment, error) {
	fd, err := sys.ReceiveFD(socket)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	memory, err := segment.Map(fd)
	if err != nil {
		return nil, err
	}
	if rings := len(memory.Bytes()) - headerSize; rings < 4*line || bits.OnesCount(uint(rings)) != 1 {
		_ = memory.Close()
		return nil, errCorrupt
	}
	return memory, nil
}

func (d *Driver) add(c *conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	conns := append(slices.Clone(*d.conns.Load()), c)
	d.conns.Store(&conns)
}

func (d *Driver) remove(c *conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	conns := slices.DeleteFunc(slices.Clone(*d.conns.Load()), func(other *conn) bool { return other == c })
	d.conns.Store(&conns)
	c.release()
}

// Poll implements [transport.Driver].
func (d *Driver) Poll() (worked bool) {
	for _, c := range *d.conns.Load() {
		switch {
		case c.closed.Load():
			d.remove(c)
		case c.due():
			c.serve()
			worked = true
		}
	}
	return worked
}

// Arm implements [transport.Driver].
func (d *Driver) Arm() bool {
	conns := *d.conns.Load()
	d.silenceDoorbells(conns)
	for _, c := range conns {
		c.mine.asleep.Store(1)
	}
	return !slices.ContainsFunc(conns, func(c *conn) bool { return c.closed.Load() || c.due() })
}

// Disarm implements [transport.Disarmer].
func (d *Driver) Disarm() {
	for _, c := range *d.conns.Load() {
		if c.mine.asleep.Load() != 0 { // the peer reads this line at every send
			c.mine.asleep.Store(0)
		}
	}
}

func (d *Driver) silenceDoorbells(conns []*conn) {
	var events [16]unix.EpollEvent
	count, _ := unix.EpollWait(d.epoll, events[:], 0)
	for _, event := range events[:max(count, 0)] {
		if n, err := unix.Read(int(event.Fd), d.rung[:]); n > 0 || errors.Is(err, unix.EAGAIN) {
			continue
		}
		if i := slices.IndexFunc(conns, func(c *conn) bool { return c.doorbell == int(event.Fd) }); i >= 0 {
			conns[i].hungUp.Store(true)
		}
	}
}

// WakeFD implements [transport.Driver].
func (d *Driver) WakeFD() int { return d.epoll }

// Close implements [transport.Driver]. What was sent stays readable in the peer's mapping.
func (d *Driver) Close(context.Context) {
	for _, c := range *d.conns.Swap(new([]*conn)) {
		c.release()
	}
	_ = unix.Close(d.epoll)
}
