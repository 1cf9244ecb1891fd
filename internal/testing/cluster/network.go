package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/sys"
)

// A network stands in for the sockets of all ranks, which would need more descriptors than one process may have.
type network struct {
	listeners sync.Map // address → *listener
	lastPort  atomic.Int32
}

// A port is one rank's [oob.Network].
type port struct {
	*network
	writes atomic.Int64
}

type listener struct {
	port    *port
	address net.Addr
	backlog chan net.Conn
	closed  chan struct{}
	closing sync.Once

	mu      sync.Mutex
	expired chan struct{} // closed while there is a deadline, which has always passed
}

func (p *port) Listen(kind, address string) (oob.Listener, error) {
	l := &listener{port: p, address: &net.UnixAddr{Net: kind, Name: address}, backlog: make(chan net.Conn), closed: make(chan struct{}), expired: make(chan struct{})}
	if kind == "tcp" {
		l.address = net.TCPAddrFromAddrPort(netip.AddrPortFrom(oob.Loopback, uint16(p.lastPort.Add(1))))
	}
	p.listeners.Store(l.address.String(), l)
	return l, nil
}

// Dial returns when the call is accepted, where a kernel would return earlier and hold the greeting.
func (p *port) Dial(ctx context.Context, address net.Addr) (net.Conn, error) {
	refused := fmt.Errorf("dial %v: %w", address, unix.ECONNREFUSED)
	found, ok := p.listeners.Load(address.String())
	if !ok {
		return nil, refused
	}
	l := found.(*listener)
	near, far := net.Pipe()
	ours, theirs := &pipe{Conn: near, port: p}, &pipe{Conn: far, port: l.port}
	ours.other, theirs.other = theirs, ours
	select {
	case l.backlog <- theirs:
		return ours, nil
	case <-l.closed:
		return nil, refused
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (l *listener) Accept() (net.Conn, error) {
	l.mu.Lock()
	expired := l.expired
	l.mu.Unlock()
	select {
	case conn := <-l.backlog:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-expired:
		return nil, os.ErrDeadlineExceeded
	}
}

func (l *listener) SetDeadline(t time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.IsZero() {
		l.expired = make(chan struct{})
	} else {
		close(l.expired)
	}
	return nil
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

// A pipe is one end of a connection. Like a Unix socket, it can carry a descriptor.
type pipe struct {
	net.Conn
	port  *port
	other *pipe

	written, read int64                  // bytes, each by one goroutine at a time
	rights        atomic.Pointer[rights] // from the other end, whose write lasts until they are read
}

type rights struct {
	at int64 // the byte that they go with
	fd int
}

func (p *pipe) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	n, err := p.Conn.Read(b)
	p.read += int64(n)
	return n, err
}

func (p *pipe) Write(b []byte) (int, error) {
	p.port.writes.Add(1)
	n, err := p.Conn.Write(b)
	if p.written += int64(n); errors.Is(err, io.ErrClosedPipe) {
		err = unix.EPIPE // after which a caller that was dropped for being slow dials again
	}
	return n, err
}

func (p *pipe) WriteMsgUnix(b, control []byte, _ *net.UnixAddr) (n, controlLen int, err error) {
	fd, err := sys.ParseFD(control, 0)
	if err == nil {
		fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return 0, 0, err
	}
	p.other.rights.Store(&rights{p.written, fd})
	if n, err = p.Write(b); n == 0 {
		_ = unix.Close(fd)
	}
	return n, len(control), err
}

func (p *pipe) ReadMsgUnix(b, control []byte) (n, controlLen, flags int, _ *net.UnixAddr, err error) {
	at := p.read
	if n, err = p.Read(b); n > 0 {
		if r := p.rights.Load(); r != nil && r.at == at {
			controlLen = copy(control, unix.UnixRights(r.fd))
		}
	}
	return n, controlLen, 0, nil, err
}
