package ofi

import (
	"errors"

	"github.com/farside/farside/internal/transport/ofi/fi"
)

const (
	// window is how many payloads a sender may have that its reader has not consumed. It divides 1<<32.
	window     = 64
	maxPayload = slotSize - headerSize
	// maxInject bounds what is injected. Beyond it, a provider's own copy costs more than a completion.
	maxInject = 512
)

var errOverrun = errors.New("the peer sent a message outside the window, or acknowledged one that was not sent")

// A stream is both directions of a connection's bytes. Its counts are of payloads.
type stream struct {
	sent, peerReceived, peerConsumed uint32
	full                             bool           // Send stopped at the end of the window
	outbox                           [window][]byte // by sequence number, until the peer has received them
	resendNext, resendLeft           uint32

	received, consumed uint32
	announced          uint32         // consumed, as the peer was last told
	inbox              [window][]byte // by sequence number; nil where nothing has arrived
	unread             int            // where the first payload's unread bytes start

	owed, owedProbe bool // a header is due, and had no slot
}

// Send implements [transport.Conn].
func (c *conn) Send(head, body []byte) (taken int, err error) {
	d, t := c.driver, &c.stream
	d.mu.Lock()
	defer d.unlock()
	if err := c.usable(); err != nil {
		return 0, err
	}
	for len(head)+len(body) > 0 {
		if t.full = t.sent-t.peerConsumed >= window; t.full {
			break
		}
		s := d.take(c)
		if s == nil {
			break
		}
		payload := s.buffer[headerSize:]
		fromHead := copy(payload, head)
		fromBody := copy(payload[fromHead:], body)
		head, body, taken = head[fromHead:], body[fromBody:], taken+fromHead+fromBody
		t.outbox[t.sent%window] = d.payloads.copyOf(payload[:fromHead+fromBody])
		c.stageMessage(s, t.sent, fromHead+fromBody, len(head)+len(body) == 0 && d.payloads.scarce())
		t.sent++
	}
	c.post()
	d.hurry()
	return taken, c.err
}

// resend goes on with the payloads that the peer was found to lack, as far as there are slots.
func (c *conn) resend() {
	t := &c.stream
	if t.resendLeft == 0 || c.usable() != nil {
		return
	}
	for ; t.resendLeft > 0; t.resendNext, t.resendLeft = t.resendNext+1, t.resendLeft-1 {
		if after(t.peerReceived, t.resendNext) {
			continue
		}
		s := c.driver.take(c)
		if s == nil {
			break
		}
		c.stageMessage(s, t.resendNext, copy(s.buffer[headerSize:], t.outbox[t.resendNext%window]), t.resendLeft == 1)
		s.request.Kind = fi.Send // so that another failure is heard of at once
	}
	c.post()
}

// acknowledge lets go of the payloads that the peer has.
func (c *conn) acknowledge(received uint32) {
	for t := &c.stream; after(received, t.peerReceived); t.peerReceived++ {
		c.driver.payloads.recycle(&t.outbox[t.peerReceived%window])
		c.liveness.moved, c.liveness.acknowledged = true, true
	}
}

// stageMessage puts a header before the n bytes of payload in a slot.
func (c *conn) stageMessage(s *slot, sequence uint32, n int, probe bool) {
	t := &c.stream
	h := header{token: c.peerToken, sequence: sequence, received: t.received, consumed: t.consumed, probe: probe || t.owedProbe}
	h.encode(s.buffer)
	t.announced, t.owed, t.owedProbe = t.consumed, false, false
	kind := fi.Send
	if d := c.driver; d.agent && headerSize+n <= min(maxInject, d.info.MaxInject) { // pushLater needs a completion to know when to stop
		kind = fi.Inject
	}
	s.control = n == 0
	c.stage(s, kind, headerSize+n)
}

// sendControl sends a header alone, now or as soon as there is a slot.
func (c *conn) sendControl(probe bool) {
	if c.usable() != nil {
		return
	}
	c.stream.owed, c.stream.owedProbe = true, c.stream.owedProbe || probe
	if s := c.driver.take(c); s != nil {
		c.stageMessage(s, c.stream.sent, 0, probe)
		c.post()
	}
}

// receive files a message that has arrived. One without a connection's token is a stranger's, or is late.
func (d *driver) receive(message []byte) {
	h, payload, ok := decodeHeader(message)
	c := d.conns[h.token]
	if !ok || c == nil || c.err != nil {
		return
	}
	t := &c.stream
	place := &t.inbox[h.sequence%window]
	fresh := len(payload) > 0 && !after(t.received, h.sequence) // or else it was sent again
	if after(h.received, t.sent) || after(h.consumed, h.received) || fresh && h.sequence-t.consumed >= window {
		c.fail(errOverrun)
		return
	}
	c.heard = true
	c.acknowledge(h.received)
	if after(h.consumed, t.peerConsumed) {
		if t.peerConsumed = h.consumed; t.full {
			t.full = false
			c.raise()
		}
	}
	if fresh && *place == nil {
		*place = d.payloads.copyOf(payload)
		for t.received-t.consumed < window && t.inbox[t.received%window] != nil {
			t.received++
			c.raise()
		}
	}
	if h.probe {
		c.sendControl(false)
	}
}

// Peek implements [transport.Conn]. What arrived before a failure is delivered before it.
func (c *conn) Peek() ([]byte, error) {
	t := &c.stream
	c.driver.mu.Lock()
	defer c.driver.unlock()
	if c.closed || t.consumed == t.received {
		return nil, c.usable()
	}
	return t.inbox[t.consumed%window][t.unread:], nil
}

// Consume implements [transport.Conn].
func (c *conn) Consume(n int) {
	d, t := c.driver, &c.stream
	d.mu.Lock()
	defer d.unlock()
	first := &t.inbox[t.consumed%window]
	if t.unread += n; *first == nil || t.unread < len(*first) {
		return
	}
	d.payloads.recycle(first)
	t.unread = 0
	if t.consumed++; t.consumed-t.announced >= window/2 {
		c.sendControl(false)
		d.hurry()
	}
}

func (t *stream) discard(to *payloadPool) {
	for i := range window {
		to.recycle(&t.inbox[i])
		to.recycle(&t.outbox[i])
	}
}
