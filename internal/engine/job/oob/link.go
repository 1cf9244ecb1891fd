package oob

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"go.uber.org/atomic"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/sys"
)

// Topic tells the handler what a notice or request is about. Zero is a request that only
// asks for a sign of life.
type Topic uint8

const ping Topic = 0

// A message is its form, a topic, a 16-bit length and a payload.
type form uint8

const (
	notice form = iota + 1
	request
	reply
	refusal // a reply whose payload is an error's text
	heartbeat
	heartbeatEcho
	goodbye

	headerSize = 4
	// MaxPayload bounds a notice, request or reply. Longer ones are cut.
	MaxPayload = 4096
)

// Reply is the answer to a request.
type Reply struct {
	Payload []byte
	FD      int // a descriptor that goes with it on one host, or -1
}

type outcome struct {
	Reply
	err error
}

// ErrDeparted is the end of a link whose rank has closed cleanly.
var ErrDeparted = errors.New("it has closed")

// A RefusalError is an error that the other rank's handler returned.
type RefusalError string

func (e RefusalError) Error() string { return string(e) }

type link struct {
	mesh *Mesh
	rank int
	conn net.Conn

	silentBeats atomic.Int32 // heartbeats sent since the last message came

	sending sync.Mutex // held from joining callers to writing the request, to keep both in one order
	mu      sync.Mutex
	callers fifo.Queue[chan outcome]
	ended   error
}

func (l *link) send(f form, topic Topic, payload []byte, fd int) {
	l.sending.Lock()
	defer l.sending.Unlock()
	l.write(f, topic, payload, fd)
}

// write reports no error: the reader finds the link broken, after any last words.
func (l *link) write(f form, topic Topic, payload []byte, fd int) {
	payload = payload[:min(len(payload), MaxPayload)]
	message := binary.LittleEndian.AppendUint16([]byte{byte(f), byte(topic)}, uint16(len(payload)))
	message = append(message, payload...)
	err := os.ErrDeadlineExceeded
	// Time is counted in beats, of which a pause of this process costs only one.
	for beat := 0; beat < beatsPerTimeout && errors.Is(err, os.ErrDeadlineExceeded); beat++ {
		var n int
		if n, err = l.writeForABeat(message, fd); n > 0 {
			message, fd = message[n:], -1
		}
	}
	if err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) {
		l.end(sys.Explain(err))
	}
}

func (l *link) writeForABeat(b []byte, fd int) (n int, err error) {
	if l.mesh.Timeout > 0 {
		_ = l.conn.SetWriteDeadline(time.Now().Add(l.mesh.Timeout / beatsPerTimeout))
	}
	if local, ok := l.conn.(*net.UnixConn); ok && fd >= 0 {
		n, _, err = local.WriteMsgUnix(b, unix.UnixRights(fd), nil)
		return n, err
	}
	return l.conn.Write(b)
}

func (l *link) call(topic Topic, payload []byte) (Reply, error) {
	answered := make(chan outcome, 1)
	l.sending.Lock()
	l.mu.Lock()
	ended := l.ended
	if ended == nil {
		l.callers.Push(answered)
	}
	l.mu.Unlock()
	if ended != nil {
		l.sending.Unlock()
		return Reply{}, ended
	}
	l.write(request, topic, payload, -1)
	l.sending.Unlock()
	o := <-answered
	return o.Reply, o.err
}

// end makes the reader stop with this cause, unless the link has one already.
func (l *link) end(cause error) {
	l.mu.Lock()
	if l.ended == nil {
		l.ended = cause
	}
	l.mu.Unlock()
	_ = l.conn.Close()
}

// serve reads until the link ends. The handler hears of the end before any caller does.
func (l *link) serve() {
	var err error
	for err == nil {
		err = l.receive()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) {
		err = errors.New("it exited without closing")
	}
	l.end(err)
	l.mesh.ended(l, l.ended)
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.callers.Len() > 0 {
		l.callers.Pop() <- outcome{err: l.ended}
	}
}

func (l *link) receive() error {
	var header [headerSize]byte
	fd, err := l.readHeader(header[:])
	if err != nil {
		return err
	}
	f, topic, length := form(header[0]), Topic(header[1]), binary.LittleEndian.Uint16(header[2:])
	payload := make([]byte, length)
	if _, err = io.ReadFull(l.conn, payload); err != nil || f != reply {
		closeFD(fd)
	}
	if err != nil {
		return err
	}
	l.silentBeats.Store(0)
	switch f {
	case notice:
		l.mesh.Handler.Notice(l.rank, topic, payload)
	case request:
		l.answer(topic, payload)
	case reply:
		return l.deliver(outcome{Reply: Reply{payload, fd}})
	case refusal:
		return l.deliver(outcome{err: RefusalError(payload)})
	case heartbeat:
		l.send(heartbeatEcho, 0, nil, -1)
	case heartbeatEcho:
	case goodbye:
		return ErrDeparted
	default:
		return fmt.Errorf("it sent a message of unknown form %d", f)
	}
	return nil
}

func (l *link) readHeader(header []byte) (fd int, err error) {
	fd, n := -1, 0
	if local, ok := l.conn.(*net.UnixConn); ok {
		control := make([]byte, unix.CmsgSpace(4))
		var controlLen, flags int
		if n, controlLen, flags, _, err = local.ReadMsgUnix(header, control); err != nil {
			return -1, err
		}
		if fd, err = sys.ParseFD(control[:controlLen], flags); err != nil {
			l.mesh.Handler.Failed(fmt.Errorf("receiving memory from rank %d: %w", l.rank, err))
			return -1, err
		}
	}
	if _, err = io.ReadFull(l.conn, header[n:]); err != nil {
		closeFD(fd)
	}
	return fd, err
}

func (l *link) answer(topic Topic, payload []byte) {
	answer, err := Reply{FD: -1}, error(nil)
	if topic != ping {
		answer, err = l.mesh.Handler.Request(l.rank, topic, payload)
	}
	if err != nil {
		l.send(refusal, topic, []byte(err.Error()), -1)
	} else {
		l.send(reply, topic, answer.Payload, answer.FD)
	}
}

func (l *link) deliver(o outcome) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callers.Len() == 0 {
		return errors.New("it answered a request that was never made")
	}
	l.callers.Pop() <- o
	return nil
}

func closeFD(fd int) {
	if fd >= 0 {
		_ = unix.Close(fd)
	}
}
