//go:build cgo

package verbs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/farside/farside/internal/transport/verbs/ibv"
)

// window is how many messages a connection may have sent that its reader has not consumed.
// Credits return on any message that goes the other way, and by themselves once half of them are due.
const window = 32

// A header is the immediate value of a message: its kind, the receiver's number for its connection, and the credits that it grants.
type header uint32

const (
	headerData  header = iota << 30 // or only credits, if it is empty
	headerEnd                       // the connection has closed
	headerHello                     // the sender's queue pair is connected
	headerBye                       // the sender's driver has closed

	headerKind  header = 3 << 30
	headerGrant header = 1<<grantBits - 1

	grantBits = 6
	maxConns  = 1 << (30 - grantBits)
)

func (h header) conn() int { return int(h &^ headerKind >> grantBits) }

var errOverrun = errors.New("the peer sent more than it had credit for")

// A message holds bytes of the stream.
type message struct {
	buffer int // of the receive pool's, or noBuffer for a copy
	unread []byte
}

const noBuffer = -1

// grant returns the header that settles what the peer is due.
func (c *conn) grant() header {
	h := header(c.peerNumber)<<grantBits | header(c.due)
	c.due = 0
	return h
}

// Send implements [transport.Conn].
func (c *conn) Send(head, body []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := 0
	for len(head)+len(body) > 0 && c.credits > 0 {
		r, data := c.stage(ibv.Send, min(len(head)+len(body), bufferSize), entry{conn: c})
		if r == nil {
			break
		}
		n := copy(data, head)
		head, body = head[n:], body[copy(data[n:], body):]
		r.Immediate = uint32(c.grant())
		c.credits--
		taken += len(data)
	}
	c.post()
	return taken, c.failure()
}

// Peek implements [transport.Conn]. What arrived before a failure is delivered before it.
func (c *conn) Peek() ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inbox.Len() == 0 {
		return nil, c.failure()
	}
	return c.inbox.At(0).unread, nil
}

// Consume implements [transport.Conn].
func (c *conn) Consume(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inbox.Len() == 0 {
		return
	}
	m := c.inbox.At(0)
	if m.unread = m.unread[n:]; len(m.unread) > 0 {
		return
	}
	c.dropMessage()
	if c.due++; c.due >= window/2 {
		c.queueControl()
		c.want()
	}
}

func (c *conn) dropMessage() {
	if m := c.inbox.Pop(); m.buffer != noBuffer {
		c.driver.receives.held.Dec()
		c.recycle(m.buffer)
	}
}

func (l *link) recycle(buffer int) {
	if err := l.driver.receives.post(buffer); err != nil {
		l.fail(err)
	}
}

// receive takes a message that has arrived. Any message shows that the peer's queue pair is connected.
func (l *link) receive(wc *ibv.Completion) {
	buffer, h := int(wc.ID&^receiveID), header(wc.Immediate)
	l.received++
	l.lastUse = l.driver.budget.clock.Load()
	if l.state == accepted {
		l.goUp(!l.proven)
	}
	switch kind := h & headerKind; {
	case kind == headerBye:
		l.hearBye()
	case kind == headerHello || h.conn() >= len(l.conns) || l.conns[h.conn()] == nil:
	case l.conns[h.conn()].file(h, buffer, int(wc.Length)):
		return
	}
	l.recycle(buffer)
}

// file hands a connection its message, and reports whether it keeps the buffer.
func (c *conn) file(h header, buffer, length int) (kept bool) {
	pool := &c.driver.receives
	c.driver.ready.add(c)
	c.credits += int(h & headerGrant)
	switch {
	case h&headerKind == headerEnd:
		c.ended = c.driver.blame(c.rank, fmt.Errorf("the peer has closed: %w", io.EOF))
	case length == 0:
	case c.inbox.Len()+c.due >= window:
		c.fail(errOverrun)
	case pool.hold():
		c.inbox.Push(message{buffer, pool.buffer(buffer)[:length]})
		return true
	default:
		c.inbox.Push(message{noBuffer, bytes.Clone(pool.buffer(buffer)[:length])})
	}
	return false
}

// queueControl sends the connection's credits or its end, as soon as there is room.
func (c *conn) queueControl() {
	if !c.controlDue {
		c.controlDue, c.controls = true, append(c.controls, c)
	}
	c.sendControls()
}

// sendControls sends the messages without data that are due. They need no credit.
func (l *link) sendControls() {
	before := l.queue.next
	send := func(h header, awaited bool) {
		l.add(ibv.Send, 0, entry{}).Immediate = uint32(h)
		l.queue.awaited = l.queue.awaited || awaited
	}
	if l.helloDue && l.room() {
		l.helloDue = false
		send(headerHello, true)
	}
	for len(l.controls) > 0 && l.room() {
		c := l.controls[0]
		c.controlDue, l.controls = false, slices.Delete(l.controls, 0, 1)
		if c.closed {
			send(headerEnd|c.grant(), true)
		} else if c.due > 0 {
			send(c.grant(), false)
		}
	}
	if l.byeDue && l.posts() && l.queue.free() > reservedEntries {
		l.byeDue = false
		send(headerBye, true)
	}
	if l.queue.next != before {
		l.post()
	}
}
