package shm

import (
	"io"

	"go.uber.org/atomic"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// headerSize is the page that holds the two sides, in front of the two rings.
const headerSize = 4096

type conn struct {
	driver   *Driver
	doorbell int // a socket to the peer
	memory   *segment.Segment
	handler  transport.Handler

	mine, theirs *side
	in, out      ring

	// The engine serialises the users of these.
	written  uint64
	limit    uint64 // written may go this far without a look at theirs.consumed
	unread   []byte
	nextRead uint64

	// Poll reads these while the connection is in use.
	blockedAt atomic.Uint64 // 1 + theirs.consumed when Send ran out of room, else 0
	held      atomic.Bool   // the reader left bytes unread, and will be back for them
	hungUp    atomic.Bool
	closed    atomic.Bool
}

func newConn(d *Driver, doorbell int, memory *segment.Segment, dialed bool) *conn {
	mem := memory.Bytes()
	sides, rings := apply.Slice[side](mem[:headerSize]), mem[headerSize:]
	c := &conn{
		driver: d, doorbell: doorbell, memory: memory,
		mine: &sides[0], theirs: &sides[1],
		in: newRing(rings[:len(rings)/2]), out: newRing(rings[len(rings)/2:]),
	}
	if dialed {
		c.mine, c.theirs, c.in, c.out = c.theirs, c.mine, c.out, c.in
	}
	return c
}

func (c *conn) Watch(h transport.Handler) {
	c.handler = h
	c.driver.add(c)
}

func (c *conn) Send(head, body []byte) (int, error) {
	total := 0
	for len(head)+len(body) > 0 && (c.written < c.limit || c.findRoom()) {
		n := int(c.out.write(c.written, c.limit-c.written, head, body))
		c.written += recordSize(uint64(n))
		total += n
		fromHead := min(n, len(head))
		head, body = head[fromHead:], body[n-fromHead:]
		if c.theirs.asleep.Load() != 0 {
			c.ring()
		}
	}
	if len(head)+len(body) > 0 && c.hungUp.Load() {
		return total, io.ErrClosedPipe
	}
	return total, nil
}

// Prime implements [transport.Primer]. The line that the peer polls makes its way here meanwhile.
func (c *conn) Prime() { sys.Claim(&c.out.mem[c.written&c.out.mask]) }

func (c *conn) findRoom() bool {
	consumed := c.theirs.consumed.Load()
	c.limit = min(consumed, c.written)&^(line-1) + uint64(len(c.out.mem)) - line
	if c.written < c.limit {
		return true
	}
	c.blockedAt.Store(consumed + 1)
	c.mine.wantsRoom.Store(1)
	if c.theirs.consumed.Load() != consumed {
		return c.findRoom()
	}
	return false
}

func (c *conn) Peek() ([]byte, error) {
	if len(c.unread) > 0 {
		return c.unread, nil
	}
	position := c.mine.consumed.Load()
	record, err := c.in.read(position)
	if len(record) == 0 && err == nil {
		if c.hungUp.Load() {
			return nil, io.EOF
		}
		if c.held.Load() {
			c.held.Store(false)
		}
	}
	c.unread, c.nextRead = record, position+recordSize(uint64(len(record)))
	return record, err
}

func (c *conn) Consume(n int) {
	if c.unread = c.unread[n:]; len(c.unread) > 0 || n == 0 {
		return
	}
	c.mine.consumed.Store(c.nextRead)
	if c.theirs.wantsRoom.Load() != 0 && c.theirs.asleep.Load() != 0 {
		c.ring()
	}
}

func (c *conn) ring() {
	if c.theirs.asleep.Swap(0) != 0 {
		// A full socket has rung already, and a broken one is noticed by Arm.
		_ = unix.Sendto(c.doorbell, []byte{1}, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, nil)
	}
}

// due reports whether the handler has something to do. A reader pauses only while it cannot send,
// so unread records are no reason to call it then.
func (c *conn) due() bool {
	if blockedAt := c.blockedAt.Load(); blockedAt != 0 {
		if c.theirs.consumed.Load()+1 != blockedAt {
			return true
		}
		if c.held.Load() {
			return c.hungUp.Load()
		}
	}
	return c.in.length(c.mine.consumed.Load()) != 0 || c.hungUp.Load()
}

func (c *conn) serve() {
	if c.blockedAt.Load() != 0 {
		c.mine.wantsRoom.Store(0)
		c.blockedAt.Store(0) // the handler sends again, and so sets both again if need be
	}
	before := c.mine.consumed.Load()
	waiting := c.in.length(before) != 0
	c.handler.Ready()
	if held := waiting && c.mine.consumed.Load() == before; held != c.held.Load() {
		c.held.Store(held)
	}
}

// Close leaves the unmapping to the poller, which may be looking at the rings.
func (c *conn) Close() { c.closed.Store(true) }

func (c *conn) release() {
	_ = unix.EpollCtl(c.driver.epoll, unix.EPOLL_CTL_DEL, c.doorbell, nil)
	_ = unix.Close(c.doorbell)
	_ = c.memory.Close()
}
