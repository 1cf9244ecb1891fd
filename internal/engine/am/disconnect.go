package am

import (
	"github.com/farside/farside/internal/engine/am/wire"
)

// A connection that has a socket is closed when either rank is short of sockets. Its endpoint lives on, and its users notice nothing.
//
//  1. If it is the target that is short, it says so in a reply that nothing asked for.
//  2. The origin queues a Disconnect behind all that it has. Later requests are queued too, but not sent.
//  3. The target answers it as it would a flush, and expects the end of the stream.
//  4. That answer proves that every earlier request has been executed and answered. The origin closes the connection,
//     and dials another as soon as it has something to send. So nothing is lost, and nothing overtakes.
//
// Each connection carries at least what was queued when it was made, so a rank makes progress however few it may have.
type disconnect struct {
	release func() // takes the connection out of the budget; nil if it has no socket
	used    bool   // since the budget last looked
	dormant bool   // there is no connection, and none is being made

	// During steps 2 and 3, the values of Endpoint.sent and Endpoint.answered that end them. Otherwise 0.
	lastSent, lastAnswer uint64
}

// closeIfIdle is a [sockets.Closer].
func (e *Endpoint) closeIfIdle(insist bool) bool {
	e.lockToPoll()
	defer e.unlockAfterPoll()
	if used := e.socket.used; e.conn == nil || used && !insist {
		e.socket.used = false
		return false
	}
	e.startDisconnect()
	e.send()
	return true
}

// startDisconnect is step 2.
func (e *Endpoint) startDisconnect() {
	if e.socket.lastAnswer != 0 {
		return
	}
	e.begin(&wire.Header{Op: wire.Disconnect, Flags: wire.Answer})
	e.expect()
	e.out.seal(0, nil, nil)
	e.lastAt, e.sentMessage = -1, false
	e.socket.lastSent, e.socket.lastAnswer = e.sent.Load()+uint64(e.out.descriptors.Len()), e.asked
}

// finishDisconnect is step 4.
func (e *Endpoint) finishDisconnect() {
	e.disconnect()
	if e.socket.dormant = true; !e.out.empty() {
		e.reconnect()
	}
}

// reconnect dials if the endpoint is dormant. A job that refuses the goroutine has ended, which has failed the endpoint.
func (e *Endpoint) reconnect() {
	if e.socket.dormant && e.err == nil {
		e.socket.dormant = false
		e.layer.job.Go(e.dial)
	}
}

// closeIfIdle is a [sockets.Closer], and step 1.
func (r *responder) closeIfIdle(insist bool) bool {
	loop := r.layer.loop
	defer loop.Connected() // for whatever Ready has executed, or left to send
	loop.Lock()
	defer loop.Unlock()
	if used := r.used; r.conn == nil || used && !insist {
		r.used = false
		return false
	}
	if !r.disconnecting {
		r.out.batch = wire.Reply{Status: wire.Crowded}.Append(r.out.batch)
		r.Ready()
	}
	return true
}
