package osc

import (
	"cmp"
	"context"

	"github.com/farside/farside/internal/engine"
)

// LockAll opens an access epoch to every rank, as shared locks taken in rank order would. It is not
// collective, and takes NoCheck. Its cost does not depend on the number of ranks, but it visits those
// that were locked exclusively since anyone's last LockAll. Under peer_failure=report it visits all.
func (w *Window) LockAll(a ...Assert) error {
	return w.failed("LockAll", ProcNull, w.lockAll(context.Background(), a))
}

// LockAllContext is LockAll, but gives up with the context's cause if that ends first.
func (w *Window) LockAllContext(ctx context.Context, a ...Assert) error {
	return w.failed("LockAllContext", ProcNull, w.lockAll(ctx, a))
}

func (w *Window) lockAll(ctx context.Context, a []Assert) error {
	asserted, err := combine(a, NoCheck)
	if err != nil {
		return err
	}
	w.mu.Lock()
	if err = cmp.Or(w.mayLock(true), w.disarm()); err == nil {
		w.epoch.Store(switching)
	}
	w.mu.Unlock()
	if err != nil {
		return err
	}
	began, kind, state := w.pool.BeginSync(), engine.SyncEpochOpen, uint32(allUnchecked)
	if asserted&NoCheck == 0 {
		kind = engine.SyncLock
		if state, err = allLocked, w.locks.LockAll(ctx); err != nil {
			state = noEpoch
		}
		w.checkLock(ProcNull, state, err)
	}
	if !w.epoch.CompareAndSwap(switching, state) { // Close has overtaken the call
		return cmp.Or(err, w.unlockAll(state), errFreed)
	}
	if err == nil {
		w.observed(began, kind, ProcNull)
	}
	return err
}

// UnlockAll completes the process's operations, at origin and target, and ends the epoch of LockAll.
// The epoch ends even if a rank is lost.
func (w *Window) UnlockAll() error {
	state := w.epoch.Load()
	if state&mayFlush == 0 || !w.epoch.CompareAndSwap(state, switching) {
		return w.failed("UnlockAll", ProcNull, w.outOfTurn("LockAll has not locked the window"))
	}
	defer w.epoch.CompareAndSwap(switching, noEpoch)
	return w.failed("UnlockAll", ProcNull, w.unlockAll(state))
}

func (w *Window) unlockAll(state uint32) error {
	began, kind := w.pool.BeginSync(), engine.SyncEpochClose
	err := w.ctx.Flush(engine.AllRanks)
	if state == allLocked {
		kind, err = engine.SyncUnlock, cmp.Or(err, w.checkUnlock(ProcNull, state), w.locks.UnlockAll())
	}
	if err = cmp.Or(err, w.pool.Err()); err == nil {
		w.observed(began, kind, ProcNull)
	}
	return err
}
