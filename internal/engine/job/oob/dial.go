package oob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

const (
	// headStart is how long one candidate address is tried alone.
	headStart = 100 * time.Millisecond
	// redials bounds the calls to a rank that hangs up while it is turning strangers away.
	redials = 5
)

// Socket returns a new authenticated connection to a rank, as a non-blocking descriptor that Go's
// poller does not watch. The callee's handler gets the other end.
func (m *Mesh) Socket(rank int, purpose Purpose, overTCP bool) (int, error) {
	conn, err := m.dial(rank, purpose, overTCP)
	if err != nil {
		return -1, err
	}
	return detach(conn)
}

// greeted is a connection whose callee has proved itself.
type greeted struct {
	conn  net.Conn
	proof []byte
	ip    netip.Addr
	err   error
}

// dial has no deadline once connected: a rank answers only when it has started its engine.
func (m *Mesh) dial(rank int, purpose Purpose, overTCP bool) (net.Conn, error) {
	address := m.Address(rank)
	m.mu.Lock()
	ctx := m.callsTo(rank).ctx
	m.mu.Unlock()
	var g greeted
	for range redials {
		if address.SameHost && !overTCP {
			g = m.greet(ctx, address.Name.socket(), rank, purpose)
		} else {
			g = m.race(ctx, address, rank, purpose)
		}
		if g.err == nil {
			if g.err = g.enter(ctx); g.err == nil {
				return g.conn, nil
			}
			_ = g.conn.Close()
		}
		if !errors.Is(g.err, io.EOF) && !errors.Is(g.err, unix.ECONNRESET) && !errors.Is(g.err, unix.EPIPE) {
			break
		}
	}
	return nil, sys.Explain(g.err)
}

// welcome ends a handshake. A caller that is turned away before it knows to call again.
const welcome = 'w'

func (g greeted) enter(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = g.conn.Close() })()
	if _, err := g.conn.Write(g.proof); err != nil {
		return err
	}
	_, err := io.ReadFull(g.conn, make([]byte, 1))
	return err
}

// race tries a rank's addresses, and keeps the first that is proved to lead to that rank.
func (m *Mesh) race(ctx context.Context, address Address, rank int, purpose Purpose) greeted {
	ips := address.IPs
	m.mu.Lock()
	if proved, ok := m.proved[rank]; ok {
		ips = []netip.Addr{proved}
	}
	m.mu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, failed := make(chan greeted, len(ips)), make(chan struct{}, len(ips))
	for i, ip := range ips {
		go func() {
			select {
			case <-time.After(time.Duration(i) * headStart):
			case <-failed:
			case <-ctx.Done():
			}
			g := m.greet(ctx, net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, address.Port)), rank, purpose)
			g.ip = ip
			results <- g
		}()
	}
	winner := greeted{err: errors.New("no address leads to it")}
	for range ips {
		switch g := <-results; {
		case g.err == nil && winner.conn == nil:
			winner = g
			cancel()
		case g.err == nil:
			_ = g.conn.Close()
		case winner.conn == nil:
			winner.err = fmt.Errorf("%w; %v: %w", winner.err, g.ip, g.err)
			failed <- struct{}{}
		}
	}
	if winner.conn != nil {
		m.mu.Lock()
		m.proved[rank] = winner.ip
		m.mu.Unlock()
	}
	return winner
}

func (m *Mesh) greet(ctx context.Context, to net.Addr, rank int, purpose Purpose) greeted {
	dialer := net.Dialer{Timeout: m.Timeout, KeepAlive: -1}
	if probe := max(m.Timeout/8, time.Second); m.Timeout > 0 && purpose == forLink {
		// Until the callee answers there are no heartbeats, but its kernel answers these.
		dialer.KeepAliveConfig = net.KeepAliveConfig{Enable: true, Idle: probe, Interval: probe, Count: 7}
	}
	conn, err := dialer.DialContext(ctx, to.Network(), to.String())
	for errors.Is(err, unix.EAGAIN) { // a Unix socket's backlog is full
		time.Sleep(time.Millisecond)
		conn, err = dialer.DialContext(ctx, to.Network(), to.String())
	}
	if err != nil {
		return greeted{err: err}
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	proof, err := m.Secret.greet(conn, purpose, m.Rank, rank)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return greeted{err: err}
	}
	return greeted{conn: conn, proof: proof}
}

// detach takes a connection's socket away from Go's poller.
func detach(conn net.Conn) (fd int, err error) {
	defer func() { _ = conn.Close() }()
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return -1, err
	}
	closed := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(closed, err); err != nil {
		return -1, sys.Explain(err)
	}
	return fd, nil
}
