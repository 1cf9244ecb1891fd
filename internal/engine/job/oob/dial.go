package oob

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/engine/job/sockets"
	"github.com/farside/farside/internal/sys"
)

// Purpose says what a new connection is for. All but the first and the last value are the handler's.
type Purpose uint8

const (
	forControl Purpose = 0
	forProbe   Purpose = math.MaxUint8
)

// maxDials paces the data sockets to one rank, so that one caller never crowds that rank's listener by itself.
const maxDials = auth.MaxAnonymous / 2

// welcome is the callee's first byte.
const welcome = 'w'

// Socket returns a new authenticated connection to a rank, as a non-blocking descriptor that Go's
// poller does not watch. The callee's handler gets the other end.
func (ch *Channel) Socket(rank int, purpose Purpose, overTCP bool) (int, error) {
	p, retry := ch.peer(rank), auth.UntilPeerTimeout
	defer ch.reserve(p.ctx, ch.dials)()
	ch.Hold(rank, 1)
	defer ch.Hold(rank, -1)
	if rank != ch.Rank {
		if err := ch.Connect(rank); err != nil {
			return -1, err
		}
		retry = auth.UntilCancelled // the heartbeats decide whether the rank is lost
	}
	defer ch.reserve(p.ctx, ch.Budget)()
	select {
	case p.dials <- struct{}{}:
		defer func() { <-p.dials }()
	case <-p.ctx.Done():
		return -1, context.Cause(p.ctx)
	}
	socket, err := ch.dial(p.ctx, rank, purpose, overTCP, retry)
	if err != nil {
		return -1, err
	}
	defer socket.Close()
	return duplicate(socket)
}

// reserve waits for room in a budget, but not once the rank is given up or this one closes.
func (ch *Channel) reserve(ctx context.Context, in *sockets.Budget) (done func()) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ch.open, cancel)()
	return in.Reserve(ctx)
}

// dial returns a connection that the rank has welcomed.
func (ch *Channel) dial(ctx context.Context, rank int, purpose Purpose, overTCP bool, retry auth.Retry) (net.Conn, error) {
	key, err := ch.key(rank)
	if err != nil {
		return nil, err
	}
	dialer := auth.Dialer{
		Hello: auth.Hello{From: ch.Rank, To: rank, Purpose: uint8(purpose)},
		Key:   key, PeerTimeout: ch.Timeout, Retry: retry, Connect: ch.Network.Dial, Log: ch.Log,
	}
	uncommitted, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ch.open, cancel)()
	for address := ch.Address(rank); ; {
		c, err := dialer.Dial(uncommitted, ch.candidates(address, overTCP))
		if err != nil {
			return nil, err
		}
		ch.remember(address, c.RemoteAddr())
		if err = ch.awaitWelcome(ctx, c.Conn, retry); err == nil {
			return c.Conn, nil
		}
		_ = c.Close()
		if !auth.Transient(err) {
			return nil, err
		}
	}
}

// candidates lists where to call. Once one address has led to a host, its other ranks are called there alone,
// so that a refusal tells at once that the rank has gone.
func (ch *Channel) candidates(a Address, overTCP bool) []net.Addr {
	if overTCP || !a.SameHost {
		ch.mu.Lock()
		defer ch.mu.Unlock()
		if proved := ch.proved[fmt.Sprint(a.IPs)]; proved != nil {
			return []net.Addr{&net.TCPAddr{IP: proved, Port: int(a.Port)}}
		}
	}
	return a.Candidates(overTCP)
}

func (ch *Channel) remember(a Address, proved net.Addr) {
	if tcp, ok := proved.(*net.TCPAddr); ok {
		ch.mu.Lock()
		defer ch.mu.Unlock()
		ch.proved[fmt.Sprint(a.IPs)] = tcp.IP
	}
}

// awaitWelcome cannot give up and dial again, since the callee may count the connection as made.
// So it waits out the longest stall that an outage shorter than the timeout can cause.
func (ch *Channel) awaitWelcome(ctx context.Context, socket net.Conn, retry auth.Retry) (err error) {
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer func() {
		if !stop() {
			err = context.Cause(ctx)
		}
	}()
	for waited := time.Duration(0); ; waited += ch.beat() {
		if ch.Timeout > 0 && retry == auth.UntilPeerTimeout {
			_ = socket.SetReadDeadline(time.Now().Add(ch.beat()))
		}
		if _, err := socket.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			return errors.Join(err, socket.SetReadDeadline(time.Time{}))
		}
		if waited >= auth.LongestStall(ch.Timeout) && !sys.Readable(socket) {
			return ch.silence()
		}
	}
}

// duplicate returns a descriptor of the socket that Go's poller does not watch once the connection is closed.
func duplicate(socket net.Conn) (fd int, err error) {
	fd, err = -1, net.ErrClosed
	sys.OnSocket(socket, func(own int) { fd, err = unix.FcntlInt(uintptr(own), unix.F_DUPFD_CLOEXEC, 0) })
	return fd, sys.Explain(err)
}
