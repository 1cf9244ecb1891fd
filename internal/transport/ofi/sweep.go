package ofi

import (
	"fmt"
	"time"

	"github.com/farside/farside/internal/sys"
)

const (
	sweepPeriod = time.Second
	// pollsPerTick is how many polls pass between two looks at the time.
	pollsPerTick = 64
)

// A clock follows the time without asking for it at every poll.
type clock struct {
	polls      uint
	active     bool // something was posted or completed since the last look
	lastActive int64
	sweepAt    int64
}

// liveness is what the sweep keeps for a connection.
type liveness struct {
	// Since the last sweep.
	acknowledged bool // the peer has acknowledged a payload
	moved        bool // it has, or an operation has completed
	erred        bool // a request has failed

	// Sweeps in a row.
	unacknowledged int // with a payload due, and none acknowledged
	stalled        int // with something due, and nothing moved

	cause error // the latest error of this stall
}

// count ends the period between two sweeps.
func (l *liveness) count(payloadDue, otherDue, peerPolls bool) {
	if l.unacknowledged++; l.acknowledged || !payloadDue {
		l.unacknowledged = 0
	}
	if l.moved || !payloadDue && !otherDue {
		l.stalled, l.cause = 0, nil
	} else if peerPolls || l.erred {
		l.stalled++
	}
	l.acknowledged, l.moved, l.erred = false, false, false
}

func (d *driver) tick(active bool) {
	k := &d.clock
	k.active = k.active || active
	if k.polls++; k.polls%pollsPerTick == 0 {
		d.readClock()
	}
}

// readClock notes any activity, and sweeps if that is due.
func (d *driver) readClock() {
	k, now := &d.clock, sys.Nanotime()
	if k.active {
		k.active, k.lastActive = false, now
	}
	if now >= k.sweepAt {
		k.sweepAt = now + int64(sweepPeriod)
		d.sweep()
	}
}

// sweep finds the connections that the fabric has failed without a word. A provider may lose an injected message when it
// reconnects, or retry for ever. So a connection that is owed an acknowledgement probes for one, and then inquires.
//
// A peer that is dead or stopped is for the out-of-band channel to find, and TCP can take twice an outage to recover from it.
// So the verdict waits for twice peer_timeout. It counts sweeps, and so only time in which this rank ran.
// A peer without an agent may stay silent for as long as it computes, so only errors count against it.
func (d *driver) sweep() {
	for _, c := range d.conns {
		t, l := &c.stream, &c.liveness
		if !l.erred {
			c.recovery.pause = 0
		}
		l.count(t.sent != t.peerReceived, c.operations.done.Len() > 0 || c.greeting && !c.heard, c.peerHasAgent)
		if l.unacknowledged > 1 {
			c.inquire()
		}
		silence := time.Duration(l.stalled) * sweepPeriod
		switch {
		case d.peerTimeout > 0 && silence > 2*(d.peerTimeout+sweepPeriod):
			c.fail(withCause(fmt.Sprintf("the fabric has delivered nothing for %v, which is over twice peer_timeout", silence), l.cause))
		case c.unposted.Len() > 0:
			c.post() // without an agent a batch stays open while the program computes, which is no fault of the fabric's
		case l.unacknowledged > 0, t.full, c.greeting && !c.heard:
			c.sendControl(true)
		}
	}
}
