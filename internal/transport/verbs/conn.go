//go:build cgo

package verbs

import (
	"fmt"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

// A conn is one reliable queue pair. It carries the stream and the one-sided operations.
type conn struct {
	driver  *driver
	group   *cqGroup
	rank    int
	qp      ibv.QP
	handler atomic.Pointer[transport.Handler] // nil before Watch and after Close
	listed  atomic.Bool                       // in the driver's ready list

	probe       transport.RemoteAddr
	maxTransfer int

	// unregistrable is where the latest buffer ends that could not be registered, so that the
	// rest of it is bounced without asking again. It belongs to the caller of Write and Read.
	unregistrable uint64

	mu      sync.Mutex // between the connection's user and whoever reaps
	err     error
	queue   sendQueue
	credits credits
	inbox   inbox

	connected     bool
	closed        bool
	endSent       bool
	endSeen       time.Time // when the peer's end arrived
	halted        time.Time // when the queue pair went to the error state
	receivesEnded bool      // the device will fill no more buffers for it
}

var _ transport.OneSided = (*conn)(nil)

// Watch implements [transport.Conn].
func (c *conn) Watch(h transport.Handler) {
	c.handler.Store(&h)
	c.driver.ready.add(c) // something may have come already
	c.driver.waker.kick()
}

// complete acts on one of the connection's completions.
func (c *conn) complete(wc *ibv.Completion) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if wc.Status != ibv.Success {
		c.fail(completionError(wc))
	}
	if wc.ID&receiveID != 0 {
		c.receive(wc)
	} else {
		c.retire(wc.ID+1, wc.Status == ibv.Success)
		c.sendControl() // it may have waited for room
	}
	c.driver.ready.add(c)
}

func completionError(wc *ibv.Completion) error {
	hint := ""
	switch wc.Status {
	case ibv.NoAnswer:
		hint = ": the peer is gone, or the fabric does not reach it (see verbs.device and verbs.gid)"
	case ibv.AccessRefused:
		hint = ": the target's memory is not registered, or no longer"
	case ibv.Flushed:
		hint = ": the device has stopped the queue pair"
	}
	return fmt.Errorf("%v (vendor code %#x)%s", wc.Status, wc.VendorError, hint)
}

// fail breaks the connection for good. The first cause is the one that is kept.
func (c *conn) fail(cause error) {
	if c.err == nil {
		c.err = c.driver.blame(c.rank, cause)
		c.driver.ready.add(c)
	}
	c.halt()
}
