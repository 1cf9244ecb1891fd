//go:build cgo

package verbs

import (
	"cmp"
	"errors"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/transport"
)

// A conn is one of a link's connections: a stream each way, and one-sided operations.
type conn struct {
	*link
	number      uint32 // at this end
	maxTransfer int
	handler     atomic.Pointer[transport.Handler] // nil before Watch and after Close
	listed      atomic.Bool                       // in the driver's ready list

	// unregistrable is where the latest buffer ends that is not registered, so that the rest of it
	// is bounced without asking again. It belongs to the caller of Write and Read.
	unregistrable uint64
	anyRefused    bool // as of the last Progress, whose caller it belongs to

	// Under the link's lock.
	peerNumber uint32
	paired     bool  // that is known
	ended      error // for this connection alone
	closed     bool
	blocked    bool // in the link's list of those
	controlDue bool // likewise

	credits int // messages that this end may send
	due     int // credits that the peer has yet to be told of
	inbox   fifo.Queue[message]

	taken, completed uint64 // operations
	refused          []uint64
	leased           int // operations that use the caller's own memory
}

var (
	_ transport.OneSided = (*conn)(nil)
	_ transport.Refuser  = (*conn)(nil)
)

// newConn needs the link's lock. A number is never used again, so that a late message finds nobody.
func (l *link) newConn() (*conn, error) {
	switch {
	case l.err != nil:
		return nil, l.err
	case l.driver.closing.Load():
		return nil, errClosed
	case len(l.conns) == maxConns:
		return nil, l.driver.blame(l.rank, errors.New("the pair has used up its numbers for connections"))
	}
	c := &conn{link: l, number: uint32(len(l.conns)), maxTransfer: l.maxTransfer, credits: window}
	l.conns = append(l.conns, c)
	return c, nil
}

// Watch implements [transport.Conn].
func (c *conn) Watch(h transport.Handler) {
	c.handler.Store(&h)
	c.driver.ready.add(c) // something may have come already
	c.driver.waker.kick()
}

// failure returns why the connection is broken, or nil.
func (c *conn) failure() error {
	if c.closed {
		return errClosed
	}
	return cmp.Or(c.ended, c.err)
}

// admit reports whether the connection can add a request. If not, its handler will be called.
func (c *conn) admit() bool {
	switch {
	case c.failure() != nil:
		return false
	case !c.room():
		c.block(c)
		return false
	}
	c.qp.turnDue = false
	return true
}
