package osc_test

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

// ring has every rank of c put its rank into the next one's part of a new window, and checks it.
func ring(r *rank, c *osc.Comm) {
	w, n := must(osc.Allocate[int](c, 1)), c.Size()
	r.ok(w.Lock(osc.Exclusive, (c.Rank()+1)%n))
	r.ok(w.Put([]int{c.Rank() + 1}, osc.At{Rank: (c.Rank() + 1) % n}))
	r.ok(w.Unlock((c.Rank() + 1) % n))
	r.ok(w.Fence())
	r.equal([]int{(c.Rank()+n-1)%n + 1}, w.Local())
	r.ok(w.Free())
}

func TestSubCommunicators(t *testing.T) {
	each(t, 4, func(r *rank) {
		r.fails(osc.ErrGroup, errOf(r.Sub([]int{r.next})))
		r.fails(osc.ErrGroup, errOf(r.Sub([]int{r.me, r.me})))
		r.fails(osc.ErrRank, errOf(r.Sub([]int{r.me, r.n})))
		if r.me == 1 {
			return // it never starts the engine before Close
		}
		sub, twin := must(r.Sub([]int{3, 0, 2})), must(r.Sub([]int{3, 0, 2}))
		ring(r, twin)
		ring(r, sub)
		if r.me != 0 {
			inner := must(sub.Sub([]int{2, 0}))
			w := must(osc.Allocate[int](inner, 1))
			r.equal([]int{2, 3}, w.Group())
			r.ok(inner.Close())
			r.fails(osc.ErrComm, inner.Barrier())
			r.ok(w.Fence()) // a window outlives its communicator
			r.ok(w.Free())
		}
		r.ok(sub.Close())
	})
}

func TestBroadcastAndAllgather(t *testing.T) {
	each(t, 3, func(r *rank) {
		got := make([]int64, 6)
		r.ok(osc.Broadcast(r.Comm, got[:2], sequence[int64](r.me, 2), 2))
		r.equal([]int64{2, 3}, got[:2])
		r.ok(osc.Allgather(r.Comm, got, sequence[int64](2*r.me, 2)))
		r.equal(sequence[int64](0, 6), got)
		r.fails(osc.ErrRoot, osc.Broadcast(r.Comm, got, got, 3))
		r.fails(osc.ErrCount, osc.Broadcast(r.Comm, got, got[:1], 0))
		r.fails(osc.ErrTruncate, osc.Allgather(r.Comm, got[:6-r.me], got[:2]))
		r.fails(osc.ErrType, osc.Allgather(r.Comm, make([]string, 3), []string{"x"}))
		r.meet()
	})
}

func segments() int {
	return strings.Count(string(must(os.ReadFile("/proc/self/maps"))), "memfd:farside")
}

func TestNothingStartsBeforeTheFirstWindow(t *testing.T) {
	launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
		goroutines := runtime.NumGoroutine()
		r := join(t, g)
		sub := must(r.Sub([]int{r.me}))
		require.False(t, r.engine().Started())
		require.Nil(t, r.engine().Hooks())
		require.Zero(t, r.engine().Workers())
		require.Zero(t, segments())
		require.LessOrEqual(t, runtime.NumGoroutine(), goroutines)
		ring(r, sub)
		require.True(t, r.engine().Started())
		require.NotZero(t, segments())
	})
}

func TestGoroutinesMakeTheFirstWindowsAtOnce(t *testing.T) {
	each(t, 3, func(r *rank) {
		var goroutines sync.WaitGroup
		for _, c := range []*osc.Comm{r.Comm, must(r.Sub([]int{2, 1, 0})), must(r.Sub([]int{0, 1, 2})), must(r.Sub([]int{r.me}))} {
			goroutines.Go(func() {
				for range 3 {
					ring(r, c)
				}
			})
		}
		goroutines.Wait()
	})
}

func TestASecondCollectiveIsAnError(t *testing.T) {
	each(t, 2, func(r *rank) {
		w, side := must(osc.Allocate[int](r.Comm, 1)), must(r.Sub([]int{0, 1}))
		for _, call := range []func() error{func() error { return errOf(osc.CreateDynamic(r.Comm)) }, func() error { return w.Fence() }} {
			results := make(chan error, 2)
			if r.me == 0 { // one of the two waits for rank 1, which waits for the other to fail
				go func() { results <- call() }()
				go func() { results <- call() }()
				require.ErrorIs(r, <-results, coll.ErrBusy)
			}
			r.ok(side.Barrier())
			if r.me == 1 {
				results <- call()
			}
			r.ok(<-results)
		}
	})
}

func TestAFirstCollectiveBlocksNoLocalCall(t *testing.T) {
	refused := make(chan struct{})
	launchtest.InProcess(t, 2, asRank(func(r *rank) {
		if r.me == 0 { // until then its engine has not started, and answers nobody
			<-refused
			r.meet()
			return
		}
		results := make(chan error, 2)
		go func() { results <- r.Barrier() }()
		go func() { results <- r.Barrier() }()
		require.ErrorIs(r, <-results, coll.ErrBusy)
		must(r.Sub([]int{1}))
		close(refused)
		r.ok(<-results)
	}), soon)
}

func TestGoroutinesShareAnEpoch(t *testing.T) {
	const goroutines, n = 8, 50
	each(t, 3, func(r *rank) {
		for _, kind := range []string{"allocated", "dynamic"} {
			w := newWindow[int64](r, kind, goroutines*n+2)
			var all sync.WaitGroup
			r.ok(w.LockAll())
			for g := range goroutines {
				all.Go(func() {
					for i := g * n; i < (g+1)*n; i++ {
						r.ok(w.Put([]int64{int64(i)}, w.at(r.next, i)))
						r.ok(w.Accumulate([]int64{1}, w.at(r.next, goroutines*n), osc.Sum))
					}
				})
			}
			all.Go(func() { r.ok(w.FlushAll()) })
			all.Go(func() { ring(r, r.Comm) }) // other windows come and go meanwhile
			all.Wait()
			r.ok(w.Flush(r.next))
			r.meet()
			r.equal(sequence[int64](0, goroutines*n+1), w.local[:goroutines*n+1])
			all.Go(func() { r.ok(w.UnlockAll()) })
			all.Wait()

			// Each goroutine has the epoch of one target.
			for rank := range r.n {
				all.Go(func() {
					for range 10 {
						r.ok(w.Lock(osc.Exclusive, rank))
						increment(r, w, w.at(rank, goroutines*n+1))
						r.ok(w.Unlock(rank))
					}
				})
			}
			all.Wait()
			r.ok(w.Fence())
			r.equal(int64(10*r.n), w.local[goroutines*n+1])
		}
	})
}

func TestTwoInitsShareAPool(t *testing.T) {
	each(t, 2, func(r *rank) {
		second := must(osc.Init(wpool.WithPool(r.Pool())))
		ring(r, second)
		r.ok(second.Close())
		r.fails(osc.ErrComm, errOf(osc.AllocMem[int](second, 1)))
		ring(r, r.Comm)
	})
}

func TestAbortEndsEveryWait(t *testing.T) {
	paths.Each(t, 4, func(t testing.TB, g launchtest.Group) {
		r := join(t, g)
		w := must(osc.Allocate[int](r.Comm, 1))
		if r.me == 0 {
			r.ok(w.Lock(osc.Exclusive, 0))
		}
		err := r.Barrier()
		if err == nil {
			err = []func() error{
				func() error { r.Abort(errors.New("the mesh is torn")); return w.Flush(0) },
				func() error { return w.Lock(osc.Shared, 0) },
				func() error { return w.Start([]int{0}) },
				func() error { return w.Fence() },
			}[r.me]()
		}
		r.fails(osc.ErrProcAborted, err)
		require.ErrorContains(t, err, "the mesh is torn")
		require.ErrorIs(t, r.Close(), wpool.ErrAborted)
	})
}
