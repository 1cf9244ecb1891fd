package engine

import (
	"go.uber.org/atomic"

	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/transport"
)

// rdmaLane is the one-sided half of an endpoint. It is used under the endpoint's lock.
type rdmaLane struct {
	moved   atomic.Uint64 // operations complete
	stirred atomic.Uint64 // rises whenever the connection may have gained room

	conn     transport.OneSided // nil if the connection has no such half
	taken    uint64
	lastLoan uint64 // the latest operation that holds a caller's buffer
	lastRead uint64 // and the latest that the stream could overtake
	requests fifo.Queue[rdmaRequest]
	discard  uint64 // where atomics leave what nobody asked for
}

type rdmaRequest struct {
	number  uint64
	request *Request
}

func (l *rdmaLane) attach(conn transport.OneSided) {
	l.conn = conn
	l.stirred.Inc()
}

func (l *rdmaLane) idle() bool { return l.moved.Load() == l.taken }

// precedesStream reports whether all that is in flight takes effect before what the stream carries later.
func (l *rdmaLane) precedesStream() bool { return l.moved.Load() >= l.lastRead }

// mark returns the value of moved at which a flush is over.
func (l *rdmaLane) mark(remotely bool) uint64 {
	if remotely {
		return l.taken
	}
	return l.lastLoan
}

// loan notes that the latest operation holds a buffer until the request, if there is one, hears.
func (l *rdmaLane) loan(rank int, request *Request) {
	l.lastLoan = l.taken
	if request != nil {
		request.add(rank)
		l.requests.Push(rdmaRequest{l.taken, request})
	}
}

func (l *rdmaLane) post() error {
	if l.idle() {
		return nil
	}
	return l.conn.Post()
}

// reap finishes the requests whose operations are complete.
func (l *rdmaLane) reap() error {
	if l.conn == nil {
		return nil
	}
	l.stirred.Inc()
	if l.idle() {
		return nil
	}
	_, complete, err := l.conn.Progress()
	for l.requests.Len() > 0 && l.requests.At(0).number <= complete {
		l.requests.Pop().request.finish(nil)
	}
	l.moved.Store(complete)
	return err
}

// drop fails what is in flight. The connection is closed.
func (l *rdmaLane) drop(err error) {
	for l.requests.Len() > 0 {
		l.requests.Pop().request.finish(err)
	}
	l.moved.Store(l.taken)
}

// offered ends one attempt to hand an operation to the connection, and unlocks the endpoint.
// If the operation was not taken, it waits until another attempt is worth making.
func (e *endpoint) offered(taken, urgent bool, err error) {
	if err != nil {
		e.fault(err)
	}
	stirred := e.rdma.stirred.Load()
	e.leave(urgent || !taken)
	if !taken {
		e.pool.settle(e.rank, func() bool { return e.rdma.stirred.Load() != stirred || e.broken.Load() })
	}
}

// streaming reports whether served operations may still be on their way to the target.
func (e *endpoint) streaming() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.unasked || e.expected.Len() > 0
}
