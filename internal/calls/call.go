package calls

import (
	"context"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
)

// A Call is a request that waits for its answer.
type Call struct {
	flow        *flow
	id          uint64
	cancellable bool
	began       int64 // if there is a timeline

	// complete writes these under node.mu, and done last. Whoever has seen done may read them.
	result body
	err    error
	done   atomic.Bool

	// Under node.mu.
	signal chan struct{} // made for the first who asks
	parked int           // goroutines that wait on it in Wait
}

var spareCalls = sync.Pool{New: func() any { return new(Call) }}

// Start sends a request at once. ctx bounds the wait for credit.
func (f *Func) Start(ctx context.Context, pe int, arg []byte) (*Call, error) {
	return f.start(ctx, frameCall, pe, arg)
}

func (f *Func) start(ctx context.Context, k kind, pe int, arg []byte) (*Call, error) {
	fl, err := f.admit(ctx, pe, len(arg))
	if err != nil {
		return nil, err
	}
	n, c := f.node, spareCalls.Get().(*Call)
	c.flow, c.cancellable = fl, k == frameCancellable
	if n.pool.Observed() {
		c.began = sys.Nanotime()
	}
	f.made.Add(2)
	n.mu.Lock()
	n.lastID++
	c.id, n.pending[n.lastID] = n.lastID, c
	n.mu.Unlock()
	if err = fl.peer.post(fl.header(k, c.id), arg); err == nil {
		err = n.pool.PeerErr(fl.peer.rank) // failLost may have looked just before the call was there
	}
	if err != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		if !c.done.Load() {
			n.complete(c, err)
		}
	}
	return c, nil
}

// Call makes a request, and returns it once it has its result. The caller releases it.
// If ctx ends first, so does the handler's.
func (f *Func) Call(ctx context.Context, pe int, arg []byte) (*Call, error) {
	k := frameCall
	if ctx.Done() != nil {
		if k = frameCancellable; ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	w := f.node.currentWorker()
	if w.excludes(f, pe) {
		return nil, w.deadlock(f, pe)
	}
	c, err := f.start(ctx, k, pe, arg)
	if err != nil {
		return nil, err
	}
	if err := c.wait(ctx, w); err != nil {
		if c.cancellable && !c.done.Load() { // in the background, since the stream may be full
			go c.flow.peer.post(c.flow.header(frameCancel, c.id), nil) //nolint:errcheck // as in push
		}
		return nil, err
	}
	return c, nil
}

// complete is called under node.mu. Once done is set the call may be reused.
func (n *node) complete(c *Call, err error) {
	delete(n.pending, c.id)
	f, signal := c.flow.fn, c.signal
	if c.began != 0 {
		n.span(f.words.call, c.began)
	}
	c.err = err
	c.done.Store(true)
	if signal != nil {
		close(signal)
	}
	f.answered.Inc()
}

// Wait returns nil once the call has its result. If ctx ends first, the call goes on.
func (c *Call) Wait(ctx context.Context) error {
	if c.done.Load() {
		return c.err
	}
	return c.wait(ctx, c.flow.fn.node.currentWorker())
}

// maxPolling is how many callers wait in the engine, where each answer wakes them all.
const maxPolling = 2

// wait is told which worker its goroutine is, if any.
func (c *Call) wait(ctx context.Context, w *worker) (err error) {
	f, pe := c.flow.fn, c.flow.pe
	n := f.node
	if w != nil {
		if w.excludes(f, pe) && !c.done.Load() {
			return w.deadlock(f, pe)
		}
		var end func()
		ctx, end = w.beginWait(ctx, c)
		defer end()
	}
	if pe == f.me || n.progressThread && n.polling.Load() >= maxPolling {
		err = c.park(ctx)
	} else {
		n.polling.Inc()
		wait := engine.Wait{Ctx: ctx, Ranks: f.ranks[pe : pe+1], Class: trace.WaitFlush, Detail: f.words.answer}
		err = n.pool.Wait(&wait, c.done.Load)
		if n.polling.Dec() == 0 && n.parked.Load() != 0 {
			n.pool.HandOff()
		}
	}
	if err != nil {
		return err
	}
	return c.err
}

// park waits without polling.
func (c *Call) park(ctx context.Context) error {
	n := c.flow.fn.node
	n.parked.Inc() // before Done looks for those who poll, as they look here when they stop
	defer n.parked.Dec()
	c.countParked(1)
	defer c.countParked(-1)
	select {
	case <-c.Done():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Call) countParked(delta int) {
	n := c.flow.fn.node
	n.mu.Lock()
	defer n.mu.Unlock()
	c.parked += delta
}

// Closed is a channel that is closed.
var Closed = func() chan struct{} {
	ch := make(chan struct{})
	close(ch)
	return ch
}()

// Done returns a channel that is closed when Wait would not wait.
func (c *Call) Done() <-chan struct{} {
	if c.done.Load() {
		return Closed
	}
	f, n := c.flow.fn, c.flow.fn.node
	if c.flow.pe != f.me && n.polling.Load() == 0 {
		n.pool.HandOff() // the caller is not going to poll for the answer
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.done.Load() {
		return Closed
	}
	if c.signal == nil {
		c.signal = make(chan struct{})
	}
	return c.signal
}

// Result returns the answer, after Wait has returned nil. It is valid until Release.
func (c *Call) Result() []byte { return c.result.bytes() }

// Release keeps a call that has its result for reuse. It is optional, and is the last use of the call.
func (c *Call) Release() {
	c.result.release()
	*c = Call{}
	spareCalls.Put(c)
}
