package oob

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

// queued is a message that the socket had no room for.
type queued struct {
	bytes []byte
	fd    int // the queue's own copy, or -1
}

func (c *conn) send(m message) { c.sendWithFD(m, -1) }

// sendWithFD reports no error of the connection: the reader finds it broken, after the peer's last messages.
func (c *conn) sendWithFD(m message, fd int) {
	c.sending.Lock()
	err := c.sendLocked(m, fd)
	c.sending.Unlock()
	if err != nil {
		c.channel.Handler.Failed(fmt.Errorf("sending memory to rank %d: %w", c.rank, sys.Explain(err)))
	}
}

// sendLocked writes at once if it can, so that news is on its way even if the process exits next.
// It fails only to copy a descriptor.
func (c *conn) sendLocked(m message, fd int) (err error) {
	switch {
	case m.kind == none || c.sendClosed:
		return nil
	case c.draining && (m.kind == heartbeat || m.kind == heartbeatEcho):
		return nil // what is queued will say as much
	case !c.draining && sys.Writable(c.socket):
		c.write(m.encode(), fd)
		return nil
	case fd >= 0:
		if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return err
		}
	}
	c.queue.Push(queued{m.encode(), fd})
	if !c.draining {
		c.draining = true
		c.drainer.Go(c.drain)
	}
	return nil
}

// drain has no deadline. If the peer stays silent, the heartbeats close the socket.
func (c *conn) drain() {
	for {
		c.sending.Lock()
		if c.draining = c.queue.Len() > 0; !c.draining {
			c.sending.Unlock()
			return
		}
		next := c.queue.Pop()
		c.sending.Unlock()
		c.write(next.bytes, next.fd)
		closeFD(next.fd)
	}
}

func (c *conn) write(b []byte, fd int) {
	var err error
	if local, ok := c.socket.(LocalConn); ok && fd >= 0 {
		var n int
		n, _, err = local.WriteMsgUnix(b, unix.UnixRights(fd), nil)
		b = b[max(n, 0):]
	}
	if err == nil && len(b) > 0 {
		_, err = c.socket.Write(b)
	}
	if err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) {
		c.end(sys.Explain(err))
	}
}

// stopSending follows end, and returns when the queue is empty for good.
func (c *conn) stopSending() {
	c.sending.Lock()
	c.sendClosed = true
	c.sending.Unlock()
	c.drainer.Wait()
}
