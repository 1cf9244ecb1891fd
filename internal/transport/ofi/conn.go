package ofi

import (
	"context"
	"errors"
	"time"

	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/ofi/fi"
)

// recallGrace is how long Close lets transfers from the caller's own memory finish, before it halts the endpoint.
// Halting breaks every connection, so the news of the first failure gets this head start.
const recallGrace = 250 * time.Millisecond

var errRecalled = errors.New("the endpoint was closed, to take back a buffer from a failed transfer")

// A conn is a stream and its one-sided operations. Its driver's lock guards all but unregistrable and refused.
type conn struct {
	driver       *driver
	rank         int
	peer         fi.Peer
	token        uint64
	peerToken    uint64
	peerHasAgent bool

	handler  transport.Handler // nil before Watch and after Close
	err      error
	closed   bool
	greeting bool // Dial waits for heard
	heard    bool // a message has arrived

	listed     bool // in driver.ready
	backlogged bool // in the driver's backlog
	starved    bool // waiting for a slot

	unposted fifo.Queue[*slot]
	held     int // slots, posted or not
	lent     int // those of them that use the caller's memory

	stream     stream
	operations operations
	liveness   liveness
	recovery   recovery

	// unregistrable is where the latest buffer ends that could not be registered, so that the
	// rest of it is copied without asking again. It belongs to the caller of Write and Read.
	unregistrable uint64
	// refused is what Progress has put aside for Refused. It belongs to their caller.
	refused []uint64
}

var (
	_ transport.OneSided = (*conn)(nil)
	_ transport.Refuser  = (*conn)(nil)
)

// Watch implements [transport.Conn].
func (c *conn) Watch(h transport.Handler) {
	c.driver.mu.Lock()
	defer c.driver.unlock()
	c.handler = h
	c.raise() // something may have come already
	c.driver.hurry()
}

// raise has the next Poll call the handler.
func (c *conn) raise() {
	if !c.listed && c.handler != nil {
		c.listed, c.driver.ready = true, append(c.driver.ready, c)
	}
}

// fail breaks the connection for good, and drops its backlog. The first cause is the one that is kept.
func (c *conn) fail(cause error) {
	if c.err != nil {
		return
	}
	c.err = c.driver.blame(c.rank, cause)
	for c.unposted.Len() > 0 {
		c.driver.retire(c.unposted.Pop())
	}
	c.dropDoubtful()
	c.raise()
}

// usable returns why nothing more can be sent, if so.
func (c *conn) usable() error {
	if c.closed {
		return errClosed
	}
	return c.err
}

// Close implements [transport.Conn]. It tells the peer nothing: the out-of-band channel does that.
// It waits only if the provider is still using the caller's memory.
func (c *conn) Close() {
	d := c.driver
	d.mu.Lock()
	if !c.closed {
		c.closed, c.handler = true, nil
		delete(d.conns, c.token)
		d.slots.strand(c.held)
		c.stream.discard(&d.payloads)
		c.dropDoubtful()
	}
	if d.env.GivenUp(c.rank) {
		c.fail(errClosed)
	} else {
		c.post()
	}
	d.feedStarved()
	d.hurry()
	lent := c.lent > 0
	d.unlock()
	if !lent {
		return
	}
	ctx, cancel := sys.WithRunningTimeout(context.Background(), recallGrace)
	defer cancel()
	if !d.await(ctx, func() bool { return c.lent == 0 }) {
		d.mu.Lock()
		defer d.unlock()
		d.halt(errRecalled)
	}
}

// abandon closes the connection without delivering anything more.
func (c *conn) abandon(cause error) {
	c.driver.mu.Lock()
	c.fail(cause)
	c.driver.unlock()
	c.Close()
}
