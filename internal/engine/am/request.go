package am

import (
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/progress"
	"github.com/farside/farside/internal/sys"
)

// A Request follows non-blocking operations to their local completion: a source may be reused,
// and a destination holds its data. The zero value follows nothing, and is done.
// Once it is done, with or without an error, the engine no longer touches their buffers.
type Request struct {
	pending atomic.Int32
	rank    atomic.Int32 // the latest target, for reports
	err     atomic.Pointer[error]
	wakeup  progress.Wakeup
}

// Add and Finish bracket each part of an operation. A nil request follows nothing.
func (r *Request) Add(rank int) {
	if r != nil {
		if r.rank.Load() != int32(rank) {
			r.rank.Store(int32(rank))
		}
		r.pending.Inc()
	}
}

// Finish ends a part, with its error if it failed.
func (r *Request) Finish(err error) {
	if r == nil {
		return
	}
	if err != nil {
		first := err
		r.err.CompareAndSwap(nil, &first)
	}
	if r.pending.Dec() == 0 {
		r.wakeup.Notify()
	}
}

// Done reports whether every operation is complete. It makes no progress.
func (r *Request) Done() bool { return r.pending.Load() == 0 }

// Err returns the first failure among the operations.
func (r *Request) Err() error {
	if err := r.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Await waits until the request is done, and returns its error.
func (l *Layer) Await(r *Request) error {
	if !r.Done() {
		l.loop.WaitForCompletion(int(r.rank.Load()), &r.wakeup, r.Done)
	}
	return r.Err()
}

const shortResult = 64

// A Call is the request of one blocking operation, with room for its result. The caller's own
// buffer may be on a stack, where nothing can be delivered.
type Call struct {
	Request
	bounce []byte // where the result goes, if not to the caller's buffer
	short  [shortResult]byte
}

var calls = sync.Pool{New: func() any { return new(Call) }}

// NewCall returns a call, for [Layer.EndCall] to release.
func (l *Layer) NewCall() *Call {
	l.loop.ExpectReply()
	return calls.Get().(*Call)
}

// Buffer returns where the call's result is to be delivered, for it to end up in dst.
func (c *Call) Buffer(dst []byte) []byte {
	switch {
	case dst == nil:
		return nil
	case len(dst) <= shortResult:
		c.bounce = c.short[:len(dst)]
	case sys.OnStack(dst):
		c.bounce = make([]byte, len(dst))
	default:
		return sys.Unescaped(dst)
	}
	return c.bounce
}

// EndCall waits for a call whose start returned err, and leaves its result in the dst that Buffer was given.
func (l *Layer) EndCall(c *Call, err error, dst []byte) error {
	if waited := l.Await(&c.Request); err == nil {
		err = waited
	}
	if err == nil {
		copy(dst, c.bounce)
		c.bounce = nil
		calls.Put(c)
	}
	return err
}
