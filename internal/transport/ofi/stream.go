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
	// maxSpare bounds the payload buffers that a driver keeps for reuse.
	maxSpare = 2 * window
)

var errOverrun = errors.New("the peer sent a message outside the window, or acknowledged one that was not sent")

// A stream is both directions of a connection's bytes. Its counts are of payloads.
type stream struct {
	sent, peerReceived, peerConsumed uint32
	full                             bool // Send stopped at the end of the window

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
		c.stageMessage(s, fromHead+fromBody, false)
		t.sent++
	}
	c.post()
	d.hurry()
	return taken, c.err
}

// stageMessage puts a header before the n bytes of payload in a slot.
func (c *conn) stageMessage(s *slot, n int, probe bool) {
	t := &c.stream
	h := header{token: c.peerToken, sequence: t.sent, received: t.received, consumed: t.consumed, probe: probe || t.owedProbe}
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
		c.stageMessage(s, 0, probe)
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
	if after(h.received, t.sent) || after(h.consumed, h.received) || len(payload) > 0 && (h.sequence-t.consumed >= window || *place != nil) {
		c.fail(errOverrun)
		return
	}
	c.heard = true
	if after(h.received, t.peerReceived) {
		t.peerReceived, c.liveness.moved = h.received, true
	}
	if after(h.consumed, t.peerConsumed) {
		if t.peerConsumed = h.consumed; t.full {
			t.full = false
			c.raise()
		}
	}
	if len(payload) > 0 {
		*place = append(d.sparePayload(), payload...)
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
	d.recyclePayload(first)
	t.unread = 0
	if t.consumed++; t.consumed-t.announced >= window/2 {
		c.sendControl(false)
		d.hurry()
	}
}

func (t *stream) discard(d *driver) {
	for i := range t.inbox {
		d.recyclePayload(&t.inbox[i])
	}
}

func (d *driver) sparePayload() []byte {
	n := len(d.payloads)
	if n == 0 {
		return make([]byte, 0, maxPayload)
	}
	spare := d.payloads[n-1]
	d.payloads = d.payloads[:n-1]
	return spare
}

func (d *driver) recyclePayload(payload *[]byte) {
	if *payload != nil && len(d.payloads) < maxSpare {
		d.payloads = append(d.payloads, (*payload)[:0])
	}
	*payload = nil
}
