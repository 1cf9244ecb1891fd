package osc

import (
	"cmp"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
)

// Fence is collective. It completes every rank's operations since the last Fence, at origin and target,
// and unless NoSucceed lets any rank reach any other until the next. A Fence that no operation follows
// opens no epoch. It takes NoStore, NoPut, NoPrecede and NoSucceed.
func (w *Window) Fence(a ...Assert) error { return w.failed("Fence", ProcNull, w.fence(a)) }

// The MPI layer repeats the commonest case, in capi/mpi/direct_fence.c.
func (w *Window) fence(a []Assert) error {
	asserted, err := combine(a, NoStore|NoPut|NoPrecede|NoSucceed)
	if err != nil {
		return err
	}
	if err := w.enterCollective(); err != nil {
		return err
	}
	defer w.busy.Store(false)
	began, closes := w.pool.BeginSync(), w.epoch.Load() == fenceUsed
	if asserted&NoPrecede != 0 && closes {
		return faultf(ErrRMASync, "NoPrecede is asserted, but operations precede the fence")
	}
	if err := w.open(switching, true); err != nil {
		return err
	}
	err = cmp.Or(w.ctx.Flush(engine.AllRanks), w.group.Barrier(coll.Fence))
	if err == nil && closes {
		w.observed(began, engine.SyncEpochClose, ProcNull)
		began = w.pool.BeginSync()
	}
	if err != nil || asserted&NoSucceed != 0 {
		w.epoch.CompareAndSwap(switching, noEpoch)
	} else {
		w.epoch.CompareAndSwap(switching, fenced)
		w.observed(began, engine.SyncEpochOpen, ProcNull)
	}
	return err
}
