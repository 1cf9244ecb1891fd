package main

// #include "mpi_host.h"
import "C"

import "github.com/farside/farside/osc"

// C's assertions are osc's: this does not compile if they differ.
var _ = [1]struct{}{}[(C.ASSERT_NO_CHECK^osc.NoCheck)|(C.ASSERT_NO_STORE^osc.NoStore)|(C.ASSERT_NO_PUT^osc.NoPut)|
	(C.ASSERT_NO_PRECEDE^osc.NoPrecede)|(C.ASSERT_NO_SUCCEED^osc.NoSucceed)]

//export farside_go_mpi_synchronize
func farside_go_mpi_synchronize(window C.go_handle, kind C.enum_sync, rank, asserts C.int) C.error_class {
	w := windows.get(window)
	if w == nil {
		return toClass(errFreedWindow)
	}
	return toClass(w.synchronize(kind, oscRank(rank), osc.Assert(asserts)))
}

func (w *mpiWindow) synchronize(kind C.enum_sync, rank int, asserts osc.Assert) error {
	switch kind {
	case C.SYNC_FENCE:
		return w.Fence(asserts)
	case C.SYNC_COMPLETE:
		return w.Complete()
	case C.SYNC_WAIT:
		return w.Wait()
	case C.SYNC_LOCK_EXCLUSIVE:
		return w.Lock(osc.Exclusive, rank, asserts)
	case C.SYNC_LOCK_SHARED:
		return w.Lock(osc.Shared, rank, asserts)
	case C.SYNC_UNLOCK:
		return w.Unlock(rank)
	case C.SYNC_LOCK_ALL:
		return w.LockAll(asserts)
	case C.SYNC_UNLOCK_ALL:
		return w.UnlockAll()
	case C.SYNC_FLUSH:
		return w.Flush(rank)
	case C.SYNC_FLUSH_ALL:
		return w.FlushAll()
	case C.SYNC_FLUSH_LOCAL:
		return w.FlushLocal(rank)
	case C.SYNC_FLUSH_LOCAL_ALL:
		return w.FlushLocalAll()
	default:
		return w.Sync()
	}
}

//export farside_go_mpi_open_epoch
func farside_go_mpi_open_epoch(window C.go_handle, kind C.enum_sync, ranks *C.int, count, asserts C.int) C.error_class {
	return onWindow(window, func(w *mpiWindow) error {
		if kind == C.SYNC_POST {
			return w.Post(intsAt(ranks, count), osc.Assert(asserts))
		}
		return w.Start(intsAt(ranks, count), osc.Assert(asserts))
	})
}

//export farside_go_mpi_test_exposure
func farside_go_mpi_test_exposure(window C.go_handle, flag *C.int) C.error_class {
	return onWindow(window, func(w *mpiWindow) error {
		done, err := w.Test()
		if *flag = 0; done {
			*flag = 1
		}
		return err
	})
}
