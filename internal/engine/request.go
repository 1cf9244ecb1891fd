package engine

import (
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/trace"
)

// A Request follows non-blocking operations to their local completion: a source may be reused,
// and a destination holds its data. The zero value follows nothing, and is done.
// Once it is done, with or without an error, the engine no longer touches their buffers.
type Request struct {
	pending atomic.Int32
	err     atomic.Pointer[error]
	rank    atomic.Int32 // the latest target, for reports
}

// add and finish bracket each part of an operation. A nil request follows nothing.
func (r *Request) add(rank int) {
	if r != nil {
		if r.rank.Load() != int32(rank) {
			r.rank.Store(int32(rank))
		}
		r.pending.Inc()
	}
}

func (r *Request) finish(err error) {
	if r == nil {
		return
	}
	if err != nil {
		first := err
		r.err.CompareAndSwap(nil, &first)
	}
	r.pending.Dec()
}

// Done reports whether every operation is complete. It makes no progress: see [Pool.Poll].
func (r *Request) Done() bool { return r.pending.Load() == 0 }

// Err returns the first failure among the operations.
func (r *Request) Err() error {
	if err := r.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Await waits until the request is done, and returns its error.
func (p *Pool) Await(r *Request) error {
	if !r.Done() {
		p.settle(int(r.rank.Load()), r.Done)
	}
	return r.Err()
}

// settle waits for something that a failure also brings about, by breaking the endpoints.
// Returning at the first news of a failure could leave a buffer in use.
func (p *Pool) settle(rank int, done func() bool) {
	_ = p.Wait(&Wait{Class: trace.WaitFlush, Ranks: p.ranks[rank : rank+1], Detail: "for completions", steadfast: true}, done)
}

// A call is the request of one blocking operation, with room for a small result. The caller's own
// buffer may be on a stack, where nothing can be delivered.
type call struct {
	Request
	result [64]byte
}

var calls = sync.Pool{New: func() any { return new(call) }}

func (p *Pool) newCall() *call {
	p.expectReply()
	return calls.Get().(*call)
}

// expectReply tells the agent at once that a waiter is coming. The reply may wake it while the caller
// still has the endpoint, and it would then block on that with the polling lock held.
func (p *Pool) expectReply() {
	p.agent.notePoll()
	p.expectTraffic()
}

// end waits for the call, whose start returned err, copies its result to dst and releases it.
func (c *call) end(p *Pool, err error, dst []byte) error {
	if waited := p.Await(&c.Request); err == nil {
		err = waited
	}
	if err == nil {
		copy(dst, c.result[:])
		calls.Put(c)
	}
	return err
}
