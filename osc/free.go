package osc

import (
	"cmp"
	"errors"

	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
)

// resources are what a window has to give back.
type resources struct {
	regions []*engine.Region // over the blocks
	blocks  [][]byte
	user    *engine.Region // over the caller's own memory, in a created window
	record  uint64         // under which the windowInfo is published, or 0
}

func (r *resources) alloc(p *engine.Pool, n, align int64) ([]byte, error) {
	if n == 0 {
		return nil, nil
	}
	block, err := p.Alloc(n, align)
	if err == nil {
		r.blocks = append(r.blocks, block)
	}
	return block, err
}

func (r *resources) keep(region *engine.Region) engine.Descriptor {
	r.regions = append(r.regions, region)
	return region.Descriptor()
}

// release gives the caller's memory back. The library's own is closed and reused only if no peer can
// still reach it. Otherwise it stays open until the pool closes: after a loss the ranks do not meet
// in Free, and slower survivors go on locking, which also touches the areas of third ranks.
func (r *resources) release(p *engine.Pool, reuse bool) (err error) {
	if r.user != nil {
		r.user.Close()
	}
	if reuse {
		p.Withdraw(r.record)
		for _, region := range r.regions {
			region.Close()
		}
		for _, block := range r.blocks {
			err = cmp.Or(err, p.Free(block))
		}
	}
	r.regions, r.blocks, r.user = nil, nil, nil
	return err
}

// Free ends the window. It is collective, and returns once every rank's operations on it are complete.
// Allocated memory is then gone, and any other is the caller's again. A rank may call [Comm.Close] instead.
//
// While the caller has a lock, or an epoch of Start or Post, Free fails at once with ErrRMASync and
// changes nothing. The window also stays if another rank closes in that state, or is in another
// collective on it. If a rank is lost Free fails too, but the window is freed.
func (w *Window) Free() error { return w.failed("Free", ProcNull, w.free()) }

// free closes the epoch to new calls, completes the caller's operations, and meets the other ranks.
// Whoever has passed that barrier knows that no operation on the window is left anywhere, and releases its part.
func (w *Window) free() error {
	if err := w.enterCollective(); err != nil {
		return err
	}
	defer w.busy.Store(false)
	if err := w.open(freed, true); err != nil {
		return err
	}
	quiet, met := w.meetToFree(nil)
	if disagreed(met) {
		w.epoch.Store(noEpoch)
		return met
	}
	released := w.release(met == nil)
	w.retire()
	return cmp.Or(quiet, met, released)
}

// meetToFree completes all that the caller has under way, and meets the other ranks, who learn of unfinished.
func (w *Window) meetToFree(unfinished error) (quiet, met error) {
	drained := w.locks.Drain(w.group.Ranks())
	flushed := w.ctx.Flush(engine.AllRanks)
	met = w.group.Agree(coll.FreeWindow, 0, unfinished)
	if drained != nil || met != nil && ClassOf(met) == ErrRMASync {
		w.unsound = true
	}
	return cmp.Or(drained, flushed), met
}

// disagreed reports whether a collective has failed on all ranks alike, so that they can meet again.
func disagreed(err error) bool {
	if err == nil || errors.Is(err, engine.ErrAborted) { // whose cause may be a mismatch too
		return false
	}
	_, failed := errors.AsType[*coll.RankError](err)
	return failed || errors.Is(err, coll.ErrMismatch)
}

func (w *Window) release(reuse bool) error {
	check.Of(w.pool).Retire(w.ctx)
	if w.dynamic != nil {
		w.dynamic.close()
	}
	return w.owned.release(w.pool, reuse && !w.unsound)
}

func (w *Window) retire() {
	w.retired = true
	w.group.Close()
	w.comm.session.remove(w)
	w.comm.use(-1)
}
