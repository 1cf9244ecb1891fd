package osc_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

var soon = launchtest.Timeout(time.Minute)

func TestClosingWhileLockedNamesTheWindow(t *testing.T) {
	paths.Each(t, 2, func(t testing.TB, g launchtest.Group) {
		r := join(t, g)
		named, unnamed := must(osc.Allocate[int64](r.Comm, 1, osc.Name("ledger"))), must(osc.Allocate[int64](r.Comm, 1))
		if r.me == 0 {
			r.ok(named.Lock(osc.Exclusive, 1))
			r.ok(named.Put([]int64{5}, osc.At{Rank: 1}))
			r.ok(unnamed.LockAll())
			require.ErrorContains(r, named.Free(), `window "ledger": rank 1 is still locked`)
			r.meet()
			err := r.Close()
			r.fails(osc.ErrRMASync, err)
			require.ErrorContains(r, err, `window "ledger"`)
			require.ErrorContains(r, err, "window 2")
		} else {
			r.meet()
			r.ok(named.Lock(osc.Exclusive, 1))
			r.ok(unnamed.Lock(osc.Exclusive, 1))
			r.equal([]int64{5}, named.Local())
			r.ok(named.Unlock(1))
			r.ok(unnamed.Unlock(1))
			r.ok(r.Close())
		}
		r.fails(osc.ErrWin, named.Lock(osc.Exclusive, 1))
		r.fails(osc.ErrComm, r.Barrier())
		r.fails(osc.ErrComm, r.Close())
	})
}

func TestRanksInFreeHearThatOneHasClosedWhileLocked(t *testing.T) {
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		r := join(t, g)
		w := must(osc.Allocate[int64](r.Comm, 1, osc.Name("ledger")))
		if r.me == 1 {
			r.ok(w.Lock(osc.Shared, 0))
		}
		err := w.Free()
		r.fails(osc.ErrRMASync, err)
		require.ErrorContains(r, err, `window "ledger": rank 0 is still locked`)
		r.equal(r.me == 1, r.Close() != nil)
	}, soon)
}

func TestClosingStraightAfterAPingPong(t *testing.T) {
	for round := range rounds(8) {
		launchtest.InProcess(t, 14, asRank(func(r *rank) {
			w, peer := must(osc.Create(r.Comm, make([]int64, 1))), []int{r.me ^ 1}
			r.ok(w.Post(peer))
			r.ok(w.Start(peer))
			r.ok(w.Put([]int64{int64(r.me)}, osc.At{Rank: peer[0]}))
			r.ok(w.Complete())
			r.ok(w.Wait())
			r.equal([]int64{int64(peer[0])}, w.Local(), fmt.Sprint("round ", round))
		}), launchtest.Hosts(1+round%3))
	}
}

func TestRanksInAnotherWindowsFreeAreReleasedToo(t *testing.T) {
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		r := join(t, g)
		locked, other := must(osc.Allocate[int64](r.Comm, 1)), must(osc.Allocate[int64](r.Comm, 1))
		if r.me == 1 {
			r.ok(locked.Lock(osc.Shared, 0))
			r.fails(osc.ErrRMASync, r.Close())
			return
		}
		r.ok(other.Free())
		r.ok(r.Close())
	}, soon)
}

func TestCloseMatchesFree(t *testing.T) {
	each(t, 3, func(r *rank) {
		var windows []*window[int64]
		for i := range 70 {
			windows = append(windows, newWindow[int64](r, kinds[i%5], 1))
		}
		for i := 0; r.me != 0 && i < len(windows); i++ {
			r.ok(windows[i].Free())
		}
	}, soon)
}

// This is what a deferred Close does to the others when one rank returns early.
func TestCollectivesFailBesideARankThatCloses(t *testing.T) {
	t.Run("first", func(t *testing.T) {
		each(t, 3, func(r *rank) {
			if r.me != 1 {
				err := errOf(osc.Allocate[int](r.Comm, 1))
				r.fails(osc.ErrNotSame, err)
				require.ErrorContains(r, err, "rank 1 in Close")
			}
		}, soon)
	})
	t.Run("later", func(t *testing.T) {
		each(t, 3, func(r *rank) {
			w := must(osc.Allocate[int](r.Comm, 1))
			for try := 0; r.me != 1 && try < 2; try++ {
				r.fails(osc.ErrNotSame, r.Barrier())
				r.fails(osc.ErrNotSame, w.Fence())
				r.fails(osc.ErrNotSame, w.SetInfo(nil))
			}
		}, soon)
	})
}

func TestAFreeThatOthersAreNotInChangesNothing(t *testing.T) {
	each(t, 2, func(r *rank) {
		eachKind(r, 1, func(w *window[int64]) {
			r.fails(osc.ErrNotSame, []func() error{w.Free, func() error { return w.Fence() }}[r.me]())
			r.ok(w.Fence())
			r.ok(w.Put([]int64{7}, w.at(r.next, 0)))
			r.ok(w.Fence())
			r.equal([]int64{7}, w.local)
		})
	}, soon)
}

func TestCloseIsWholeOnASharedPool(t *testing.T) {
	each(t, 2, func(r *rank) {
		// The memory of four rounds does not fit. That of two must: a rank may start one while the other ends the last.
		for range 6 {
			c, mem := must(osc.Init(wpool.WithPool(r.Pool()))), make([]int64, 1)
			must(osc.Allocate[byte](c, 1<<20))
			must(osc.AllocMem[byte](c, 1<<20))
			w := must(osc.Create(c, mem))
			r.ok(w.Fence())
			if r.me == 1 {
				time.Sleep(5 * time.Millisecond) // so that a Close which did not wait would show
				r.ok(w.Put([]int64{7}, osc.At{Rank: 0}))
			}
			r.ok(c.Close())
			r.equal([]int64{int64(7 * r.next)}, mem)
		}
	}, soon, launchtest.Set("heap.max", "8M"))
}

func TestCloseLetsGoOfALockThatComesLate(t *testing.T) {
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		r := join(t, g)
		w, side := must(osc.Allocate[int64](r.Comm, 1)), must(r.Sub([]int{0, 1, 2}))
		lock := func() error { return w.Lock(osc.Exclusive, 0) }
		var granted chan error
		if r.me == 0 {
			r.ok(lock())
		}
		for turn := range r.n {
			if turn == r.me && turn > 0 {
				granted = inBackground(r, lock)
			}
			r.ok(side.Barrier())
		}
		if r.me == 1 {
			r.fails(osc.ErrRMASync, r.Close())
			r.ok(<-granted)
			return
		}
		r.fails(osc.ErrNotSame, r.Barrier()) // rank 1 is in Close
		if r.me == 2 {
			r.ok(<-granted)
		}
		r.ok(w.Unlock(0))
		r.ok(r.Close())
	}, soon)
}

func TestCloseEndsAnotherGoroutinesCollective(t *testing.T) {
	each(t, 2, func(r *rank) {
		c := must(osc.Init(wpool.WithPool(r.Pool())))
		w, results := must(osc.Allocate[int](c, 1)), make(chan error, 1)
		if r.me == 0 {
			go func() { results <- c.Barrier() }()
			for !slices.ContainsFunc(r.engine().Report().Waits, func(w status.Wait) bool { return w.Call == "Barrier" }) {
				time.Sleep(time.Millisecond)
			}
		}
		r.meet()
		r.ok(c.Close())
		if r.me == 0 {
			r.fails(osc.ErrNotSame, <-results)
		}
		r.fails(osc.ErrWin, w.Fence())
	}, soon)
}
