//go:build cgo

package verbs

// A header is the immediate value of a message: a few flags, and the credits that it grants.
type header uint32

const (
	headerAsk    header = 1 << 31 // the sender runs low, and wants an answer once this message is consumed
	headerAnswer header = 1 << 30
	headerEnd    header = 1 << 29 // the sender has closed
	headerGrant  header = 1<<16 - 1
)

// A credit is the right to fill one receive buffer.
const (
	minWindow = 2
	maxWindow = 48

	// Messages without data need no credit. Only one answer can be on its way, and one end.
	controlBuffers = 2
)

// credits is the flow control of one end of a stream. Every credit is backed by a posted buffer,
// so a message always finds one, however long other readers of the shared queue have paused.
//
// Credits return on any message that goes the other way. A message is sent for their sake alone
// only in answer to a sender that asked, and a sender asks again only after that answer.
type credits struct {
	have  int  // messages that this end may send
	peak  int  // what have was after the latest grant
	asked bool // and not yet answered

	window int  // buffers that are set aside for the peer's data
	due    int  // of those, the posted ones that the peer does not know of
	owed   bool // an answer
}

// A bufferPool has buffers for the streams that are busy.
type bufferPool interface {
	borrow(most int) int
	// reclaim takes one buffer back, if others are short of them.
	reclaim() bool
}

// dialerCredits opens with an answer, which tells the other end that this one can receive.
func dialerCredits() credits {
	return credits{have: minWindow, peak: minWindow, window: minWindow, due: minWindow, owed: true}
}

func answererCredits() credits { return credits{asked: true, window: minWindow} }

// spend uses a credit, and returns the header for the data that it pays for.
func (c *credits) spend() header {
	h := c.grant()
	c.have--
	if !c.asked && c.have <= c.peak/2 {
		c.asked = true
		h |= headerAsk
	}
	return h
}

// grant returns the header that settles what the peer is due.
func (c *credits) grant() header {
	h := header(c.due)
	if c.owed {
		h |= headerAnswer
	}
	c.due, c.owed = 0, false
	return h
}

// arrived notes a message's header as soon as it comes in.
func (c *credits) arrived(h header) {
	if n := int(h & headerGrant); n > 0 {
		c.have += n
		c.peak = c.have
	}
	if h&headerAnswer != 0 {
		c.asked = false
	}
}

// consumed notes that a data message's buffer is posted again.
// The window doubles for a sender that asks, and shrinks for one that does not while others want more.
func (c *credits) consumed(h header, spare bufferPool) {
	switch {
	case h&headerAsk != 0:
		more := spare.borrow(min(c.window, maxWindow-c.window))
		c.window += more
		c.due += 1 + more
		c.owed = true
	case c.window > minWindow && spare.reclaim():
		c.window--
	default:
		c.due++
	}
}
