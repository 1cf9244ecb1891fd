package oob

import (
	"errors"
	"slices"

	"go.uber.org/atomic"
)

// Two ranks that are both well close a connection when either is short of sockets, or when they have a second.
//
//  1. One says "parting", and from then on sends no notice or request. It still answers.
//  2. Each answers the other's "parting" with "parted", and says its own if it has not.
//  3. An end that has sent both sends nothing more. One that has received both knows that nothing more will come,
//     and that the peer's handler has had all that it sent. It closes once its own last bytes have arrived.
//
// Whoever has more to send waits for step 3 and then uses another connection, so order is kept.
//
// News of a failure cannot wait, and a connection past step 2 drops it. So one that the news depends on never parts:
// both ends hold it, and a second one goes only when both ends have the first.
type parting struct {
	begun atomic.Bool   // set under conn.sending
	over  chan struct{} // closed at step 3

	heardParting, heardParted bool // the reader's own
}

var errParted = errors.New("the connection was closed by agreement")

// part is step 1.
func (c *conn) part() {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.partLocked()
}

func (c *conn) partLocked() {
	if !c.parting.begun.Swap(true) {
		_ = c.sendLocked(message{kind: partingNow}, -1) // it has no descriptor
	}
}

// hearParting takes either message of the peer's, and returns errParted after both.
func (c *conn) hearParting(k kind) error {
	p := &c.parting
	if k == partingNow {
		c.sending.Lock()
		c.partLocked()
		_ = c.sendLocked(message{kind: parted}, -1)
		c.sendClosed = true
		c.sending.Unlock()
	}
	p.heardParting, p.heardParted = p.heardParting || k == partingNow, p.heardParted || k == parted
	if p.heardParting && p.heardParted {
		return errParted
	}
	return nil
}

func (c *conn) mute() bool {
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.sendClosed
}

// finishParting is step 3.
func (c *conn) finishParting() {
	ch, p := c.channel, c.channel.peer(c.rank)
	ch.mu.Lock()
	p.conns = slices.DeleteFunc(p.conns, func(other *conn) bool { return other == c })
	missed := p.holds > 0 && len(p.conns) == 0 && !ch.closing
	ch.mu.Unlock()
	close(c.parting.over)
	if missed {
		ch.Handler.Parted(c.rank)
	}
	c.leave(message{kind: goodbye})
	c.stopSending()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	delete(ch.conns, c)
}

// Hold changes the number of reasons to stay connected to a rank. It does not connect, and the peer may still part.
func (ch *Channel) Hold(rank, delta int) {
	p := ch.peer(rank)
	ch.mu.Lock()
	defer ch.mu.Unlock()
	p.holds += delta
}

// closeIfIdle is a [sockets.Closer].
func (c *conn) closeIfIdle(insist bool) bool {
	ch, p := c.channel, c.channel.peer(c.rank)
	ch.mu.Lock()
	held := p.holds > 0
	ch.mu.Unlock()
	if held || c.used.Swap(false) && !insist {
		return false
	}
	c.part()
	return true
}

// spare returns the connections to give up and to keep if the ranks have dialled each other at once, or nil.
// Both give up the one that the higher rank dialled. The caller has Channel.mu.
func (p *peer) spare() (spare, kept *conn) {
	byHigher := slices.IndexFunc(p.conns, func(c *conn) bool { return c.byHigher && !c.parting.begun.Load() })
	byLower := slices.IndexFunc(p.conns, func(c *conn) bool { return !c.byHigher && !c.parting.begun.Load() })
	if byHigher < 0 || byLower < 0 {
		return nil, nil
	}
	return p.conns[byHigher], p.conns[byLower]
}

// giveWay parts once the peer has answered on the other connection. Until then the peer may have only this one,
// and would be left with none on which to announce a failure.
func (c *conn) giveWay(kept *conn) {
	if kept.sending.Lock(); kept.parting.begun.Load() {
		kept.sending.Unlock()
	} else if _, err := kept.call(ping, nil); err == nil {
		c.part()
	}
}
