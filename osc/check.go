package osc

import (
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
)

// What the race checker is told of a window's synchronisation. It sees flushes and collectives by itself.
// Each function here is one test if there is no checker.

// checkSignal comes before a counter is raised.
func (w *Window) checkSignal(c counter, rank int) {
	if checker := check.Of(w.pool); checker != nil {
		var completed *engine.Context
		if c == completes {
			completed = w.ctx
		}
		checker.Send(w.group.Ranks()[rank], engine.DeriveID(w.group.ID(), uint64(c)), completed)
	}
}

// checkMatch follows the matching of a counter.
func (w *Window) checkMatch(c counter, rank int) {
	if checker := check.Of(w.pool); checker != nil {
		checker.Receive(w.group.Ranks()[rank], engine.DeriveID(w.group.ID(), uint64(c)))
	}
}

// eachLock calls f for the lock that the state holds on a rank, or on every rank for ProcNull.
func (w *Window) eachLock(rank int, state uint32, f func(home int, id uint64, mode check.Mode)) {
	homes, mode := w.group.Ranks(), check.Shared
	if rank != ProcNull {
		homes = homes[rank : rank+1]
	}
	if rank != ProcNull && state == lockedExclusive {
		mode = check.Exclusive
	}
	for _, home := range homes {
		f(home, w.group.ID(), mode)
	}
}

// checkLock follows the taking of a lock.
func (w *Window) checkLock(rank int, state uint32, err error) {
	if checker := check.Of(w.pool); checker != nil && err == nil {
		w.eachLock(rank, state, checker.Locked)
	}
}

// checkUnlock comes before a lock is released. It flushes, where an unlock might only have followed the operations.
func (w *Window) checkUnlock(rank int, state uint32) (err error) {
	if checker := check.Of(w.pool); checker != nil {
		if rank != ProcNull {
			err = w.complete(w.target(rank), true)
		}
		w.eachLock(rank, state, checker.Unlocking)
	}
	return err
}

// checkSync is for a program that may be polling window memory with loads.
func (w *Window) checkSync() {
	switch checker := check.Of(w.pool); {
	case checker == nil:
	case w.dynamic != nil:
		checker.MayHaveSeenPart(nil)
	default:
		checker.MayHaveSeenPart(&w.target(w.rank).mem)
	}
}

// checkMapping comes before the program is given a rank's part for loads and stores.
func (w *Window) checkMapping(rank int, mem []byte) {
	if checker := check.Of(w.pool); checker != nil && len(mem) > 0 {
		checker.Mapping(w.group.Ranks()[rank])
	}
}
