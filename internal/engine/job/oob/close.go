package oob

import (
	"time"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/sys"
)

// Drop gives a rank up for good: its connections end, and so do the calls that are being made to it.
// The notice goes on every connection, those that are made later included.
func (ch *Channel) Drop(rank int, cause error, topic Topic, payload []byte) {
	loss := message{notice, topic, payload}
	ch.mu.Lock()
	ch.losses = append(ch.losses, loss)
	ch.mu.Unlock()
	ch.peer(rank).cancel(cause)
	for _, c := range ch.allConns() {
		if c.send(loss); c.rank == rank {
			c.end(cause)
		}
	}
}

// SayGoodbye ends every connection in a way that peers do not take for a failure. It waits for the dials that are
// past their commit too: the callee counts such a connection as made, and would take its silent end for a death.
func (ch *Channel) SayGoodbye() {
	for _, over := range ch.endAll(message{kind: goodbye}) {
		<-over
	}
}

// Announce sends a last notice on every connection, and to whoever calls before Close.
// Calls stay pending until GiveUp, so that the caller can first record why they end.
func (ch *Channel) Announce(topic Topic, payload []byte) {
	news := message{notice, topic, payload}
	ch.mu.Lock()
	if !ch.closing {
		ch.last = news
	}
	ch.mu.Unlock()
	for _, c := range ch.allConns() {
		c.send(news)
	}
}

// GiveUp ends every connection, and with that every call. It does not wait, even for a goodbye that is on its way.
func (ch *Channel) GiveUp() {
	ch.endAll(message{})
	ch.cancel()
}

// endAll sends the last message and closes every connection. It returns the dials that are under way.
func (ch *Channel) endAll(last message) (dials []chan struct{}) {
	givingUp := last.kind == none
	ch.mu.Lock()
	if ch.closing = true; ch.last.kind == none {
		ch.last = last
	}
	last = ch.last
	for _, p := range ch.peers {
		if p.dialing != nil {
			dials = append(dials, p.dialing)
		}
	}
	ch.mu.Unlock()
	conns := ch.allConns()
	for _, c := range conns {
		c.send(last)
	}
	for _, c := range conns {
		if givingUp {
			c.end(ErrClosed)
		} else {
			c.leave(last)
		}
	}
	ch.stopDials() // only now, since probes keep a goodbye's connection from counting as silent
	return dials
}

// leave closes a connection on which the last message has been sent. For a goodbye it first waits until that has
// arrived. Were the socket closed during an outage, the peer's next heartbeat would reset it, and the goodbye be lost.
func (c *conn) leave(last message) {
	defer c.end(ErrClosed)
	ch := c.channel
	var waited time.Duration
	for pause := 50 * time.Microsecond; last.kind == goodbye && c.undelivered(); pause = min(2*pause, 10*time.Millisecond) {
		if waited += pause; ch.Timeout > 0 && waited > auth.LongestStall(ch.Timeout) {
			return
		}
		select {
		case <-time.After(pause):
		case <-c.done:
			return
		case <-ch.ctx.Done():
			return
		}
	}
}

func (c *conn) undelivered() bool {
	c.sending.Lock()
	queued := c.draining
	c.sending.Unlock()
	return queued || sys.Unacknowledged(c.socket)
}

// Close gives up what is left, stops listening and waits for the channel's goroutines.
func (ch *Channel) Close() {
	ch.GiveUp()
	ch.StopListening()
	ch.server.Wait()
	ch.tasks.Wait()
}
