package oob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"go.uber.org/atomic"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/sys"
)

// conn is one control connection.
type conn struct {
	channel  *Channel
	rank     int
	socket   net.Conn
	done     chan struct{} // closed when cause is set
	byHigher bool          // the higher of the two ranks dialled it
	parting  parting

	heard atomic.Bool // set by the reader and by probes, and cleared at each beat
	used  atomic.Bool // for more than heartbeats, since the budget last looked

	// The heartbeat goroutine's own.
	silentBeats int
	stopProbe   context.CancelFunc // nil unless this silence has started a probe

	sending    sync.Mutex // also held from joining callers to sending the request, to keep both in one order
	queue      fifo.Queue[queued]
	draining   bool // a goroutine is writing the queue, and nobody else may write
	sendClosed bool
	drainer    sync.WaitGroup

	mu      sync.Mutex
	callers fifo.Queue[chan outcome]
	cause   error // why it has ended; set once
}

type outcome struct {
	Reply
	err error
}

func newConn(ch *Channel, rank int, socket net.Conn) *conn {
	c := &conn{channel: ch, rank: rank, socket: socket, done: make(chan struct{}), parting: parting{over: make(chan struct{})}}
	c.used.Store(true)
	return c
}

// call sends a request. The caller holds c.sending, which it releases.
func (c *conn) call(topic Topic, payload []byte) (Reply, error) {
	answered := make(chan outcome, 1)
	c.mu.Lock()
	cause := c.cause
	if cause == nil {
		c.callers.Push(answered)
	}
	c.mu.Unlock()
	if cause != nil {
		c.sending.Unlock()
		return Reply{}, cause
	}
	_ = c.sendLocked(message{request, topic, payload}, -1) // it has no descriptor
	c.sending.Unlock()
	o := <-answered
	return o.Reply, o.err
}

// end makes the reader stop with this cause, unless the connection has one already.
func (c *conn) end(cause error) {
	c.mu.Lock()
	if c.cause == nil {
		c.cause = cause
		close(c.done)
	}
	c.mu.Unlock()
	_ = c.socket.Close()
}

// serve reads until the connection ends. The handler hears of the end before the callers that wait for replies do.
func (c *conn) serve() {
	var err error
	for err == nil {
		err = c.receive()
	}
	if errors.Is(err, errParted) {
		c.finishParting()
	} else {
		c.breakOff(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.callers.Len() > 0 {
		c.callers.Pop() <- outcome{err: c.cause}
	}
}

func (c *conn) breakOff(err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) {
		err = errors.New("it exited without closing")
	}
	c.end(err)
	c.stopSending()
	c.channel.ended(c, c.cause)
}

func (c *conn) receive() error {
	header, fd, err := c.readHeader()
	if err != nil {
		return err
	}
	m := decodeHeader(header)
	if _, err = io.ReadFull(c.socket, m.payload); err != nil || m.kind != reply {
		closeFD(fd)
	}
	if err != nil {
		return err
	}
	c.heard.Store(true)
	switch m.kind {
	case notice:
		c.used.Store(true)
		c.channel.Handler.Notice(c.rank, m.topic, m.payload)
	case request:
		c.used.Store(true)
		c.answer(m)
	case reply:
		return c.deliver(outcome{Reply: Reply{m.payload, fd}})
	case refusal:
		return c.deliver(outcome{err: RefusalError(m.payload)})
	case heartbeat:
		c.send(message{kind: heartbeatEcho})
	case heartbeatEcho:
	case partingNow, parted:
		return c.hearParting(m.kind)
	case goodbye:
		return ErrDeparted
	default:
		return fmt.Errorf("it sent a message of unknown kind %d", m.kind)
	}
	return nil
}

func (c *conn) readHeader() (header [headerSize]byte, fd int, err error) {
	fd, n := -1, 0
	if local, ok := c.socket.(LocalConn); ok {
		control := make([]byte, unix.CmsgSpace(4))
		var controlLen, flags int
		if n, controlLen, flags, _, err = local.ReadMsgUnix(header[:], control); err != nil {
			return header, -1, err
		}
		if fd, err = sys.ParseFD(control[:controlLen], flags); err != nil {
			c.channel.Handler.Failed(fmt.Errorf("receiving memory from rank %d: %w", c.rank, err))
			return header, -1, err
		}
	}
	if _, err = io.ReadFull(c.socket, header[n:]); err != nil {
		closeFD(fd)
	}
	return header, fd, err
}

func (c *conn) answer(m message) {
	answer, err := Reply{FD: -1}, error(nil)
	if m.topic != ping {
		answer, err = c.channel.Handler.Request(c.rank, m.topic, m.payload)
	}
	if err != nil {
		c.send(message{refusal, m.topic, []byte(err.Error())})
	} else {
		c.sendWithFD(message{reply, m.topic, answer.Payload}, answer.FD)
	}
}

func (c *conn) deliver(o outcome) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.callers.Len() == 0 {
		return errors.New("it answered a request that was never made")
	}
	c.callers.Pop() <- o
	return nil
}

func closeFD(fd int) {
	if fd >= 0 {
		_ = unix.Close(fd)
	}
}
