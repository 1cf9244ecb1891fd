package engine

import (
	"errors"
	"slices"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/trace"
	"github.com/farside/farside/internal/transport"
)

// rdmaLane is the one-sided half of an endpoint. It is used under the endpoint's lock.
type rdmaLane struct {
	moved atomic.Uint64 // operations complete

	conn     transport.OneSided // nil if the connection has no such half
	taken    uint64
	lastLoan uint64 // the latest operation that holds a caller's buffer
	requests fifo.Queue[rdmaRequest]
}

type rdmaRequest struct {
	number  uint64
	request *Request
}

func (l *rdmaLane) attach(conn transport.OneSided) { l.conn = conn }

func (l *rdmaLane) idle() bool { return l.moved.Load() == l.taken }

// mark returns the value of moved at which a flush is over.
func (l *rdmaLane) mark(remotely bool) uint64 {
	if remotely {
		return l.taken
	}
	return l.lastLoan
}

func (l *rdmaLane) post() error {
	if l.idle() {
		return nil
	}
	return l.conn.Post()
}

// reap finishes the requests whose operations are complete.
func (l *rdmaLane) reap() error {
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

// usesRDMA reports whether puts and gets to r may bypass its owner's CPU.
func (h *Handle) usesRDMA(r *Remote) bool {
	return r.Pinned && h.pool.peers[r.Rank].lanes.Bulk == transport.Verbs
}

// writeCopied is moveByRDMA for a source that must be free on return, and may be on the stack.
func (h *Handle) writeCopied(r *Remote, offset int64, src []byte) (done bool, err error) {
	return h.moveByRDMA(r, offset, slices.Clone(src), trace.Put, nil)
}

// moveByRDMA starts a put or a get. If it is not done, the served path is to carry all of it.
func (h *Handle) moveByRDMA(r *Remote, offset int64, buffer []byte, kind trace.Kind, request *Request) (done bool, err error) {
	for at := offset; at < offset+int64(len(buffer)); {
		x, err := h.extentAt(r, at)
		if err != nil || !x.Registered {
			return err != nil, err
		}
		at = x.Hi
	}
	if h.home.endpoint(r.Rank).fenced.Load() {
		if err := h.Flush(r.Rank); err != nil {
			return true, err
		}
	}
	h.pool.record(kind, transport.Verbs, r.Rank, len(buffer))
	for len(buffer) > 0 {
		x, err := h.extentAt(r, offset)
		if err != nil {
			return true, err
		}
		e, err := h.unordered(r.Rank)
		if err != nil {
			return true, err
		}
		moved := e.rdma.moved.Load()
		at := transport.RemoteAddr{Addr: x.Addr + uint64(offset-x.Lo), Key: x.Key}
		n := e.startRDMA(buffer[:min(int64(len(buffer)), x.Hi-offset)], at, kind, request)
		e.leave(n == 0 || n > copyLimit || kind == trace.Get)
		if n == 0 {
			h.pool.settle(r.Rank, func() bool { return e.rdmaMayHaveRoom(moved) })
		}
		buffer, offset = buffer[n:], offset+int64(n)
	}
	return true, nil
}

func (e *endpoint) startRDMA(buffer []byte, at transport.RemoteAddr, kind trace.Kind, request *Request) (n int) {
	if e.conn == nil {
		return 0
	}
	l := &e.rdma
	var copied bool
	var err error
	if kind == trace.Put {
		n, copied, err = l.conn.Write(buffer, at)
	} else {
		n, err = l.conn.Read(buffer, at)
	}
	if err != nil {
		e.fault(err)
	}
	if n > 0 {
		if l.taken++; !copied {
			l.lastLoan = l.taken
			request.add(e.rank)
			l.requests.Push(rdmaRequest{l.taken, request})
		}
	}
	return n
}

func (e *endpoint) rdmaMayHaveRoom(movedBefore uint64) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.err != nil || e.conn != nil && (e.rdma.idle() || e.rdma.moved.Load() != movedBefore)
}

// NICAtomic reports whether every rank, the owner too, must reach that word through the NIC.
func (p *Pool) NICAtomic(r *Remote, offset int64, width uint8) bool {
	return p.rdma != nil && p.terms.nicAtomics && width == 8 && r.Key < firstFreeKey && offset >= 0
}

// AnyNICAtomics reports whether NICAtomic may be true for some word. While it is false,
// atomics may use [Remote.At]. It changes only in HintNICAtomics.
func (p *Pool) AnyNICAtomics() bool { return p.rdma != nil && p.terms.nicAtomics }

// HintNICAtomics asks that a new block of the symmetric heap be updated through the NIC, if the job
// has one. Every rank calls it, before any uses the block, and it lasts until HeapFree.
func (p *Pool) HintNICAtomics(block []byte) error { return nil }

func (h *Handle) atomicByNIC(r *Remote, offset int64, a Atomic, dst []byte, request *Request) error {
	return errors.New("NIC atomics are not written yet")
}
