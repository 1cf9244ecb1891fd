package engine

import (
	"sync/atomic"

	"cmp"

	"github.com/farside/farside/internal/engine/am"
)

// A Context issues operations, and is what a flush or a fence covers. Any goroutine may use it.
// Atomics, accumulates and messages to one rank are executed in the order of their issue.
// It has no exported or embedded field, because wpool defines a public type from it.
type Context struct {
	own      am.Context
	queues   *am.Context // own, or for an internal context those of the one that it serves
	pool     *Pool
	internal bool
	floating bool
}

// NewContext returns a context on the pool's common worker. It is cheap, and needs no release.
func (p *Pool) NewContext() *Context { return p.newContext(false) }

// NewPrivateContext returns a context with a worker of its own, until [Context.Release].
func (p *Pool) NewPrivateContext() *Context { return p.newContext(true) }

func (p *Pool) newContext(private bool) *Context {
	c := &Context{pool: p}
	c.queues = &c.own
	if c.own.Init(&p.messages, private); p.Observed() {
		c.own.NeverIdle()
	}
	return c
}

// Internal returns the context for the operations of a lock or a collective, which observers tell from the user's.
// It is ordered and flushed with c.
func (c *Context) Internal() *Context {
	if !c.pool.Observed() || c.internal {
		return c
	}
	internal := &Context{queues: c.queues, pool: c.pool, internal: true}
	internal.own.NeverIdle()
	return internal
}

// Release flushes the context, and keeps its worker for reuse.
func (c *Context) Release() error {
	defer c.queues.Release()
	return c.Flush(AllRanks)
}

// Pool returns the context's pool.
func (c *Context) Pool() *Pool { return c.pool }

// Batch starts or ends a period, which may nest, in which even signals are coalesced.
// They still leave within the coalescing time.
func (c *Context) Batch(on bool) { c.queues.Batch(on) }

// Push sends what has been coalesced, without waiting for it to arrive.
func (c *Context) Push() { c.pool.loop.SendCoalesced() }

// Idle reports that the context has no served or offloaded operation in flight, and is not observed.
// A flush is then only [apply.Fence].
func (c *Context) Idle() bool { return c.own.Idle() }

// Busy returns the pointer that Idle loads, for a direct path in another language.
func (c *Context) Busy() *atomic.Pointer[atomic.Int64] { return c.own.Busy() }

// Flush completes, at their target, the operations that any goroutine issued through the context
// to a rank, or to AllRanks. It does not report the loss of a rank to which nothing was in flight.
func (c *Context) Flush(rank int) error {
	if c.pool.Observed() {
		return c.observeSync(SyncFlush, rank, c.queues.Flush)
	}
	return c.own.Flush(rank)
}

// FlushLocal is Flush, but waits only until the operations' buffers are free or filled.
// For puts that needs nothing of the target, as long as they are copied and the queues have room.
func (c *Context) FlushLocal(rank int) error {
	if c.pool.Observed() {
		return c.observeSync(SyncFlushLocal, rank, c.queues.FlushLocal)
	}
	return c.own.FlushLocal(rank)
}

// Fence orders the context's operations to a rank, or to each of AllRanks: those before it take
// effect ahead of those after it. It waits only where they may travel by different lanes.
func (c *Context) Fence(rank int) error {
	if c.pool.Observed() {
		return c.observeSync(SyncFence, rank, c.queues.Fence)
	}
	return c.own.Fence(rank)
}

func (c *Context) observeSync(kind SyncKind, rank int, synchronise func(rank int) error) error {
	began := c.pool.BeginSync()
	err := c.releaseDelayed(kind, rank)
	err = cmp.Or(err, synchronise(rank))
	if err == nil {
		c.pool.EndSync(began, Sync{Kind: kind, Internal: c.internal, Rank: rank, ID: c.queues.ID()})
	}
	return err
}
