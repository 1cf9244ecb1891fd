package engine

import (
	"fmt"
	"slices"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/trace"
)

// MaxMessage bounds a message, a call and its result.
const MaxMessage = wire.MaxData

// mailbox holds messages until they are received. Their senders bound their number.
type mailbox struct {
	arrivals atomic.Uint64
	sent     atomic.Uint64

	mu    sync.Mutex
	boxes map[address][][]byte
}

type address struct {
	from int
	tag  uint64
}

func (m *mailbox) deliver(from int, tag uint64, payload []byte) {
	message := append(make([]byte, 0, len(payload)), payload...)
	m.mu.Lock()
	if m.boxes == nil {
		m.boxes = map[address][][]byte{}
	}
	m.boxes[address{from, tag}] = append(m.boxes[address{from, tag}], message)
	m.mu.Unlock()
	m.arrivals.Inc()
}

func (m *mailbox) take(at address) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	box := m.boxes[at]
	switch len(box) {
	case 0:
		return nil
	case 1:
		delete(m.boxes, at)
	default:
		m.boxes[at] = box[1:]
	}
	return box[0]
}

// Send sends head and body as one message to another rank, after the handle's earlier operations
// to it. Both are reusable on return. Messages with one sender and tag arrive in order, and
// no flush waits for them.
func (h *Context) Send(rank int, tag uint64, head, body []byte) error {
	if !h.Idle() {
		if err := h.Fence(rank); err != nil {
			return err
		}
	}
	e := h.home.endpoint(rank)
	e.mu.Lock()
	if err := e.makeRoom(); err != nil {
		return err
	}
	header := wire.Header{Op: wire.Message, Length: uint32(len(head) + len(body)), Key: tag}
	e.out.batch = append(append(header.Append(e.out.batch), head...), body...)
	e.sentMessage = true
	e.leave(true)
	h.pool.mailbox.sent.Inc()
	h.pool.record(trace.Message, e.path, rank, int(header.Length))
	return nil
}

// MessagesSent returns how many messages this rank has sent.
func (p *Pool) MessagesSent() uint64 { return p.mailbox.sent.Load() }

// Receive waits for the next message from a rank with that tag.
func (p *Pool) Receive(w *Wait, from int, tag uint64) (message []byte, err error) {
	seen := ^uint64(0)
	w.Sender = p.ranks[from : from+1]
	err = p.Wait(w, func() bool {
		if arrivals := p.mailbox.arrivals.Load(); message == nil && arrivals != seen {
			seen, message = arrivals, p.mailbox.take(address{from, tag})
		}
		return message != nil
	})
	return message, err
}

// A Handler takes the messages and calls that bear its identifier. It runs on whoever is polling,
// so it is brief and does not use the pool. The request is valid only until it returns, and a faulty
// peer may still be able to change it. The result of a message is dropped.
type Handler func(from int, request []byte) (result []byte)

// SetHandler makes a service available under an identifier, or withdraws it if service is nil.
func (p *Pool) SetHandler(id uint64, service Handler) {
	p.lockPolling()
	defer p.polling.Unlock()
	if service == nil {
		delete(p.services, id)
	} else {
		p.services[id] = service
	}
}

// Call runs a service of another rank, after the handle's earlier operations to it, and waits
// for the result. The error is [ErrRange] if there is no such service.
func (h *Context) Call(rank int, id uint64, request []byte) ([]byte, error) {
	if len(request) > MaxMessage {
		return nil, fmt.Errorf("a call of %d bytes is over the limit of %d", len(request), MaxMessage)
	}
	if err := h.Fence(rank); err != nil {
		return nil, err
	}
	if rank == h.pool.rank {
		return h.pool.callOwn(id, request)
	}
	var result []byte
	c := h.pool.newCall()
	err := h.startCall(rank, id, request, &result, &c.Request)
	if err == nil {
		h.pool.record(trace.Message, h.pool.peers[rank].lanes.Short, rank, len(request))
	}
	err = c.end(h.pool, err, nil)
	return result, err
}

func (h *Context) startCall(rank int, id uint64, payload []byte, result *[]byte, request *Request) error {
	e, err := h.ordered(rank)
	if err != nil {
		return err
	}
	e.begin(&wire.Header{Op: wire.Call, Flags: wire.Answer | wire.Fetch, Length: uint32(len(payload)), Key: id})
	e.out.batch = append(e.out.batch, payload...)
	e.expectFor(request).result = result
	e.leave(true)
	return nil
}

func (p *Pool) callOwn(id uint64, request []byte) ([]byte, error) {
	p.lockPolling()
	defer p.polling.Unlock()
	if service := p.services[id]; service != nil {
		return service(p.rank, slices.Clone(request)), nil
	}
	return nil, fmt.Errorf("%w: no such service", ErrRange)
}
