package osc_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

// surviving runs real processes under peer_failure=report.
func surviving(t *testing.T, n int, body func(r *rank)) {
	for _, transports := range []string{"shm", "tcp"} {
		t.Run(transports, func(t *testing.T) {
			launchtest.Run(t, n, asRank(body), launchtest.Set("peer_failure", "report"), launchtest.Set("transports", transports), launchtest.Timeout(time.Minute))
		})
	}
}

// kill has one rank die once it knows that the others are past all that they do with it, and waits for the news.
func kill(r *rank, victim int) {
	ready := must(osc.Allocate[int64](r.Comm, 1))
	r.ok(ready.Lock(osc.Shared, victim, osc.NoCheck))
	if r.me == victim {
		for must(ready.FetchAndOp(0, osc.At{Rank: victim}, osc.NoOp)) < int64(r.n-1) {
			time.Sleep(time.Millisecond)
		}
		r.ok(syscall.Kill(os.Getpid(), syscall.SIGKILL))
		select {}
	}
	r.ok(ready.Accumulate([]int64{1}, osc.At{Rank: victim}, osc.Sum))
	_ = ready.Unlock(victim) // it may die before it answers
	for r.engine().Healthy() {
		time.Sleep(time.Millisecond)
	}
}

func (r *rank) lost(victim string, err error) {
	r.Helper()
	r.fails(osc.ErrProcAborted, err)
	require.ErrorIs(r, err, wpool.ErrPeerLost)
	require.ErrorContains(r, err, "rank "+victim+" on ")
}

func TestSurvivorsGoOn(t *testing.T) {
	surviving(t, 3, func(r *rank) {
		var windows []*window[int64]
		for _, kind := range []string{"allocated", "created", "dynamic"} {
			w := newWindow[int64](r, kind, 2)
			if windows = append(windows, w); r.me != 0 {
				r.ok(w.LockAll())
				r.ok(w.Put([]int64{1}, w.at(0, r.me-1)))
				r.ok(w.Flush(0))
			}
		}
		kill(r, 0)
		survivors, other := must(r.Sub([]int{1, 2})), 3-r.me
		r.lost("0", r.Barrier())
		r.lost("0", errOf(osc.Allocate[int](r.Comm, 1)))
		for _, w := range windows {
			r.lost("0", w.Put([]int64{1}, w.at(0, 0)))
			r.lost("0", errOf(w.FetchAndOp(1, w.at(0, 0), osc.Sum)))
			r.lost("0", errOf(w.RGet(make([]int64, 1), w.at(0, 0))))
			r.lost("0", w.Flush(0))
			r.ok(w.Put([]int64{7}, w.at(other, 0)))
			r.ok(w.FlushAll())
			r.lost("0", w.UnlockAll())
			r.lost("0", w.Lock(osc.Shared, 0))
			r.lost("0", w.LockAll())
			r.lost("0", w.Start([]int{0}))
			for range 10 {
				r.ok(w.Lock(osc.Exclusive, 1))
				increment(r, w, w.at(1, 1))
				r.ok(w.Unlock(1))
			}
			r.ok(survivors.Barrier())

			r.ok(w.Post([]int{0, other}))
			r.ok(w.Start([]int{other}))
			r.ok(w.Accumulate([]int64{1}, w.at(other, 0), osc.Sum))
			r.ok(w.Complete())
			r.lost("0", w.Wait())
			r.equal([]int64{8, int64(20 * (2 - r.me))}, w.local)
			r.lost("0", w.Fence())
			r.ok(survivors.Barrier())
			r.lost("0", w.Free())
			r.fails(osc.ErrWin, w.Free())
		}
		ring(r, survivors)
	})
}

func TestALockFailsOnlyBehindALostRank(t *testing.T) {
	surviving(t, 4, func(r *rank) {
		const victim = 3
		held, shared, behind := newWindow[int64](r, "allocated", 1), newWindow[int64](r, "allocated", 1), newWindow[int64](r, "allocated", 1)
		// The victim holds one lock exclusively and one shared. On the third it is last in the queue.
		switch r.me {
		case victim:
			r.ok(held.Lock(osc.Exclusive, 0))
			r.ok(shared.Lock(osc.Shared, 0))
		case 0:
			r.ok(behind.Lock(osc.Exclusive, 0))
		}
		var waited chan error
		for rank, w := range []*window[int64]{nil, behind, held, behind} {
			if r.meet(); rank == r.me && w != nil {
				waited = inBackground(r, func() error { return w.Lock(osc.Exclusive, 0) })
			}
		}
		kill(r, victim)
		survivors := must(r.Sub([]int{0, 1, 2}))
		r.ok(shared.Lock(osc.Shared, 0))
		r.ok(shared.Unlock(0))
		r.ok(survivors.Barrier())
		switch r.me {
		case 0:
			r.ok(behind.Unlock(0))
			r.lost("3", shared.Lock(osc.Exclusive, 0))
		case 1:
			r.ok(<-waited)
			r.ok(behind.Unlock(0))
		case 2:
			r.lost("3", <-waited)
		}
		r.lost("3", held.Lock(osc.Shared, 0))
		r.ok(held.Lock(osc.Exclusive, 1))
		r.ok(held.Unlock(1))
		r.ok(survivors.Barrier())
		r.lost("3", held.Free())
	})
}

// After a loss the ranks do not meet in Free, so the first to call it must leave the others what they use.
func TestASurvivorsFreeLeavesTheOthersTheirLocks(t *testing.T) {
	surviving(t, 4, func(r *rank) {
		const first, victim = 0, 3
		windows := []*window[int64]{newWindow[int64](r, "allocated", 1), newWindow[int64](r, "created", 1), newWindow[int64](r, "shared", 1)}
		kill(r, victim)
		survivors := must(r.Sub([]int{0, 1, 2}))
		for _, w := range windows {
			contend := func(target int) {
				for range 20 {
					r.ok(w.Lock(osc.Exclusive, target))
					increment(r, w, w.at(target, 0))
					r.ok(w.Unlock(target))
				}
			}
			contend(1) // which leaves names in the lock's slots
			if r.ok(survivors.Barrier()); r.me == first {
				r.lost("3", w.Free())
			}
			if r.ok(survivors.Barrier()); r.me != first {
				contend(1)
				r.ok(w.Lock(osc.Exclusive, first))
				r.ok(w.Unlock(first))
				if w.kind != "created" {
					contend(first)
				}
			}
			if r.ok(survivors.Barrier()); r.me == 1 {
				r.equal([]int64{100}, w.local)
			}
			if r.me != first {
				r.lost("3", w.Free())
			}
		}
	})
}
