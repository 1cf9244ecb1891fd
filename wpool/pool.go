package wpool

import (
	"context"
	"fmt"
	"sync"

	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/engine/finalize"
)

// A Pool is one rank's engine. It owns the rank's memory, workers and connections.
type Pool engine.Pool

func (p *Pool) engine() *engine.Pool { return (*engine.Pool)(p) }

// Open joins the job. It is collective, and an error on one rank is an error on all.
// It only publishes an address: memory, workers and the agent come when they are first needed.
//
// Without [WithGroup], the pool belongs to the process, and a second Open shares it at no cost.
// A program that no launcher started is a job of one rank.
func Open(opts ...Option) (*Pool, error) {
	var options engine.Options
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&options)
		}
	}
	p, err := engine.Open(options)
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	return (*Pool)(p), nil
}

// Close undoes one Open. The last is collective: it completes every pending operation, waits for
// the other ranks, and then releases everything. After a failure it returns that, without waiting.
// No other call on the pool may overlap the last Close.
// It may be deferred, and does not hold up a panic.
//
//go:noinline
func (p *Pool) Close() error {
	return p.engine().Finalizer().Close(finalize.Close{Caller: finalize.Inspect(), InUse: true})
}

// Rank returns this rank's number, from 0.
func (p *Pool) Rank() int { return p.engine().Rank() }

// Size returns the number of ranks.
func (p *Pool) Size() int { return p.engine().Size() }

// ThreadLevel returns the level that is provided.
func (p *Pool) ThreadLevel() ThreadLevel { return ThreadLevel(p.engine().Threads()) }

// Context is cancelled, with the cause, when the job fails or the pool closes.
func (p *Pool) Context() context.Context { return p.engine().Context() }

// Abort ends the job: every wait on every rank returns [ErrAborted] with the cause's text.
// Under a launcher, every process then ends within a second, and the job exits with the status.
func (p *Pool) Abort(status int, cause error) {
	if cause == nil {
		cause = fmt.Errorf("status %d", status)
	}
	p.engine().Abort(status, cause)
}

// Wait returns nil once done does, and serves the other ranks meanwhile. It spins, then yields,
// then sleeps. done must not block, and runs on the calling goroutine.
//
// If done reads exposed memory of this rank, pass that as watch, and a peer's write to it ends the
// sleep at once. Any other change is noticed within the wait.recheck setting.
// Wait returns an error when ctx ends, the job fails or a rank is lost.
func (p *Pool) Wait(ctx context.Context, watch []byte, done func() bool) error {
	if err := p.engine().Start(); err != nil {
		return err
	}
	w := engine.Wait{Ctx: ctx, Unannounced: true, Detail: "for a condition"}
	if len(watch) > 0 {
		w.Watch(watch)
	}
	err := p.engine().Wait(&w, done)
	if err == nil {
		check.Of(p.engine()).MayHaveSeen(watch)
	}
	return err
}

// Barrier returns when every rank has called it. It does not flush.
// One collective runs on a pool at a time; a second is an error.
func (p *Pool) Barrier() error {
	all, err := p.everyone()
	if err != nil {
		return err
	}
	return all.Barrier(coll.Barrier)
}

// Allgather is collective. It fills dst with every rank's src, which are of one length, in rank order.
// That is the way to hand out a [Key].
func (p *Pool) Allgather(dst, src []byte) error {
	all, err := p.everyone()
	if err != nil {
		return err
	}
	return all.Allgather(dst, src)
}

// world is the group of all ranks, made at the first collective.
type world struct {
	once  sync.Once
	group *coll.Group
	err   error
}

func (*world) Layer() string { return "wpool" }

func (p *Pool) everyone() (*coll.Group, error) {
	e := p.engine()
	if err := e.Start(); err != nil {
		return nil, err
	}
	w := engine.Attached(e, new(world))
	w.once.Do(func() { w.group, w.err = coll.Join(e, e.NextID(w.Layer()), e.Ranks()) })
	return w.group, w.err
}
