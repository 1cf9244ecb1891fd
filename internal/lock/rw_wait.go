package lock

import (
	"context"
	"errors"
	"time"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/trace"
)

// rwRecheck is how often a waiter looks for itself once a rank is lost, which may have owed it a wake-up.
const rwRecheck = 10 * time.Millisecond

var errRWStopped = errors.New("the locks are no longer in use")

func (l *rwLock) wait(ctx context.Context) engine.Wait {
	owner := l.area.Rank
	return engine.Wait{Ctx: ctx, Class: trace.WaitLock, Lock: l, Ranks: l.set.pool.Ranks()[owner : owner+1]}
}

func (l *rwLock) enterQueue(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for !l.queued.CompareAndSwap(false, true) {
		if loss := l.blocked.Load(); loss != nil {
			return *loss
		}
		w := l.wait(ctx)
		if err := l.set.pool.Wait(&w, func() bool { return !l.queued.Load() || l.blocked.Load() != nil }); err != nil {
			return err
		}
	}
	return nil
}

func (l *rwLock) leaveQueue() {
	l.queued.Store(false)
	l.set.pool.Notify()
}

// await waits for a ticket's turn, and returns the flag. An abandoned ticket outwaits a lost rank,
// which may turn out not to have been in its way.
func (l *rwLock) await(ctx context.Context, ticket counter, mode RWMode, abandoned bool) (flag uint64, err error) {
	s := l.set
	for name := uint64(s.members.Me + 1); !s.stopped.Load(); {
		seen, healthy := s.events.Load(), s.pool.Healthy()
		got, err := s.fetchBatch(l.area, rwStore(l.slot(ticket.place()), name), rwLoad(l.completions()), rwLoad(l.flag()))
		if err != nil {
			return 0, err
		}
		if displaced := got[0]; displaced != name {
			s.notify(displaced) // it puts its name back, if it still waits
		}
		if counter(got[1]).admits(ticket, mode) {
			if mode == RWShared {
				l.wake(ticket.place() + 1)
			}
			return got[2], nil
		}
		if !healthy {
			if loss := l.lossAhead(ticket, mode); loss != nil && !abandoned {
				return 0, loss
			} else if loss != nil {
				l.blocked.Store(&loss)
				s.pool.Notify()
			}
		}
		if err := l.sleep(ctx, seen, healthy); err != nil {
			return 0, err
		}
	}
	return 0, errRWStopped
}

// sleep returns when there is reason to look at the lock again.
func (l *rwLock) sleep(ctx context.Context, seen uint64, healthy bool) error {
	s, w := l.set, l.wait(ctx)
	w.Watch(s.own[rwEvents:][:8])
	if !healthy {
		var cancel context.CancelFunc
		w.Ctx, cancel = context.WithTimeout(ctx, rwRecheck)
		defer cancel()
	}
	err := s.pool.Wait(&w, func() bool { return s.events.Load() != seen || s.stopped.Load() || healthy && !s.pool.Healthy() })
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil
	}
	return err
}

// abandon keeps a ticket's place, so that those behind it are served, and releases it when its turn comes.
func (l *rwLock) abandon(ticket counter, mode RWMode) {
	s := l.set
	s.abandoned.Inc()
	end := func() {
		l.blocked.Store(nil)
		s.abandoned.Dec()
		l.leaveQueue()
	}
	started := s.pool.Go(func() {
		defer end()
		if _, err := l.await(context.Background(), ticket, mode, true); err == nil {
			_ = l.release(mode) // it fails only with the owner or the job
		}
	})
	if !started {
		end()
	}
}

// notify wakes the member whose name, its index plus one, was in a slot.
func (s *RWSet) notify(name uint64) {
	if name-1 < uint64(s.size()) {
		// A lost member needs no waking.
		_ = s.internal.Atomic(s.lockOf(int(name-1)).area, rwEvents, engine.Atomic{Op: apply.AtomicAdd, Width: 8, Operand: 1})
		s.internal.Push()
	}
}
