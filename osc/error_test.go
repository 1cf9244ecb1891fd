package osc_test

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

func TestBadOperationsChangeNothing(t *testing.T) {
	twice := must(osc.IndexedBlock(1, []int{1, 1}, osc.Int64))
	each(t, 2, func(r *rank) {
		eachKind(r, 4, func(w *window[int64]) {
			two, one, win := []int64{1, 2}, osc.Val(new(int64(1))), w.Window
			at := func(count int, t *osc.Datatype) osc.Target { return w.target(r.next, 0, count, t) }
			r.ok(w.LockAll())
			for _, i := range []int{3, 5, 1 << 40} {
				r.fails(osc.ErrRMARange, w.Put(two, w.at(r.next, i)))
				r.fails(osc.ErrRMARange, w.Get(two, w.at(r.next, i)))
				r.fails(osc.ErrRMARange, w.Accumulate(two, w.at(r.next, i), osc.Sum))
				r.fails(osc.ErrRMARange, errOf(w.RPut(two, w.at(r.next, i))))
				r.fails(osc.ErrRMARange, errOf(w.FetchAndOp(1, w.at(r.next, i+1), osc.Sum)))
				r.fails(osc.ErrRMARange, errOf(w.CompareAndSwap(0, 1, w.at(r.next, i+1))))
			}
			for _, disp := range []int{1 << 61, math.MaxInt} { // the first wraps to 0 when scaled
				r.fails(osc.ErrRMARange, w.Put(two, osc.At{Rank: r.next, Disp: disp}))
			}
			if w.Flavor() != osc.FlavorDynamic {
				r.fails(osc.ErrDisp, w.Put(two, w.at(r.next, -1)))
			}
			r.fails(osc.ErrRank, w.Put(two, osc.At{Rank: r.n}))
			r.fails(osc.ErrRank, w.Get(two, osc.At{Rank: -1}))
			r.fails(osc.ErrRank, w.Flush(r.n))
			r.fails(osc.ErrOp, w.Accumulate(two, w.at(r.next, 0), 0))
			r.fails(osc.ErrOp, win.Accumulate(osc.Val(new(byte)), at(1, osc.Byte), osc.Sum))
			r.fails(osc.ErrCount, win.Put(osc.Buf(two), at(-1, osc.Int64)))
			r.fails(osc.ErrCount, win.Put(osc.Buf(two), at(math.MaxInt, osc.Int64)))
			r.fails(osc.ErrCount, win.FetchAndOp(osc.Buf(two), one, at(0, nil), osc.Sum))
			r.fails(osc.ErrTruncate, win.Put(osc.Buf(two), at(1, osc.Int64)))
			r.fails(osc.ErrTruncate, win.Get(osc.Buf(two), at(3, osc.Int64)))
			r.fails(osc.ErrType, win.Put(osc.Buf(two), at(2, osc.Float64)))
			r.fails(osc.ErrType, win.Accumulate(osc.Buf(two), at(4, osc.Int32), osc.Sum))
			r.fails(osc.ErrType, win.Put(osc.Buf(two), at(1, twice)))
			r.fails(osc.ErrType, win.Get(osc.BufAs(two, 1, twice), at(2, osc.Int64)))
			r.fails(osc.ErrType, win.Put(osc.Buf([]string{"x"}), at(0, nil)))
			r.fails(osc.ErrType, win.Put(osc.BufAs(two, 1, nil), at(0, nil)))
			r.fails(osc.ErrType, win.FetchAndOp(one, osc.Val(new(int32)), at(0, nil), osc.Sum))
			r.fails(osc.ErrType, errOf((&osc.Win[float64]{Window: win}).CompareAndSwap(0, 1, w.at(r.next, 0))))
			r.fails(osc.ErrType, (&osc.Win[*int]{Window: win}).Get(make([]*int, 1), w.at(r.next, 0)))
			r.fails(osc.ErrBuffer, win.Put(osc.BufAs(two, 3, osc.Int64), at(0, nil)))
			r.fails(osc.ErrBuffer, win.Get(osc.BufAs(two, 3, osc.Int64), at(0, nil)))
			r.fails(osc.ErrBuffer, win.Get(osc.BufAs(make([]byte, 15), 2, osc.Int64), at(0, nil)))
			r.fails(osc.ErrBuffer, win.Accumulate(osc.BufAs(two, 3, osc.Int64), at(0, nil), osc.Sum))
			r.fails(osc.ErrBuffer, win.FetchAndOp(osc.BufAs(two[:0], 1, osc.Int64), one, at(0, nil), osc.Sum))
			r.fails(osc.ErrBuffer, win.FetchAndOp(one, osc.BufAs(make([]int32, 1), 1, osc.Int64), at(0, nil), osc.Sum))
			r.fails(osc.ErrBuffer, win.Put(osc.BufAs[int64](nil, 1, osc.Int64), at(0, nil)))
			r.fails(osc.ErrCount, win.Put(osc.BufAs(two, -1, osc.Int64), at(0, nil)))
			r.fails(osc.ErrCount, win.Put(osc.BufAs(two, math.MaxInt, osc.Int64), at(0, nil)))
			r.fails(osc.ErrBuffer, win.Put(osc.Val[int64](nil), at(0, nil)))
			r.fails(osc.ErrBuffer, win.Put(osc.UnsafeBuf(nil, 1, osc.Int64), at(0, nil)))
			r.ok(w.UnlockAll())
			r.meet()
			r.equal([]int64{0, 0, 0, 0}, w.local)
			r.equal([]int64{1, 2}, two)
		})
	})
}

func TestCallsOutsideTheirEpoch(t *testing.T) {
	each(t, 2, func(r *rank) {
		w, one, at := must(osc.Allocate[int64](r.Comm, 1)), []int64{0}, osc.At{Rank: r.next}
		self, peer := []int{r.me}, []int{r.next}
		refused := func(errs ...error) {
			r.Helper()
			for i, err := range errs {
				require.ErrorIs(r, err, osc.ErrRMASync, "call %d", i)
			}
		}
		noAccess := func() {
			r.Helper()
			refused(w.Put([]int64{1}, at), w.Get(one, at), w.Accumulate([]int64{1}, at, osc.Sum), errOf(w.FetchAndOp(1, at, osc.Sum)),
				errOf(w.CompareAndSwap(0, 1, at)), w.Window.Put(osc.Buf(one), osc.Target{Rank: r.next}), w.Flush(r.next), w.Unlock(r.next),
				errOf(w.RPut(one, at)))
		}
		notPassive := func() {
			r.Helper()
			refused(w.Flush(r.next), w.FlushLocal(r.next), w.FlushAll(), w.FlushLocalAll(), w.UnlockAll())
		}
		for range 2 { // the second time, the fast paths are open
			noAccess()
			notPassive()
			refused(w.Complete(), w.Wait(), errOf(w.Test()))

			r.ok(w.Lock(osc.Shared, r.me))
			noAccess()
			refused(w.Lock(osc.Shared, r.me), w.LockAll(), w.UnlockAll(), w.Fence(), w.Start(peer), w.Post(peer), w.Free())
			r.ok(w.Unlock(r.me))

			r.ok(w.LockAll())
			refused(w.Lock(osc.Shared, r.me), w.Unlock(r.me), w.LockAll(), w.Fence(), w.Start(peer), w.Post(peer), w.Free())
			r.ok(w.UnlockAll())

			r.ok(w.Post(self))
			refused(w.Post(self), w.Lock(osc.Shared, r.me), w.LockAll(), w.Fence(), w.Free())
			r.ok(w.Start(self))
			noAccess()
			notPassive()
			refused(w.Start(self), w.Lock(osc.Shared, r.next))
			r.ok(w.Complete())
			r.ok(w.Wait())

			r.ok(w.Fence(osc.NoPrecede))
			notPassive()
			r.ok(w.Get(one, at))
			refused(w.Lock(osc.Shared, r.me), w.LockAll(), w.Start(peer), w.Post(peer), w.Fence(osc.NoPrecede))
			r.ok(w.Fence(osc.NoStore|osc.NoPut, osc.NoSucceed))
		}
		// A fence that no operation follows opens nothing, and an operation that fails does not count.
		r.ok(w.Fence())
		r.fails(osc.ErrRMARange, w.Put([]int64{1, 2}, at))
		r.ok(w.Lock(osc.Exclusive, r.me))
		r.equal([]int64{0}, w.Local())
		r.ok(w.Unlock(r.me))
		noAccess()

		r.fails(osc.ErrAssert, w.Fence(osc.NoCheck))
		r.fails(osc.ErrAssert, w.Lock(osc.Shared, 0, osc.NoPut))
		r.fails(osc.ErrAssert, w.Start(peer, osc.NoStore))
		r.fails(osc.ErrLockType, w.Lock(osc.LockType{}, 0))
		r.fails(osc.ErrRank, w.Lock(osc.Shared, r.n))
		r.fails(osc.ErrRank, w.Post([]int{r.n}))
		r.fails(osc.ErrGroup, w.Start([]int{1, 0, 1}))
		r.fails(osc.ErrRMAFlavor, errOf(osc.Attach(w.Window, one)))
		r.fails(osc.ErrRMAFlavor, w.Detach(0))

		r.ok(w.Free())
		for _, err := range []error{
			w.Put(one, at), w.Lock(osc.Exclusive, r.me), w.Unlock(r.me), w.LockAll(), w.Fence(), w.Post(self), w.Start(self),
			w.Flush(0), w.Sync(), w.Free(), w.SetInfo(nil), errOf(w.Shared(0)),
		} {
			r.fails(osc.ErrWin, err)
		}
		require.Nil(r, w.Local())
	})
}

func TestAnErrorSaysWhatWentWrong(t *testing.T) {
	c := must(osc.Init())
	defer func() { require.NoError(t, c.Close()) }()
	w := must(osc.Allocate[int64](c, 4, osc.Name("halo")))
	require.NoError(t, w.Fence())
	err := w.Put([]int64{1, 2}, osc.At{Disp: 3})
	require.EqualError(t, err, `osc: Put by rank 0 at rank 0 on window "halo": outside the target's memory: `+
		`bytes 0 to 16 from displacement 3, in units of 8, of a window of 32 bytes (MPI_ERR_RMA_RANGE)`)
	require.ErrorIs(t, err, wpool.ErrRange)
	require.NotErrorIs(t, err, osc.ErrRMASync)
	require.Equal(t, osc.ErrRMARange, osc.ClassOf(fmt.Errorf("wrapped: %w", err)))
	require.Equal(t, osc.Success, osc.ClassOf(nil))
	require.Equal(t, osc.ErrOther, osc.ClassOf(errors.New("foreign")))
}

func TestATargetWithATypeNeedsItsCount(t *testing.T) {
	each(t, 2, func(r *rank) {
		eachKind(r, 4, func(w *window[int64]) {
			full, empty := osc.Buf(make([]int64, 2)), osc.Buf([]int64{})
			r.ok(w.LockAll())
			for _, typ := range []*osc.Datatype{osc.Int64, must(osc.Vector(2, 1, 2, osc.Int64))} {
				for _, at := range []osc.Target{w.target(r.next, 0, 0, typ), {Rank: osc.ProcNull, Type: typ}} {
					r.fails(osc.ErrCount, w.Window.Get(full, at))
					r.fails(osc.ErrCount, errOf(w.Window.RGet(full, at)))
					r.fails(osc.ErrCount, w.Window.GetAccumulate(full, full, at, osc.NoOp))
					r.fails(osc.ErrCount, w.Window.GetAccumulate(full, empty, at, osc.Sum))
					r.fails(osc.ErrCount, errOf(w.Window.RGetAccumulate(full, empty, at, osc.NoOp)))
					r.fails(osc.ErrTruncate, w.Window.Put(full, at))
					r.fails(osc.ErrTruncate, w.Window.Accumulate(full, at, osc.Sum))
					r.ok(w.Window.Get(empty, at))
					r.ok(w.Window.Put(empty, at))
				}
			}
			r.ok(w.UnlockAll())
		})
	})
}
