//go:build cgo

package verbs

import (
	"fmt"
	"sync"
	"time"

	"github.com/farside/farside/internal/transport/verbs/ibv"
)

// A state is how far a link's queue pair has come.
//
//	down → offered → accepted → up → draining → down    connect.go, and then budget.go
//	                       any of them → halted → down  recover.go
type state uint8

const (
	down     state = iota // there is none
	offered               // it is made, and the peer has been told or is about to be
	accepted              // it is connected, and the peer's may not be: a packet sent now could be dropped
	up                    // both are connected
	draining              // it takes nothing new, so that it can be closed
	halted                // the device is flushing it
)

// A link is all that a rank has to do with one peer, or with itself. It carries any number of connections, dialled from
// either side, over one queue pair. That may be closed and made again, which the connections notice only as a lack of room.
type link struct {
	driver *driver
	rank   int

	// changing is held while a queue pair is made, connected or destroyed, and never while waiting for the peer.
	changing sync.Mutex
	starved  time.Time // under changing: since when the device has refused it a queue pair, while the rank had none to close

	mu    sync.Mutex // between the connections' users and whoever reaps; it guards the connections too
	err   error      // for good
	state state
	qp    *queuePair // nil while down
	queue sendQueue

	// epoch counts the connected queue pairs that have ended. The two ends connect only when theirs agree.
	epoch      uint32
	lastHalted bool   // the latest of them did not drain
	sent       uint64 // messages, over all queue pairs
	received   uint64

	peer        hello // the latest
	maxTransfer int
	proven      bool // a request has completed, so packets pass both ways

	conns    []*conn // by the number that the peer's messages bear; nil once closed
	blocked  []*conn // found no room
	controls []*conn // have credits to grant, or their end to send

	wanted   bool   // somebody waits for it to be up
	dialing  bool   // a goroutine sees to that
	lastUse  uint64 // by the budget's clock
	helloDue bool
	byeDue   bool
}

// A queuePair is one of a link's, from its making to its end. All but the first three fields are under the link's lock.
type queuePair struct {
	ibv.QP
	link  *link
	group *cqGroup

	own       hello
	connected bool
	since     time.Time // of its latest change of state
	turnDue   bool      // whoever wanted it has yet to use it
	evicting  bool      // this end asked to close it

	flushed       bool // the device is done with its requests
	receivesEnded bool // and will fill no more buffers for it
}

// link returns the one to a rank.
func (d *driver) link(rank int) (*link, error) {
	d.linking.Lock()
	defer d.linking.Unlock()
	if d.closing.Load() {
		return nil, errClosed
	}
	if d.links[rank] == nil {
		d.links[rank] = &link{driver: d, rank: rank}
	}
	return d.links[rank], nil
}

func (l *link) become(s state) { l.state, l.qp.since = s, time.Now() }

// locked runs f under the link's lock, for a caller that may not be the poller.
func (l *link) locked(f func()) {
	l.mu.Lock()
	f()
	l.mu.Unlock()
	l.driver.alert()
}

// block promises to call a connection's handler once there is room, and sees to it that there will be.
func (l *link) block(c *conn) {
	if !c.blocked {
		c.blocked, l.blocked = true, append(l.blocked, c)
	}
	l.want()
}

// resume uses the room that has come up.
func (l *link) resume() {
	l.sendControls()
	if l.state != up {
		return
	}
	for _, c := range l.blocked {
		c.blocked = false
		l.driver.ready.add(c)
	}
	clear(l.blocked)
	l.blocked = l.blocked[:0]
}

// complete acts on one of the queue pair's completions.
func (l *link) complete(wc *ibv.Completion) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case wc.ID == flushID:
		l.qp.flushed = true
	case wc.Status != ibv.Success:
		l.completeInError(wc)
	case wc.ID&receiveID != 0:
		l.receive(wc)
	default:
		l.proven = true
		l.retire(wc.ID+1, true)
		l.resume()
	}
}

func (l *link) completeInError(wc *ibv.Completion) {
	isReceive := wc.ID&receiveID != 0
	if isReceive {
		l.recycle(int(wc.ID &^ receiveID))
	}
	switch {
	case wc.Status == ibv.Flushed: // something else stopped the queue pair, and says so itself if that is fatal
		l.halt()
	case wc.Status == ibv.AccessRefused && !isReceive && l.queue.entry(wc.ID).operation:
		l.refuse(wc.ID)
	case wc.Status == ibv.NoAnswer:
		l.fail(fmt.Errorf("%v: the peer is gone, or the fabric does not reach it (see verbs.device and verbs.gid)", wc.Status))
	default:
		l.fail(fmt.Errorf("%v (vendor code %#x)", wc.Status, wc.VendorError))
	}
}

// fail breaks the link and its connections for good. The first cause is the one that is kept.
func (l *link) fail(cause error) {
	l.setError(cause)
	if l.halt(); l.qp == nil {
		l.retire(l.queue.next, false)
	}
}

func (l *link) setError(cause error) {
	if l.err != nil {
		return
	}
	l.err = l.driver.blame(l.rank, cause)
	for _, c := range l.conns {
		if c != nil {
			l.driver.ready.add(c)
		}
	}
}
