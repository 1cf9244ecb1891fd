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
	endpoint      *am.Endpoint
	conn          transport.OneSided // nil if the endpoint has fallen back to another lane
	refuser       transport.Refuser  // conn, if it can
	taken         uint64
	lastBuffer    uint64 // the latest operation that holds a caller's buffer
	lastUnordered uint64 // and the latest that a message could overtake
	requests      fifo.Queue[numberedRequest]
	issuers       fifo.Queue[issuerRun]
	discard       uint64 // where atomics leave what nobody asked for
}

type numberedRequest struct {
	number  uint64
	request *am.Request
}

// An issuerRun is operations in a row from one context, which hears of any that is refused.
type issuerRun struct {
	last   uint64
	issuer uint32
}

// queueOf returns the queue of an endpoint that the caller has entered, or nil while it is not connected.
func queueOf(e *am.Endpoint) *queue {
	q, _ := e.Offload().(*queue)
	return q
}

func (q *queue) Attach(e *am.Endpoint, conn transport.OneSided) {
	q.endpoint, q.conn = e, conn
	q.refuser, _ = conn.(transport.Refuser)
}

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
	if q.refuser != nil {
		for _, number := range q.refuser.Refused() {
			q.refuse(number)
			complete = max(complete, number)
		}
	}
	q.finish(complete)
	q.complete.Store(complete)
	return err
}

// finish ends the operations up to that number.
func (q *queue) finish(last uint64) {
	for q.requests.Len() > 0 && q.requests.At(0).number <= last {
		q.requests.Pop().request.Finish(nil)
	}
	for q.issuers.Len() > 0 && q.issuers.At(0).last <= last {
		q.issuers.Drop()
	}
}

func (q *queue) refuse(number uint64) {
	q.finish(number - 1)
	var request *am.Request
	if q.requests.Len() > 0 && q.requests.At(0).number == number {
		request = q.requests.Pop().request
	}
	q.endpoint.Refuse(q.issuers.At(0).issuer, request)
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
	if n, issuer := q.issuers.Len(), q.endpoint.Issuer(); n > 0 && q.issuers.At(n-1).issuer == issuer {
		q.issuers.At(n - 1).last = q.taken
	} else {
		q.issuers.Push(issuerRun{q.taken, issuer})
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
