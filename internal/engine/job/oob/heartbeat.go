package oob

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/sys"
)

const (
	beatsPerTimeout = 20
	// probeAfter is how many beats of silence start a probe.
	probeAfter = 2
)

// beat returns the time between two heartbeats.
func (ch *Channel) beat() time.Duration { return max(ch.Timeout/beatsPerTimeout, time.Millisecond) }

func (ch *Channel) silence() error {
	return fmt.Errorf("it has been silent for %v (peer_timeout)", ch.Timeout)
}

func (ch *Channel) sendHeartbeats() {
	for sys.Sleep(ch.ctx, ch.beat()) {
		for _, c := range ch.allConns() {
			c.checkSilence()
		}
	}
}

// checkSilence runs once in each beat, and never waits.
func (c *conn) checkSilence() {
	if c.heard.Swap(false) || sys.Readable(c.socket) {
		c.silentBeats = 0
	} else {
		c.silentBeats++
	}
	switch {
	case c.silentBeats == 0 && c.stopProbe != nil:
		c.stopProbe()
		c.stopProbe = nil
	case c.silentBeats > c.silenceLimit():
		c.end(c.channel.silence())
		return
	case c.silentBeats >= probeAfter && c.stopProbe == nil && (sys.Unacknowledged(c.socket) || c.mute()):
		c.stopProbe = c.channel.probe(c.rank)
	}
	c.send(message{kind: heartbeat})
}

// silenceLimit returns the beats of silence that prove the peer unreachable for the whole timeout. It may have been
// reachable, unknown to this rank, for the beats before a probe at the start and while the network recovered at the end.
func (c *conn) silenceLimit() int {
	limit := beatsPerTimeout + probeAfter
	if _, ok := c.socket.(*net.TCPConn); ok {
		limit += int(auth.RecoveryTime / c.channel.beat())
	}
	return limit
}

// probe dials the rank in the background until it answers. A failure says nothing: a rank that
// refuses may have closed in good order, with its goodbye still on the way.
func (ch *Channel) probe(rank int) context.CancelFunc {
	ctx, cancel := context.WithCancel(ch.peer(rank).ctx)
	ch.tasks.Go(func() {
		if socket, err := ch.dial(ctx, rank, forProbe, true, auth.UntilCancelled); err == nil {
			_ = socket.Close()
			ch.heardFrom(rank)
		}
	})
	return cancel
}

func (ch *Channel) heardFrom(rank int) {
	for _, c := range ch.allConns() {
		if c.rank == rank {
			c.heard.Store(true)
		}
	}
}
