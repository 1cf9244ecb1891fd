package tcp

import (
	"errors"
	"io"

	"go.uber.org/atomic"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/transport"
)

const (
	minBuffer = 2 << 10
	maxBuffer = 128 << 10

	// ackReminder is how many reads pass between requests to delay acknowledgements.
	ackReminder = 64
)

type conn struct {
	driver  *Driver
	socket  int
	handler transport.Handler // under driver.mu

	// Poll sets readable at each edge, and a read clears it first, so a socket that is
	// known to be empty costs no system call. After ended, reads go on until they fail.
	readable, ended atomic.Bool
	delivered       atomic.Bool // a read has returned bytes

	next int32 // Poll's own: the socket on which bytes came next, when they last came here

	buffer []byte // grows while reads fill it
	unread []byte
	reads  uint
	pipe   *pipe // while it holds some of a body that is being sent without a copy
}

func (c *conn) Watch(h transport.Handler) {
	c.driver.mu.Lock()
	defer c.driver.mu.Unlock()
	c.handler = h
}

func (c *conn) Send(head, body []byte) (int, error) {
	n, err := send(c.socket, head, body)
	if errors.Is(err, unix.EAGAIN) {
		return 0, nil
	}
	return n, err
}

func (c *conn) Peek() ([]byte, error) {
	if len(c.unread) > 0 {
		return c.unread, nil
	}
	if c.buffer == nil {
		c.buffer = make([]byte, minBuffer)
	}
	n, err := c.ReadInto(c.buffer)
	c.unread = c.buffer[:n]
	if n == len(c.buffer) && n < maxBuffer {
		c.buffer = make([]byte, 4*n)
	}
	return c.unread, err
}

func (c *conn) Consume(n int) { c.unread = c.unread[n:] }

func (c *conn) ReadInto(dst []byte) (int, error) {
	if !c.readable.Swap(false) && !c.ended.Load() {
		return 0, nil
	}
	n, err := receive(c.socket, dst)
	switch {
	case errors.Is(err, unix.EAGAIN):
		return 0, nil
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	case n == min(len(dst), maxTransfer):
		c.readable.Store(true)
	}
	c.delivered.Store(true)
	if c.reads++; c.reads%ackReminder == 1 {
		// When messages flow one way, the kernel answers each with a bare acknowledgement, inside
		// our read. This stops it, until the flow pauses.
		_ = unix.SetsockoptInt(c.socket, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0)
	}
	return n, nil
}

func (c *conn) Close() {
	c.pipe.close()
	c.pipe = nil
	d := c.driver
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conns[int32(c.socket)] == c {
		delete(d.conns, int32(c.socket))
		// A child between fork and exec shares the socket, which would keep it in the set.
		_ = unix.EpollCtl(d.epoll, unix.EPOLL_CTL_DEL, c.socket, nil)
		_ = unix.Close(c.socket)
	}
}
