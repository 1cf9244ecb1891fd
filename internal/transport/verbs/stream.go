//go:build cgo

package verbs

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/farside/farside/internal/transport/verbs/ibv"
)

var errOverrun = errors.New("the peer sent more than it had credit for")

// A message is a receive buffer that holds bytes of the stream.
type message struct {
	buffer int
	unread []byte
	header header
}

// An inbox is a ring of the messages that wait to be consumed. The window bounds them.
type inbox struct {
	messages     [maxWindow]message
	first, count int
}

func (b *inbox) empty() bool     { return b.count == 0 }
func (b *inbox) front() *message { return &b.messages[b.first] }

func (b *inbox) push(m message) {
	b.messages[(b.first+b.count)%maxWindow] = m
	b.count++
}

func (b *inbox) pop() message {
	m := *b.front()
	b.first, b.count = (b.first+1)%maxWindow, b.count-1
	return m
}

// Send implements [transport.Conn].
func (c *conn) Send(head, body []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, errClosed
	}
	taken := 0
	for len(head)+len(body) > 0 && c.credits.have > 0 {
		r, data := c.stage(ibv.Send, min(len(head)+len(body), bufferSize), entry{})
		if r == nil {
			break
		}
		n := copy(data, head)
		head, body = head[n:], body[copy(data[n:], body):]
		r.Immediate = uint32(c.credits.spend())
		taken += len(data)
	}
	c.post()
	return taken, c.err
}

// Peek implements [transport.Conn]. What arrived before a failure is delivered before it.
func (c *conn) Peek() ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return nil, errClosed
	case c.inbox.empty():
		return nil, c.err
	}
	return c.inbox.front().unread, nil
}

// Consume implements [transport.Conn].
func (c *conn) Consume(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inbox.empty() {
		return
	}
	m := c.inbox.front()
	if m.unread = m.unread[n:]; len(m.unread) > 0 {
		return
	}
	done := c.inbox.pop()
	c.recycle(done.buffer)
	c.credits.consumed(done.header, &c.group.spare)
	c.sendControl()
}

func (c *conn) recycle(buffer int) {
	if err := c.group.offer(buffer); err != nil {
		c.fail(err)
	}
}

// receive files a message that has arrived.
func (c *conn) receive(wc *ibv.Completion) {
	buffer, h := int(wc.ID&^receiveID), header(wc.Immediate)
	switch {
	case wc.Status != ibv.Success:
		c.recycle(buffer)
		return
	case wc.Length == 0 || c.closed:
		c.recycle(buffer)
	case c.inbox.count+c.credits.due >= c.credits.window:
		c.recycle(buffer)
		c.fail(errOverrun)
	default:
		c.inbox.push(message{buffer, c.group.buffers.buffer(buffer)[:wc.Length], h})
	}
	c.credits.arrived(h)
	if h&headerEnd != 0 {
		c.endSeen = time.Now()
		if c.err == nil {
			c.err = c.driver.blame(c.rank, fmt.Errorf("the peer has closed: %w", io.EOF))
		}
	}
}

// sendControl sends the message without data that is due, if any: the end, or an answer.
func (c *conn) sendControl() {
	if c.endSent || !c.closed && !c.credits.owed || !c.room() {
		return
	}
	r := c.queue.add(ibv.Send, 0, entry{})
	if c.closed {
		r.Immediate = uint32(headerEnd)
		c.endSent, c.queue.awaited = true, true
	} else {
		r.Immediate = uint32(c.credits.grant())
	}
	c.post()
}
