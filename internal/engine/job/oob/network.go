package oob

import (
	"context"
	"net"
	"time"

	"github.com/farside/farside/internal/auth"
)

// A Network makes the channel's sockets. It is [System], except in a simulation of more ranks than a process has descriptors for.
type Network interface {
	Listen(network, address string) (Listener, error)
	Dial(ctx context.Context, address net.Addr) (net.Conn, error)
}

// A Listener is one whose Accept can be interrupted without closing it.
type Listener interface {
	net.Listener
	SetDeadline(time.Time) error
}

// A LocalConn can carry descriptors.
type LocalConn interface {
	ReadMsgUnix(b, control []byte) (n, controlLen, flags int, from *net.UnixAddr, err error)
	WriteMsgUnix(b, control []byte, to *net.UnixAddr) (n, controlLen int, err error)
}

// System is the kernel's sockets.
type System struct{}

// Listen implements [Network].
func (System) Listen(network, address string) (Listener, error) {
	listen := net.ListenConfig{KeepAlive: -1} // package auth sets its own
	listen.SetMultipathTCP(false)
	listener, err := listen.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	return listener.(Listener), nil
}

// Dial implements [Network].
func (System) Dial(ctx context.Context, address net.Addr) (net.Conn, error) {
	return auth.Connect(ctx, address)
}
