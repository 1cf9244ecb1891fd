package pmi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/farside/farside/internal/sys"
)

// Conn is a stream whose reads can be interrupted.
type Conn interface {
	io.ReadWriter
	SetReadDeadline(time.Time) error
}

// Listener receives what the server says unasked. Its methods are called on the client's own goroutine.
type Listener interface {
	// Report describes this rank, or returns nil if it cannot.
	Report() []byte
	// JobFailed is called when the server says so, and when the connection ends.
	JobFailed(status int, cause error)
}

// ErrHangUp means that the server has gone.
var ErrHangUp = errors.New("the connection to the launcher has closed")

// EndedError is the server's news that the job is over. Its status is 0 after a global exit.
type EndedError struct {
	Status int
	Cause  string
}

func (e *EndedError) Error() string { return e.Cause }

// ExtendedClient is one rank's side of the extension. It may join and leave any number of times.
// Join, Leave and Allgather must not overlap each other; Abort and Lost may overlap anything.
type ExtendedClient struct {
	conn    Conn
	size    int
	lines   *LineReader
	sending sync.Mutex

	listener atomic.Pointer[Listener]  // nil unless joined
	guest    atomic.Pointer[io.Writer] // takes the answers of plain PMI-1; see Relay

	gathered chan message
	broken   chan struct{} // closed once no answer can come
	cause    error         // set before broken is closed
	stopped  chan struct{} // closed when the reading goroutine returns; nil if none was started since Leave
}

// NewExtendedClient wraps the connection of a rank in a job of that size.
func NewExtendedClient(conn Conn, size int) *ExtendedClient {
	return &ExtendedClient{
		conn:     conn,
		size:     size,
		lines:    NewLineReader(conn, maxReply(size)),
		gathered: make(chan message, 1),
		broken:   make(chan struct{}),
	}
}

func (c *ExtendedClient) send(m message) error { return c.write(m.line()) }

func (c *ExtendedClient) write(line []byte) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if _, err := c.conn.Write(line); err != nil {
		return fmt.Errorf("%w: %w", ErrHangUp, err)
	}
	return nil
}

// Join announces this rank, and listens to the server until Leave.
func (c *ExtendedClient) Join(p Policy, to Listener) error {
	select {
	case <-c.broken:
		return c.cause
	default:
	}
	m := command(cmdJoin).withInt("version", version).withInt("timeout", int64(p.PeerTimeout))
	if p.Survive {
		m = m.with("survive", "1")
	}
	if p.NoExitHandlers {
		m = m.with("no_exit_handlers", "1")
	}
	c.listener.Store(&to)
	if err := errors.Join(c.conn.SetReadDeadline(time.Time{}), c.send(m)); err != nil {
		return err
	}
	if c.stopped == nil {
		c.stopped = make(chan struct{})
		go c.listen(c.stopped)
	}
	return nil
}

// LeaveRelaying is Leave for a rank whose guest may have more to ask.
func (c *ExtendedClient) LeaveRelaying() error {
	c.listener.Store(nil)
	return c.send(command(cmdLeave))
}

// Leave says that this rank may exit, and stops listening.
func (c *ExtendedClient) Leave() error {
	err := c.send(command(cmdLeave))
	if err := c.conn.SetReadDeadline(time.Unix(1, 0)); err != nil {
		return err
	}
	<-c.stopped
	c.stopped = nil
	return err
}

func (c *ExtendedClient) listen(stopped chan struct{}) {
	defer close(stopped)
	status, err := c.dispatch()
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		c.cause = err
		if to := c.listener.Load(); to != nil {
			(*to).JobFailed(status, err)
		}
		close(c.broken)
		c.relayAfterEnd()
	}
}

// relayAfterEnd still passes the guest its answers. MPICH awaits one in an exit handler, and a rank that is killed
// there loses what C's streams hold.
func (c *ExtendedClient) relayAfterEnd() {
	for guest := c.guest.Load(); guest != nil; {
		line, err := c.lines.Next()
		if err != nil {
			return
		}
		if m, err := parse(line); err == nil && !strings.HasPrefix(m.cmd, extensionPrefix) {
			_, _ = (*guest).Write(line)
		}
	}
}

// dispatch handles the server's messages until the job or the connection ends.
func (c *ExtendedClient) dispatch() (status int, cause error) {
	for {
		line, err := c.lines.Next()
		if err != nil {
			return 1, fmt.Errorf("%w: %w", ErrHangUp, err)
		}
		m, err := parse(line)
		if err != nil {
			return 1, err
		}
		switch d := (decoder{message: m}); m.cmd {
		case cmdGathered:
			select {
			case c.gathered <- m:
			default:
				return 1, fmt.Errorf("%w: an answer that was not asked for", ErrProtocol)
			}
		case cmdQuery:
			// Report may block on a rank that is stuck, and the news of a failure must still arrive.
			if to := c.listener.Load(); to != nil {
				go func() { _ = c.send(command(cmdReport).with("id", m.get("id")).withBytes("value", fit((*to).Report()))) }()
			}
		case cmdFailed:
			ended := &EndedError{Status: int(d.int("status")), Cause: d.cause()}
			return ended.Status, ended
		default:
			guest := c.guest.Load()
			if guest == nil || strings.HasPrefix(m.cmd, extensionPrefix) {
				return 1, fmt.Errorf("%w: unexpected command %.40q", ErrProtocol, m.cmd)
			}
			_, _ = (*guest).Write(line) // a guest that has hung up wants no answer
		}
	}
}

// fit drops a report that the server would refuse.
func fit(report []byte) []byte {
	if len(report) > MaxContribution {
		return nil
	}
	return report
}

// Allgather takes one round trip. If timeout is not zero and runs out, the server ends the job and names the late ranks.
func (c *ExtendedClient) Allgather(dst, src []byte, timeout time.Duration) error {
	return c.Pick(dst, src, nil, timeout)
}

// Pick is Allgather for the blocks of some ranks, or with nil of all.
func (c *ExtendedClient) Pick(dst, src []byte, of []int, timeout time.Duration) error {
	request := command(cmdAllgather).withBytes("value", src)
	if of != nil {
		request = request.withRanks("of", of)
	}
	if err := c.send(request); err != nil {
		return err
	}
	if timeout > 0 {
		defer sys.AfterRunning(context.Background(), timeout, func() { _ = c.send(command(cmdLate).withInt("waited", int64(timeout))) })()
	}
	select {
	case m := <-c.gathered:
		return c.unpack(dst, len(src), of, m)
	case <-c.broken:
	}
	select {
	case m := <-c.gathered: // it came before the bad news
		return c.unpack(dst, len(src), of, m)
	default:
		return c.cause
	}
}

func (c *ExtendedClient) unpack(dst []byte, n int, of []int, m message) error {
	d := decoder{message: m}
	if cause := d.cause(); cause != "" {
		return errors.New(cause)
	}
	all := d.bytes("value")
	if of != nil && d.get("picked") == "" && len(all) == n*c.size { // from a launcher that does not know how to pick
		var picked []byte
		for _, rank := range of {
			picked = append(picked, all[rank*n:][:n]...)
		}
		all = picked
	}
	if d.err == nil && len(all) != len(dst) {
		return fmt.Errorf("%w: gathered %d bytes, not %d", ErrProtocol, len(all), len(dst))
	}
	copy(dst, all)
	return d.err
}

// Abort says that the job must end with this status.
func (c *ExtendedClient) Abort(status int, cause string) error {
	return c.send(stamped(cmdAbort, cause).withInt("status", int64(status)))
}

// Lost says that the job must end because another rank died or fell silent.
func (c *ExtendedClient) Lost(rank int, cause string) error {
	return c.send(stamped(cmdLost, cause).withInt("rank", int64(rank)))
}

// stamped notes the time, because the server may read two ranks' connections in either order.
func stamped(cmd, cause string) message {
	const maxCause = 16 << 10
	return command(cmd).withInt("at", time.Now().UnixNano()).withCause(cause[:min(len(cause), maxCause)])
}
