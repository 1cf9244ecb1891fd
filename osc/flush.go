package osc

import (
	"cmp"
	"runtime"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// Flush completes, at origin and target, the operations that any goroutine has issued to a rank.
// Like the other flushes, it needs a lock, and the epoch goes on.
func (w *Window) Flush(rank int) error {
	if w.has(rank) && w.quiet(w.nearby(rank)) {
		apply.Fence()
		return nil
	}
	return w.flush("Flush", rank, true)
}

// FlushLocal completes the operations to a rank at the origin: their sources may be reused, and their
// results are there. For puts and accumulates it waits for the target only if they are large or many.
func (w *Window) FlushLocal(rank int) error {
	if w.has(rank) && w.quiet(w.nearby(rank)) {
		completeLoads()
		return nil
	}
	return w.flush("FlushLocal", rank, false)
}

// quiet reports that a flush of a target is allowed, and has nothing to wait for. One that is mapped is alive.
func (w *Window) quiet(t *target) bool {
	if !w.allows(t, mayFlush) {
		return false
	}
	if t.mem.Mapped() == nil { // the compiler makes worse code of a conjunction
		return false
	}
	return w.ctx.Idle()
}

// FlushAll is Flush for every rank. It reports a lost rank only if operations to it were in flight.
func (w *Window) FlushAll() error { return w.flushAll("FlushAll", true) }

// FlushLocalAll is FlushLocal for every rank.
func (w *Window) FlushLocalAll() error { return w.flushAll("FlushLocalAll", false) }

func (w *Window) flush(call string, rank int, remotely bool) error {
	t, err := w.reach(rank, mayFlush)
	if t != nil {
		err = w.complete(t, remotely)
	}
	return w.failed(call, rank, err)
}

func (w *Window) flushAll(call string, remotely bool) error {
	_, err := w.reach(ProcNull, mayFlush)
	if err == nil {
		err = cmp.Or(w.drain(engine.AllRanks, remotely), w.pool.Err())
	}
	return w.failed(call, ProcNull, err)
}

// complete finishes the operations to a target, and reports its loss even if there were none.
func (w *Window) complete(t *target, remotely bool) error {
	if err := w.drain(t.mem.Rank, remotely); err != nil {
		return err
	}
	return w.pool.PeerErr(t.mem.Rank)
}

func (w *Window) drain(poolRank int, remotely bool) error {
	if remotely {
		return w.ctx.Flush(poolRank)
	}
	completeLoads()
	return w.ctx.FlushLocal(poolRank)
}

// completeLoads keeps the loads of a get on the direct path ahead of whatever follows its completion,
// such as a put which tells the target to overwrite that data. amd64 does so by itself.
func completeLoads() {
	if runtime.GOARCH != "amd64" {
		apply.Fence()
	}
}

// Sync orders the caller's loads and stores of window memory: those before it come before those after it.
// It completes no operation and needs no epoch. It also serves requests that have arrived, so a loop
// that polls its own part with Sync sees them even with agent=false.
func (w *Window) Sync() error {
	if w.epoch.Load() == freed {
		return w.failed("Sync", ProcNull, errFreed)
	}
	sys.RaceRelease()
	w.pool.Poll()
	apply.Fence()
	sys.RaceAcquire()
	w.checkSync()
	return w.failed("Sync", ProcNull, w.pool.Err())
}
