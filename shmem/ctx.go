package shmem

import (
	"sync/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// A Ctx is a communication context: a stream of operations that is ordered and completed apart
// from the others. Any goroutine may use it, and none of its methods is collective.
type Ctx struct {
	// reach is len(peers) while the context is open and 0 after, so that the direct path
	// checks a PE number and the context with one comparison.
	reach  atomic.Uint64
	peers  []peer
	heap   *engine.Symmetric
	base   uintptr // of the local heap
	pool   *engine.Pool
	stream *stream
	team   *Team
}

// A CtxOption is a promise about how a context will be used. A context is safe and complete
// without any, and none changes what it does.
type CtxOption struct{ _ uint8 }

// CtxSerialized promises that goroutines will not use the context at the same time.
func CtxSerialized() CtxOption { return CtxOption{} }

// CtxPrivate promises that only one goroutine will use the context.
func CtxPrivate() CtxOption { return CtxOption{} }

// CtxNoStore says that the context's quiet and fence need not cover the program's own stores.
func CtxNoStore() CtxOption { return CtxOption{} }

func (c *Ctx) init(t *Team, peers []peer, s *stream) {
	pool := t.job.pool
	c.peers, c.heap, c.base, c.pool, c.stream, c.team = peers, pool.Heap(), uintptr(pool.Heap().Base()), pool, s, t
	c.reach.Store(uint64(len(peers)))
}

// NewCtx makes a context with a worker of its own, in which PEs have the team's numbers.
// It is local, and safe to call concurrently.
func (t *Team) NewCtx(_ ...CtxOption) (*Ctx, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.check()
	if err == nil {
		err = t.job.failure()
	}
	if err != nil {
		return nil, t.job.wrap("NewCtx", err)
	}
	c := new(Ctx)
	c.init(t, t.ctx.peers, newStream(t.job.pool.NewPrivateContext(), t.domain))
	if t.contexts == nil {
		t.contexts = map[*Ctx]struct{}{}
	}
	t.contexts[c] = struct{}{}
	return c, nil
}

// DefaultCtx returns the default context, in which PEs have the team's numbers.
func (t *Team) DefaultCtx() *Ctx { return &t.ctx }

// PE returns the i-th PE of the context's team, reached through the context.
func (c *Ctx) PE(i int) PE { return PE{c, i} }

// Team returns the team that the context was made from, or nil if c is nil.
func (c *Ctx) Team() *Team {
	if c == nil {
		return nil
	}
	return c.team
}

// Close completes the context's operations and destroys it. It does nothing to a nil context,
// and refuses the default one. No other call on the context may overlap it.
func (c *Ctx) Close() error {
	switch {
	case c == nil:
		return nil
	case c == &c.team.ctx:
		return c.team.job.wrap("Close", invalid("the default context cannot be closed"))
	case !c.shut():
		return c.team.job.wrap("Close", errCtxClosed)
	default:
		return c.team.job.wrap("Close", c.release())
	}
}

func (c *Ctx) isOpen() bool { return c.reach.Load() != 0 }

// shut refuses further calls, and reports whether it was the first to.
func (c *Ctx) shut() bool { return c.reach.Swap(0) != 0 }

func (c *Ctx) release() error {
	c.team.mu.Lock()
	delete(c.team.contexts, c)
	c.team.mu.Unlock()
	c.stream.setSession(false)
	defer check.Of(c.pool).Retire(c.stream.ctx)
	return c.stream.ctx.Release()
}

// mustBeOpen panics unless the context can be used.
func (c *Ctx) mustBeOpen() {
	c.team.job.must(c.team.check())
	if !c.isOpen() {
		c.team.job.fail(noPE, errCtxClosed)
	}
}

// idle reports that a processor's fence is all that a quiet needs.
func (c *Ctx) idle() bool {
	sys.RaceRelease()
	return c.stream.ctx.Idle() && c.stream.sendQueue.idle()
}

// Quiet returns once every operation that any goroutine has issued through the context is complete:
// its target has the data, and its buffers are filled or reusable.
func (c *Ctx) Quiet() {
	if c.isOpen() && c.idle() {
		apply.Fence()
		return
	}
	c.mustBeOpen()
	c.team.job.must(c.stream.flush(engine.AllRanks))
}

// Fence makes the context's earlier puts, signals and non-fetching atomics reach each PE before
// its later ones to that PE. It promises the completion of nothing.
func (c *Ctx) Fence() {
	if c.isOpen() && c.idle() {
		apply.Fence()
		return
	}
	c.mustBeOpen()
	c.team.job.must(c.stream.fence(engine.AllRanks))
}

// StartSession says that a run of small operations follows. Until [Ctx.StopSession], signals too
// share messages with them, though nothing waits for longer than the setting coalesce.
// Sessions do not nest, and change neither ordering nor completion.
func (c *Ctx) StartSession() {
	c.mustBeOpen()
	c.stream.setSession(true)
}

// StopSession ends the session, if there is one, and sends what it has gathered. It is not a quiet.
func (c *Ctx) StopSession() {
	c.mustBeOpen()
	c.stream.setSession(false)
}
