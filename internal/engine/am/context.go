package am

import (
	stdatomic "sync/atomic"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/am/wire"
)

// A Context is what a flush or a fence covers. Any goroutine may use it.
//
// Atomics, accumulates and messages to one rank are executed in the order of their issue: they
// use the context's home worker. Puts and gets borrow another worker when that one is busy.
type Context struct {
	// busy leads to a word that is 0 while no flush has anything to wait for. It only moves forward:
	// from neverBusy, to the home worker's listed, to alwaysBusy once other workers are involved.
	busy stdatomic.Pointer[stdatomic.Int64]

	layer      *Layer
	home       *worker
	tag        uint64        // the origin's part of a request's key
	spilled    atomic.Uint64 // the spare workers that it has ever borrowed
	batched    atomic.Int32  // see Batch
	loopedBack atomic.Bool   // it has used the loopback worker
	released   atomic.Bool
}

var neverBusy, alwaysBusy = wordOf(0), wordOf(1)

func wordOf(n int64) *stdatomic.Int64 {
	word := new(stdatomic.Int64)
	word.Store(n)
	return word
}

// Init puts c on the common worker, or on a private one until Release.
func (c *Context) Init(l *Layer, private bool) {
	c.layer, c.home, c.tag = l, l.workers.common, uint64(l.workers.nextTag.Inc())<<wire.RegionBits
	if private {
		c.home = l.takeWorker()
	}
	c.busy.Store(neverBusy)
}

// Release keeps a private worker for reuse. The caller has flushed.
func (c *Context) Release() {
	if c.home != c.layer.workers.common && !c.released.Swap(true) {
		c.layer.returnWorker(c.home)
	}
}

// ID tells the rank's contexts apart.
func (c *Context) ID() uint64 { return c.tag >> wire.RegionBits }

// Idle reports that the context has no served or offloaded operation in flight.
func (c *Context) Idle() bool { return c.busy.Load().Load() == 0 }

// Busy returns the pointer that Idle loads.
func (c *Context) Busy() *stdatomic.Pointer[stdatomic.Int64] { return &c.busy }

// NeverIdle makes Idle false for good, so that no fast path skips a flush.
func (c *Context) NeverIdle() { c.busy.Store(alwaysBusy) }

// Batch starts or ends a period, which may nest, in which even signals are coalesced.
func (c *Context) Batch(on bool) {
	if on {
		c.batched.Inc()
	} else if c.batched.Dec() == 0 {
		c.layer.loop.SendCoalesced()
	}
}

// Batching reports whether such a period is on.
func (c *Context) Batching() bool { return c.batched.Load() != 0 }

// homeEndpoint returns the context's own endpoint to a rank, for an operation that a flush covers.
func (c *Context) homeEndpoint(rank int) *Endpoint {
	if c.busy.Load() == neverBusy {
		c.busy.CompareAndSwap(neverBusy, &c.home.listed)
	}
	return c.home.endpoint(rank)
}

// Enter locks one of the context's endpoints once it has room for a request. After an error it is not locked.
func (c *Context) Enter(e *Endpoint) error {
	e.mu.Lock()
	return e.admit(c.tag)
}

// enterOrdered enters the endpoint that keeps the context's order to a rank.
func (c *Context) enterOrdered(rank int) (*Endpoint, error) {
	e := c.homeEndpoint(rank)
	return e, c.Enter(e)
}

// EnterAny enters an endpoint to the rank that is likely to be free.
func (c *Context) EnterAny(rank int) (*Endpoint, error) {
	e := c.homeEndpoint(rank)
	if e.mu.TryLock() {
		return e, e.admit(c.tag)
	}
	// The poller takes the lock too, and is no reason to open a second connection.
	if len(c.layer.workers.spare) > 0 && !e.fenced.Load() && e.contended() {
		spare, index := c.layer.borrowWorker()
		for seen := c.spilled.Load(); seen&(1<<index) == 0; seen = c.spilled.Load() {
			c.busy.Store(alwaysBusy) // first: whoever finds the bit set goes on at once
			c.spilled.CompareAndSwap(seen, seen|1<<index)
		}
		e = spare.endpoint(rank)
	}
	return e, c.Enter(e)
}

// enterFor enters the endpoint that suits an operation.
func (c *Context) enterFor(op *Op) (*Endpoint, error) {
	if op.Kind == Put || op.Kind == Get {
		return c.EnterAny(op.Rank)
	}
	return c.enterOrdered(op.Rank)
}
