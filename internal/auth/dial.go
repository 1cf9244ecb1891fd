package auth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

const (
	// headStart is how long one address is tried before the next one joins it.
	// However many there are, the last starts after maxHeadStarts of them.
	headStart, maxHeadStarts = 100 * time.Millisecond, 3
	// connectTimeout is when a new SYN replaces one that the kernel would repeat ever more rarely.
	connectTimeout = 2 * time.Second
	// The pause between two attempts doubles from the first of these to the second.
	shortestPause, longestPause = time.Millisecond, 200 * time.Millisecond
)

// Retry says for how long a [Dialer] tries an address again after a failure that may pass.
type Retry uint8

// The choices of Retry.
const (
	UntilPeerTimeout Retry = iota
	UntilCancelled         // the caller learns in another way that the peer is lost
	Never                  // the caller retries, with addresses that it has looked up afresh
)

// Dialer makes one kind of connection to one rank.
type Dialer struct {
	Hello
	Key         []byte
	PeerTimeout time.Duration // 0 means for ever
	Retry       Retry
	// Connect, if set, stands in for [Connect].
	Connect func(context.Context, net.Addr) (net.Conn, error)
	// Check, if set, may refuse a connection before anything is sent on it.
	Check func(net.Conn) error
	Log   *slog.Logger // needed only with UntilCancelled
}

// Dial returns a connection through the first of the addresses that is proved to lead to the rank.
// It has no deadline while the rank's kernel holds the call. Its error wraps that of every address.
func (d Dialer) Dial(ctx context.Context, addresses []net.Addr) (*Conn, error) {
	for {
		conn, err := d.race(ctx, addresses)
		if err != nil {
			return nil, err
		}
		outlast(conn.Conn, d.PeerTimeout)
		if err = conn.handshake.commit(conn); err == nil {
			return conn, nil
		}
		_ = conn.Close()
		if !Transient(err) || d.Retry == Never {
			return nil, err
		}
	}
}

// race returns one connection whose server has proved itself, and leaves nothing running.
func (d Dialer) race(ctx context.Context, addresses []net.Addr) (winner *Conn, err error) {
	if len(addresses) == 1 {
		return d.persist(ctx, addresses[0], func() {})
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		conn *Conn
		err  error
	}
	results := make(chan result, len(addresses))
	turns := make([]chan struct{}, len(addresses)+1) // each is closed when the address before has failed once
	for i := range turns {
		turns[i] = make(chan struct{})
	}
	for i, address := range addresses {
		go func() {
			select {
			case <-time.After(time.Duration(min(i, maxHeadStarts)) * headStart):
			case <-turns[i]:
			case <-ctx.Done():
			}
			conn, err := d.persist(ctx, address, func() { close(turns[i+1]) })
			results <- result{conn, err}
		}()
	}
	err = errors.New("no address leads to it")
	for range addresses {
		switch r := <-results; {
		case r.err != nil:
			err = fmt.Errorf("%w; %w", err, r.err)
		case winner == nil:
			winner = r.conn
			cancel()
		default:
			_ = r.conn.Close()
		}
	}
	if winner != nil {
		return winner, nil
	}
	return nil, err
}

// persist tries one address until it works, fails for good, or has been unreachable for all of the peer timeout.
func (d Dialer) persist(ctx context.Context, address net.Addr, onFirstFailure func()) (*Conn, error) {
	var unreachable time.Duration
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		conn, connected, err := d.attempt(ctx, address)
		if err == nil {
			return conn, nil
		}
		if pause == shortestPause {
			onFirstFailure()
		}
		switch lasted := time.Since(began); {
		case !Transient(err) || d.Retry == Never || ctx.Err() != nil:
			return nil, err
		case errors.Is(err, unix.EAGAIN), connected && lasted >= greetingTime:
			// A Unix socket's backlog is full, or the call was held. So the process was there.
			unreachable = 0
		case d.PeerTimeout == 0 || unreachable-RecoveryTime < d.PeerTimeout:
			unreachable += min(lasted, connectTimeout) // so the attempt that decides begins after the time is up
		case d.Retry == UntilPeerTimeout:
			return nil, fmt.Errorf("it has been unreachable for %v (peer_timeout): %w", d.PeerTimeout, err)
		default:
			d.Log.Warn("still cannot make a new connection", "to", d.To, "cause", err)
			unreachable = 0
		}
		jittered := pause/2 + rand.N(pause/2) // or callers that were dropped together would come back together
		if !sys.Sleep(ctx, jittered) {
			return nil, fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
		unreachable += jittered
	}
}

// attempt connects and greets once.
func (d Dialer) attempt(ctx context.Context, address net.Addr) (_ *Conn, connected bool, err error) {
	connect := d.Connect
	if connect == nil {
		connect = Connect
	}
	conn, err := connect(ctx, address)
	if err != nil {
		return nil, false, err
	}
	var h handshake
	if d.Check != nil {
		err = d.Check(conn)
	}
	if err == nil {
		failFast(conn)
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		if h, err = greet(conn, d.Key, d.Hello); !stop() {
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		_ = conn.Close()
		return nil, true, fmt.Errorf("greeting %v: %w", address, err)
	}
	return h.proved(conn, true), true, nil
}

// Connect makes a bare connection. It gives up after connectTimeout, but asks the kernel first. A plain deadline would also fail a connection
// that was made in time, whenever this goroutine has to wait that long for its turn.
func Connect(ctx context.Context, address net.Addr) (net.Conn, error) {
	attempt, cancel := context.WithCancel(ctx)
	defer cancel()
	dialer := net.Dialer{KeepAlive: -1, Control: func(_, _ string, socket syscall.RawConn) error {
		timer := time.AfterFunc(connectTimeout, func() {
			_ = socket.Control(func(fd uintptr) {
				if _, err := unix.Getpeername(int(fd)); err != nil {
					cancel()
				}
			})
		})
		context.AfterFunc(attempt, func() { timer.Stop() })
		return nil
	}}
	if address.Network() == "unix" {
		dialer.Control = nil // it connects at once or not at all
	}
	conn, err := dialer.DialContext(attempt, address.Network(), address.String())
	if errors.Is(err, context.Canceled) {
		if err = context.Cause(ctx); err == nil {
			err = unix.ETIMEDOUT
		}
		return nil, &net.OpError{Op: "dial", Net: address.Network(), Addr: address, Err: err}
	}
	return conn, sys.Explain(err)
}

var transient = []error{
	io.EOF, io.ErrUnexpectedEOF, unix.ECONNRESET, unix.ECONNABORTED, unix.EPIPE, // a server that made room
	unix.EAGAIN, unix.ETIMEDOUT, unix.ENOBUFS, // a full backlog, or packets that are dropped
	unix.ENETDOWN, unix.ENETUNREACH, unix.EHOSTDOWN, unix.EHOSTUNREACH, unix.ENONET, unix.EPROTO, // a link or a route that is down
	unix.EADDRNOTAVAIL, // no local address or port just now
}

// Transient reports whether a connection that failed with this error may succeed later.
func Transient(err error) bool {
	return slices.ContainsFunc(transient, func(target error) bool { return errors.Is(err, target) })
}
