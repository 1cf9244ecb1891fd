package tcp

import (
	"errors"

	"golang.org/x/sys/unix"
)

// A pipe carries references to pages: vmsplice puts the caller's in, and splice moves them on to a
// socket. The only copy is then the receiver's, or none on this host if a NIC reads them.
type pipe struct {
	out, in int
	holds   int // bytes from the front of what is being sent without a copy
}

const (
	pipeSize = 1 << 20
	// A user who has many pipes gets tiny ones, which cost more system calls than they save copies.
	leastPipe = 64 << 10
)

// takePipe returns nil if none can be had.
func (d *Driver) takePipe() *pipe {
	if p := d.sparePipe.Swap(nil); p != nil || d.noSplice.Load() {
		return p
	}
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	p := &pipe{out: ends[0], in: ends[1]}
	_, _ = unix.FcntlInt(uintptr(p.in), unix.F_SETPIPE_SZ, pipeSize)
	if size, _ := unix.FcntlInt(uintptr(p.in), unix.F_GETPIPE_SZ, 0); size < leastPipe {
		d.noSplice.Store(true)
		p.close()
		return nil
	}
	return p
}

func (p *pipe) close() {
	if p != nil {
		_ = unix.Close(p.out)
		_ = unix.Close(p.in)
	}
}

// SendZeroCopy implements [transport.ZeroCopySender]. Where the kernel refuses, it is Send.
func (c *conn) SendZeroCopy(head, body []byte) (int, error) {
	if c.pipe == nil {
		if c.pipe = c.driver.takePipe(); c.pipe == nil {
			return c.Send(head, body)
		}
	}
	sent, err := c.splice(head, body)
	if err == nil || errors.Is(err, unix.EAGAIN) {
		if c.pipe.holds == 0 {
			c.driver.sparePipe.Swap(c.pipe).close()
			c.pipe = nil
		}
		return sent, nil
	}
	c.pipe.close()
	c.pipe = nil
	if !refused(err) {
		return sent, err
	}
	c.driver.noSplice.Store(true)
	fromHead := min(sent, len(head))
	n, err := c.Send(head[fromHead:], body[sent-fromHead:])
	return sent + n, err
}

// refused tells a sandbox, or memory that has no pages to splice, from a broken connection.
func refused(err error) bool {
	return errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINVAL) ||
		errors.Is(err, unix.EFAULT) || errors.Is(err, unix.ENOMEM)
}

// splice returns how much reached the socket. It stops short only with an error, so that an edge follows.
func (c *conn) splice(head, body []byte) (sent int, err error) {
	for sent < len(head) {
		n, err := sendMore(c.socket, head[sent:])
		if err != nil {
			return sent, err
		}
		sent += n
	}
	for p := c.pipe; len(body) > 0; {
		if p.holds == 0 {
			if p.holds, err = splicePages(p.in, body); errors.Is(err, unix.EINTR) {
				continue
			} else if err != nil {
				return sent, err
			}
		}
		n, err := movePages(p.out, c.socket, p.holds)
		if err != nil && !errors.Is(err, unix.EINTR) { // a C program's handler may lack SA_RESTART
			return sent, err
		}
		p.holds, body, sent = p.holds-n, body[n:], sent+n
	}
	return sent, nil
}
