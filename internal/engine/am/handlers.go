package am

import (
	"fmt"
	"math"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/engine/progress"
)

// MaxMessage bounds a message, a call and its result.
const MaxMessage = wire.MaxData

// A Handler takes the messages and calls that bear its identifier. It runs on whoever is polling,
// so it is brief and does not use the pool. The request is valid only until it returns, and a faulty
// peer may still be able to change it. The result of a message is dropped.
type Handler func(from int, request []byte) (result []byte)

// The engine's own handlers have the last identifiers, which a derived one is as good as never.
const (
	CopyHandler = math.MaxUint64 - iota
	ExtentsHandler
)

// SetHandler enters a handler in the table, or removes it if h is nil, after which it is not running.
func (l *Layer) SetHandler(id uint64, h Handler) {
	l.loop.Lock()
	defer l.loop.Unlock()
	if h == nil {
		delete(l.handlers, id)
	} else {
		l.handlers[id] = h
	}
}

// SendMessage sends head and body as one message to another rank. Both are reusable on return.
// A context's messages to one rank arrive in order, and no flush waits for them.
func (c *Context) SendMessage(rank int, tag uint64, head, body []byte) error {
	e := c.home.endpoint(rank)
	e.mu.Lock()
	if err := e.makeRoom(); err != nil {
		return err
	}
	if e.primer != nil {
		e.primer.Prime()
	}
	header := wire.Header{Op: wire.Message, Length: uint32(len(head) + len(body)), Key: tag}
	e.out.batch = append(append(header.Append(e.out.batch), head...), body...)
	e.sentMessage = true
	e.leave(true)
	c.layer.mailbox.sent.Inc()
	return nil
}

// Call runs a handler of a rank, and waits for the result. The error is [job.ErrRange] if there is no such handler.
func (c *Context) Call(rank int, id uint64, request []byte) (result []byte, err error) {
	l := c.layer
	if rank == l.job.Rank() {
		l.loop.Lock()
		defer l.loop.Unlock()
		if h := l.handlers[id]; h != nil {
			return h(rank, request), nil
		}
		return nil, fmt.Errorf("%w: no such handler", job.ErrRange)
	}
	call := l.NewCall()
	err = l.EndCall(call, c.StartCall(rank, id, request, &result, &call.Request), nil)
	return result, err
}

// StartCall is Call to another rank without the wait: *result is set once the request is done.
func (c *Context) StartCall(rank int, id uint64, payload []byte, result *[]byte, request *Request) error {
	e, err := c.enterOrdered(rank)
	if err != nil {
		return err
	}
	e.begin(&wire.Header{Op: wire.Call, Flags: fetching, Length: uint32(len(payload)), Key: id})
	e.out.batch = append(e.out.batch, payload...)
	e.expectFor(request).result = result
	e.leave(true)
	return nil
}

// mailbox holds the messages that have no handler, until they are received. Their senders bound their number.
type mailbox struct {
	arrivals atomic.Uint64
	sent     atomic.Uint64
	wakeup   progress.Wakeup // so that other traffic does not wake a receiver

	mu     sync.Mutex
	queues map[envelope][][]byte
}

type envelope struct {
	from int
	tag  uint64
}

func (m *mailbox) deliver(to envelope, payload []byte) {
	message := append(make([]byte, 0, len(payload)), payload...)
	m.mu.Lock()
	if m.queues == nil {
		m.queues = map[envelope][][]byte{}
	}
	m.queues[to] = append(m.queues[to], message)
	m.mu.Unlock()
	m.arrivals.Inc()
	m.wakeup.Notify()
}

func (m *mailbox) take(at envelope) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	queue := m.queues[at]
	switch len(queue) {
	case 0:
		return nil
	case 1:
		delete(m.queues, at)
	default:
		m.queues[at] = queue[1:]
	}
	return queue[0]
}

// MessagesSent returns how many messages this rank has sent.
func (l *Layer) MessagesSent() uint64 { return l.mailbox.sent.Load() }

// Receive waits for the mailbox's next message from a rank with that tag.
func (l *Layer) Receive(w *progress.Wait, from int, tag uint64) (message []byte, err error) {
	seen := ^uint64(0)
	w.Sender, w.Wakeup = l.job.Only(from), &l.mailbox.wakeup
	err = l.loop.Wait(w, func() bool {
		if arrivals := l.mailbox.arrivals.Load(); message == nil && arrivals != seen {
			seen, message = arrivals, l.mailbox.take(envelope{from, tag})
		}
		return message != nil
	})
	w.Wakeup = nil
	return message, err
}
