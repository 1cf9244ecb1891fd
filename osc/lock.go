package osc

import (
	"cmp"
	"context"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/lock"
)

// A LockType is Exclusive or Shared.
type LockType struct{ state uint32 }

// The lock types.
var (
	Exclusive = LockType{lockedExclusive}
	Shared    = LockType{lockedShared}
)

func (k LockType) String() string {
	switch k.state {
	case lockedExclusive:
		return "Exclusive"
	case lockedShared:
		return "Shared"
	}
	return "invalid"
}

func modeOf(state uint32) lock.RWMode {
	if state == lockedExclusive {
		return lock.RWExclusive
	}
	return lock.RWShared
}

// Lock opens an access epoch to one rank, and returns once the caller holds that rank's lock.
// Ranks are served in the order that they ask. It takes NoCheck.
//
// The epoch belongs to the process: any goroutine may use or end it, and a second Lock of the same
// rank is an ErrRMASync. Several ranks may be locked at once.
func (w *Window) Lock(k LockType, rank int, a ...Assert) error {
	if w.isNear(rank) && (len(a) == 0 || len(a) == 1 && a[0] == 0) && k.state != 0 {
		if t := w.nearby(rank); t.epoch.CompareAndSwap(armed, k.state) {
			if l := t.lock.Direct(); l != nil && k.state == lockedExclusive {
				if l.TryExclusive() {
					return nil
				}
			}
			return w.lockArmed(k.state, rank)
		}
	}
	return w.failed("Lock", rank, w.lock(context.Background(), k, rank, a))
}

// lockArmed is the rest of Lock, for a target that already shows the state which it is to have.
func (w *Window) lockArmed(state uint32, rank int) error {
	t := w.nearby(rank)
	if l := t.lock.Direct(); l != nil && state == lockedShared && l.TryShared() {
		return nil
	}
	t.epoch.Store(changing)
	return w.failed("Lock", rank, w.acquire(context.Background(), rank, state))
}

// LockContext is Lock, but gives up with the context's cause if that ends first. No epoch is then open,
// but the request keeps its place in the queue until its turn comes, and Free waits for that.
func (w *Window) LockContext(ctx context.Context, k LockType, rank int, a ...Assert) error {
	return w.failed("LockContext", rank, w.lock(ctx, k, rank, a))
}

func (w *Window) lock(ctx context.Context, k LockType, rank int, a []Assert) error {
	asserted, err := combine(a, NoCheck)
	switch {
	case err != nil:
		return err
	case k.state == 0:
		return faultf(ErrLockType, "the type is neither Exclusive nor Shared")
	case rank == ProcNull:
		return w.lockNobody(1)
	}
	if err := checkRank(rank, w.size); err != nil {
		return err
	}
	if err := w.reserve(rank); err != nil {
		return err
	}
	if asserted&NoCheck != 0 {
		return w.acquire(ctx, rank, lockedUnchecked)
	}
	return w.acquire(ctx, rank, k.state)
}

// lockNobody counts the epochs that are open to ProcNull, so that a rank at the edge of a grid needs no case of its own.
func (w *Window) lockNobody(n int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.epoch.Load() == freed {
		return errFreed
	}
	w.nullLocks = max(w.nullLocks+n, 0)
	return nil
}

// mayLock is called under w.mu.
func (w *Window) mayLock(own bool) error {
	switch {
	case w.hints.isSet(keyNoLocks):
		return faultf(ErrRMASync, "the window has the info key no_locks")
	case own && w.exposure.state != groupClosed:
		return faultf(ErrRMASync, "the caller's part is exposed by Post")
	}
	return w.wholeEpoch(false)
}

// reserve makes a target's state changing, for the caller alone.
func (w *Window) reserve(rank int) error {
	t := w.target(rank)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.mayLock(rank == w.rank); err != nil {
		return err
	}
	switch {
	case t.epoch.CompareAndSwap(noEpoch, changing):
		w.armed = append(w.armed, rank)
	case !t.epoch.CompareAndSwap(armed, changing):
		return faultf(ErrRMASync, "this process has locked that rank already")
	}
	w.epoch.Store(noEpoch) // it may have been fenced
	return nil
}

// acquire takes the lock of a target that the caller has claimed.
func (w *Window) acquire(ctx context.Context, rank int, state uint32) (err error) {
	began, kind := w.pool.BeginSync(), engine.SyncLock
	if state == lockedUnchecked {
		kind, err = engine.SyncEpochOpen, w.pool.PeerErr(w.group.Ranks()[rank])
	} else {
		err = w.locks.Lock(ctx, rank, modeOf(state))
		w.checkLock(rank, state, err)
	}
	if err != nil {
		state = armed
	} else {
		w.observed(began, kind, rank)
	}
	w.target(rank).epoch.Store(state)
	return err
}

// Unlock completes the process's operations to a rank, at origin and target, and ends the epoch of Lock.
// The epoch ends even if the rank is lost.
func (w *Window) Unlock(rank int) error {
	if w.has(rank) && w.ctx.Idle() {
		t := w.nearby(rank)
		if l := t.lock.Direct(); l != nil {
			var next uint32
			var waits bool
			switch {
			case t.epoch.Load() == lockedExclusive && t.epoch.CompareAndSwap(lockedExclusive, armed):
				next, waits = l.UnlockExclusive()
			case t.epoch.CompareAndSwap(lockedShared, armed):
				next, waits = l.UnlockShared()
			default:
				return w.failed("Unlock", rank, w.unlock(rank))
			}
			if waits {
				w.locks.Wake(rank, next)
			}
			return nil
		}
	}
	return w.failed("Unlock", rank, w.unlock(rank))
}

func (w *Window) unlock(rank int) (err error) {
	if rank == ProcNull {
		return w.lockNobody(-1)
	}
	if err := checkRank(rank, w.size); err != nil {
		return err
	}
	t := w.target(rank)
	state := t.epoch.Load()
	if state&mayFlush == 0 || !t.epoch.CompareAndSwap(state, changing) {
		return w.outOfTurn("Lock has not locked that rank")
	}
	defer t.epoch.Store(armed)
	began, kind := w.pool.BeginSync(), engine.SyncUnlock
	if state == lockedUnchecked {
		kind, err = engine.SyncEpochClose, w.complete(t, true)
	} else {
		err = cmp.Or(w.completeElsewhere(rank), w.checkUnlock(rank, state), w.locks.Unlock(rank, modeOf(state)))
	}
	if err == nil {
		w.observed(began, kind, rank)
	}
	return err
}

// completeElsewhere flushes a rank's part if another holds it, since no signal to the rank would follow those operations.
func (w *Window) completeElsewhere(rank int) error {
	if t := w.target(rank); t.mem.Rank != w.group.Ranks()[rank] {
		return w.complete(t, true)
	}
	return nil
}

// anyLocked reports whether some epoch of Lock is open.
func (w *Window) anyLocked() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, rank := range w.armed {
		if w.target(rank).epoch.Load()&mayFlush != 0 {
			return true
		}
	}
	return w.nullLocks > 0
}

func (w *Window) lockedRanks() (ranks []int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, rank := range w.armed {
		if w.target(rank).epoch.Load()&mayFlush != 0 {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// holds names the locks that the process has, for farside status.
func (w *Window) holds() (names []string) {
	if w.epoch.Load() == allLocked {
		return w.locks.AllNames()
	}
	for _, rank := range w.lockedRanks() {
		names = append(names, w.locks.Name(rank))
	}
	return names
}
