package engine

import (
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport/delay"
)

// Under debug.delay the user's operations pass through a [delay.Reorderer] between the observers and their path.
// This file says which may be held, and what each call has to release first.

// startDelaying needs the gates shut and the flushes watched, which an observer brings about.
func (p *Pool) startDelaying() {
	if seed := config.DebugDelay.Get(p.Settings()); seed != 0 {
		p.reorderer = delay.NewReorderer(uint64(seed), uint64(p.Rank()), p.Go)
		p.observers.add(noObserver{})
	}
}

type noObserver struct{}

func (noObserver) Op(Op, Path)         {}
func (noObserver) Returned(Op, int64)  {}
func (noObserver) Sync(Sync)           {}
func (noObserver) Region(RegionChange) {}

func (c *Context) delayKey(rank int) delay.Key {
	return delay.Key{Context: int64(c.queues.ID()), Rank: rank}
}

// executeOrDelay is execute for an observed operation.
func (c *Context) executeOrDelay(r *Remote, op *Op, way *route, request *Request) error {
	reorderer := c.pool.reorderer
	if reorderer == nil {
		return c.execute(r, op, way, request)
	}
	var err error
	switch class := classOf(op, request); {
	case class != 0 && reorderer.Picks():
		held := detach(op, class)
		reorderer.Hold(c.delayKey(op.Rank), class, func() error { return c.reroute(r, held, nil) })
		return nil
	case op.Fenced:
		if err = c.releaseDelayed(SyncFence, op.Rank); err == nil {
			err = c.queues.Fence(op.Rank)
		}
	case op.Kind != am.Put && op.Kind != am.Get:
		err = reorderer.Release(c.delayKey(op.Rank), delay.Ordered)
	}
	if err != nil {
		return err
	}
	return c.reroute(r, op, request)
}

// classOf returns 0 for an operation that cannot be held.
func classOf(op *Op, request *Request) delay.Class {
	lends := !op.Blocking && request == nil && !sys.OnStack(op.Src) && !sys.OnStack(op.Dst)
	switch {
	case op.Internal || op.Fenced:
		return 0
	case lends && (op.Kind == am.Put || op.Kind == am.Get):
		return delay.Borrowed
	case op.Dst != nil || op.Bytes > delay.LongestCopy:
		return 0
	case op.Kind == am.Put:
		return delay.Free
	}
	return delay.Ordered
}

// detach returns a copy of op that needs nothing of its caller's but a borrowed buffer.
func detach(op *Op, class delay.Class) *Op {
	held := *op // it may point into this stack, which can move, so it reaches the heap only at the end
	if d := op.Detail; d != nil {
		held.Detail = &am.Detail{Target: slices.Clone(d.Target), Src: slices.Clone(d.Src), Dst: slices.Clone(d.Dst), SrcBase: d.SrcBase, DstBase: d.DstBase}
	}
	switch d := held.Detail; {
	case class == delay.Borrowed || op.Src == nil:
	case d == nil:
		held.Src = slices.Clone(op.Src)
	default:
		held.Src = make([]byte, op.Bytes)
		apply.Gather(held.Src, op.Src, d.SrcBase, d.Src)
		d.Src, d.SrcBase = []apply.Run{{Len: op.Bytes, Stride: op.Bytes, Count: 1}}, 0
	}
	return new(held)
}

// reroute executes an operation whose path, if it has been chosen, may no longer keep it in order.
func (c *Context) reroute(r *Remote, op *Op, request *Request) (err error) {
	var way route
	if err = c.check(r, op, &way); err == nil && way.at.Owner == nil && c.pool.offloads.MayTake(op) {
		way.method, way.lane, err = c.pool.offloads.Choose(c.queues, r, op)
	}
	if err != nil {
		return err
	}
	return c.execute(r, op, &way, request)
}

// releaseDelayed starts what a flush or a fence covers. A fence cannot leave them held, since it also
// orders them before stores to mapped memory, which the engine does not see.
func (c *Context) releaseDelayed(kind SyncKind, rank int) error {
	switch {
	case c.pool.reorderer == nil:
		return nil
	case kind == SyncFlushLocal:
		return c.pool.reorderer.Release(c.delayKey(rank), delay.Borrowed)
	}
	return c.pool.reorderer.Release(c.delayKey(rank), delay.Any)
}

// flushAll completes what every context has issued to a rank, or to all.
func (p *Pool) flushAll(rank int) {
	if p.reorderer != nil {
		_ = p.reorderer.Release(delay.Key{Context: -1, Rank: rank}, delay.Any) // as for FlushAll, the loss is reported elsewhere
	}
	p.messages.FlushAll(rank)
}
