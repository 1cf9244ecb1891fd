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
	moved   bool // the peer has acknowledged something since the last sweep
	stalled int  // sweeps in a row for which it has not, though something was due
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
// reconnects, or retry for ever. So a connection that is owed an acknowledgement probes for one.
//
// A peer that is dead or stopped is for the out-of-band channel to find, and TCP can take twice an outage to recover from it.
// So the verdict waits for twice peer_timeout. It counts sweeps, and so only time in which this rank ran.
// A peer without an agent may stay silent for as long as it computes.
func (d *driver) sweep() {
	for _, c := range d.conns {
		t, l := &c.stream, &c.liveness
		due := t.sent != t.peerReceived || c.operations.done.Len() > 0
		if l.stalled++; l.moved || !due {
			l.moved, l.stalled = false, 0
		}
		silence := time.Duration(l.stalled) * sweepPeriod
		switch {
		case c.peerHasAgent && d.peerTimeout > 0 && silence > 2*(d.peerTimeout+sweepPeriod):
			c.fail(fmt.Errorf("the fabric has delivered nothing for %v, which is over twice peer_timeout", silence))
		case c.unposted.Len() > 0:
			c.post() // without an agent a batch stays open while the program computes, which is no fault of the fabric's
		case t.sent != t.peerReceived && l.stalled > 0, t.full, c.greeting && !c.heard:
			c.sendControl(true)
		}
	}
}
