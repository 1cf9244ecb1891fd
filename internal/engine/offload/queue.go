package offload

import (
	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/transport"
)

// A queue is an endpoint's RDMA operations: its [am.Offload].
type queue struct {
	complete atomic.Uint64 // the only field that is read without the endpoint's lock

	rank          int
	writesOrdered bool // the transport has WritesPrecedeMessages
	conn          transport.OneSided
	taken         uint64
	lastBuffer    uint64 // the latest operation that holds a caller's buffer
	lastUnordered uint64 // and the latest that a message could overtake
	requests      fifo.Queue[numberedRequest]
	discard       uint64 // where atomics leave what nobody asked for
}

type numberedRequest struct {
	number  uint64
	request *am.Request
}

// queueOf returns the queue of an endpoint that the caller has entered, or nil while it is not connected.
func queueOf(e *am.Endpoint) *queue {
	q, _ := e.Offload().(*queue)
	return q
}

func (q *queue) Attach(conn transport.OneSided) { q.conn = conn }

func (q *queue) Mark(remote bool) uint64 {
	if remote {
		return q.taken
	}
	return q.lastBuffer
}

func (q *queue) Reached(mark uint64) bool { return q.complete.Load() >= mark }

func (q *queue) PrecedesMessages() bool { return q.Reached(q.lastUnordered) }

func (q *queue) Post() error {
	if q.Reached(q.taken) {
		return nil
	}
	return q.conn.Post()
}

func (q *queue) Reap() error {
	if q.Reached(q.taken) {
		return nil
	}
	_, complete, err := q.conn.Progress()
	for q.requests.Len() > 0 && q.requests.At(0).number <= complete {
		q.requests.Pop().request.Finish(nil)
	}
	q.complete.Store(complete)
	return err
}

func (q *queue) Fail(err error) {
	for q.requests.Len() > 0 {
		q.requests.Pop().request.Finish(err)
	}
	q.complete.Store(q.taken)
}

// took numbers an operation that the connection has taken. One that holds a buffer does so until the request, if any, hears.
func (q *queue) took(isWrite, holdsBuffer bool, request *am.Request) {
	if q.taken++; !isWrite || !q.writesOrdered {
		q.lastUnordered = q.taken
	}
	if !holdsBuffer {
		return
	}
	q.lastBuffer = q.taken
	if request != nil {
		request.Add(q.rank)
		q.requests.Push(numberedRequest{q.taken, request})
	}
}
